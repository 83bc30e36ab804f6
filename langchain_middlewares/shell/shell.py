"""A workspace, and the shell that runs in it under an execution policy."""

import logging
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from langchain.agents.middleware import DockerExecutionPolicy, PIIDetectionError

from langchain_middlewares._core.log import record
from langchain_middlewares.shell.output import Output, paragraphs
from langchain_middlewares.shell.process import Outcome, ShellProcess, ShellStartError
from langchain_middlewares.shell.reaper import (
    SHORT_GRACE,
    TAG_NAME,
    Watchdog,
    end_processes,
    remove_tree,
)

_TEMPORARY_PREFIX = "langchain-shell-"  # DockerExecutionPolicy does not mount such a folder.

Stop = Callable[[], bool]


class Setup(NamedTuple):
    """The options that all of one middleware's shells share."""

    owner: str
    policy: Any
    shell_command: tuple[str, ...]
    startup_commands: tuple[str, ...]
    shutdown_commands: tuple[str, ...]
    rules: list[Any]


class Shell:
    """Starts and ends shell processes, one at a time. The workspace outlasts them."""

    def __init__(self, setup: Setup, workspace: Path | None, env: Mapping[str, str]) -> None:
        self.is_temporary = workspace is None
        self.process: ShellProcess | None = None
        self._setup, self._policy, self._tag = setup, setup.policy, uuid4().hex
        self._workspace = workspace
        self._env = {**env, TAG_NAME: self._tag}
        self._watchdog: Watchdog | None = None
        self.has_started = False
        self._initial_directory = ""
        self._docker = ""
        if isinstance(self._policy, DockerExecutionPolicy):
            self._docker = self._policy.binary
            labelled = (*(self._policy.extra_run_args or ()), "--label", f"{TAG_NAME}={self._tag}")
            self._policy = replace(self._policy, extra_run_args=labelled)

    def start(self, stop: Stop) -> None:
        """Start a process and run the startup commands, or raise `ShellStartError`."""
        timeout = self._policy.startup_timeout
        try:
            process, output = self._spawn(), self._new_output()
            self._require(process.greet(output, timeout, stop), output, "Starting the shell")
            for command in self._setup.startup_commands:
                self._require(*self.run(command, timeout, stop), f"Startup command '{command}'")
        except BaseException:
            self.end()
            raise
        self.has_started, self._initial_directory = True, process.directory

    @property
    def directory(self) -> str | None:
        """Where the running shell is, or `None` if that is where its startup left it."""
        assert self.process
        return None if self.process.directory == self._initial_directory else self.process.directory

    def _spawn(self) -> ShellProcess:
        try:
            self._workspace = self._workspace or Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX))
            self._workspace.mkdir(0o700 if self.is_temporary else 0o777, True, exist_ok=True)
            temporary = str(self._workspace) if self.is_temporary else ""
            self._watchdog = self._watchdog or Watchdog(self._tag, self._docker, temporary)
            spawned = self._policy.spawn(
                workspace=self._workspace, env=self._env, command=self._setup.shell_command
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise ShellStartError(f"Starting the shell failed: {error}") from error
        self.process = ShellProcess(spawned)
        self._watchdog.watch(self.process.identity)
        return self.process

    def _require(self, outcome: Outcome, output: Output, step: str) -> None:
        if outcome == Outcome("done", 0):
            return
        cause = f"failed with exit code {outcome.exit_code}"
        if outcome.exit_code is None:
            cause = f"did not finish ({outcome.ending})"
        try:
            said = output.render(self._setup.rules)[0]
        except PIIDetectionError:
            said = ""
        raise ShellStartError(paragraphs(f"{step} {cause}", said))

    def _new_output(self) -> Output:
        return Output(self._policy.max_output_lines, self._policy.max_output_bytes)

    def run(self, command: str, timeout: float, stop: Stop) -> tuple[Outcome, Output]:
        """Run a command. Unless it simply finishes, the process and its offspring are ended."""
        assert self.process
        outcome, output = Outcome("stopped"), self._new_output()
        try:
            outcome = self.process.run(command, output, timeout, stop)
        finally:
            if outcome.ending != "done":
                self.end()
        return outcome, output

    def end(self, grace: float = SHORT_GRACE) -> None:
        """End the process and all that it started."""
        if self.process and self._watchdog:
            grace = min(grace, self._policy.termination_timeout)
            end_processes(self._tag, self.process.identity, grace, self._docker)
            self._watchdog.watch(None)
            self.process.close()
            self.process = None

    def close(self) -> None:
        """Run the shutdown commands, end every process and delete a temporary workspace."""
        try:
            for position, command in enumerate(self._setup.shutdown_commands, 1):
                if self.has_started and not self._shut_down_with(command):
                    event = "shutdown command failed"
                    record(self._setup.owner, event, logging.WARNING, position=position)
        finally:
            self.end(self._policy.termination_timeout)
            if self.is_temporary and self._workspace:
                remove_tree(str(self._workspace))
            if self._watchdog:
                self._watchdog.dismiss()

    def _shut_down_with(self, command: str) -> bool:
        if not (self.process and self.process.is_alive):
            self.end()
            try:
                self.start(lambda: False)
            except ShellStartError:
                return False
        return self.run(command, self._policy.command_timeout, lambda: False)[0].exit_code == 0
