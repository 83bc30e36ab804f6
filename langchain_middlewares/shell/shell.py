"""A workspace, and the shell that runs in it under an execution policy."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from langchain.agents.middleware import DockerExecutionPolicy, PIIDetectionError
from langchain.agents.middleware.shell_tool import BaseExecutionPolicy  # type: ignore[attr-defined]

from langchain_middlewares._core.log import emit
from langchain_middlewares.shell.arguments import encodable
from langchain_middlewares.shell.errors import ShellStartError
from langchain_middlewares.shell.folder import FOLDER_VARIABLE, SessionFolder
from langchain_middlewares.shell.output import Output, paragraphs
from langchain_middlewares.shell.process import Outcome, ShellProcess, Stop, never
from langchain_middlewares.shell.reaper import (
    SHORT_GRACE,
    TAG_NAME,
    Watchdog,
    end_processes,
    remove_tree,
)
from langchain_middlewares.shell.redaction import Rule


class Setup(NamedTuple):
    """The options that all of one middleware's shells share."""

    owner: str
    policy: BaseExecutionPolicy
    shell_command: tuple[str, ...]
    startup_commands: tuple[str, ...]
    shutdown_commands: tuple[str, ...]
    rules: list[Rule]
    max_timeout: float

    def timeout_for(self, asked: float | None) -> float:
        """Return the seconds that a command gets, if the model asked for these."""
        return min(asked or self.policy.command_timeout, self.max_timeout)


class Shell:
    """Starts and ends shell processes, one at a time. The workspace outlasts them."""

    def __init__(self, setup: Setup, workspace: Path | None, env: Mapping[str, str]) -> None:
        self.is_temporary = workspace is None
        self.process: ShellProcess | None = None
        self._setup, self._policy, self._tag = setup, setup.policy, uuid4().hex
        self._workspace = workspace
        self._env = {name: encodable(value) for name, value in env.items()}
        self._env[TAG_NAME] = self._tag
        self.folder: SessionFolder | None = None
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
            process, folder = self._spawn()
            output = self._new_output()
            greeted = process.greet(folder.jobs, output, timeout, stop)
            self._require(greeted, output, "Starting the shell")
            for command in self._setup.startup_commands:
                self._require(*self.run(command, timeout, stop), f"Startup command '{command}'")
        except BaseException:
            self.end()
            raise
        process.is_starting = False
        self.has_started, self._initial_directory = True, process.directory

    @property
    def directory(self) -> str | None:
        """Where the running shell is, or `None` if that is where its startup left it."""
        assert self.process
        return None if self.process.directory == self._initial_directory else self.process.directory

    def _spawn(self) -> tuple[ShellProcess, SessionFolder]:
        command = self._setup.shell_command
        try:
            self.folder = self.folder or SessionFolder.create()
            folder = str(self.folder.path)
            self._watchdog = self._watchdog or Watchdog(self._tag, self._docker, folder)
            self.folder.jobs.mkdir(parents=True, exist_ok=True)
            workspace = self._workspace or self.folder.workspace
            workspace.mkdir(parents=True, exist_ok=True)
            env = self._env | {FOLDER_VARIABLE: folder}
            spawned = self._policy.spawn(workspace=workspace, env=env, command=command)
        except (OSError, RuntimeError, ValueError) as error:
            raise ShellStartError(f"Starting the shell failed: {error}") from error
        self.process = ShellProcess(spawned, command)
        self._watchdog.watch(self.process.identity)
        return self.process, self.folder

    def _require(self, outcome: Outcome, output: Output, step: str) -> None:
        if outcome.ending == "done" and outcome.exit_code == 0:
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
        """Run a command. If the shell does not outlast it, its jobs are ended too."""
        assert self.process
        output = self._new_output()
        try:
            return self.process.run(command, output, timeout, stop), output
        finally:
            if not self.process.is_ready:
                self.end()

    def end(self, grace: float = SHORT_GRACE) -> None:
        """End the process and all that it started."""
        if self.process and self._watchdog:
            grace = min(grace, self._policy.termination_timeout)
            end_processes(self._tag, self.process.identity, grace, self._docker)
            self._watchdog.watch(None)
            self.process.close()
            self.process = None

    def close(self) -> None:
        """Run the shutdown commands, end every process and delete the session's folder."""
        try:
            for position, command in enumerate(self._setup.shutdown_commands, 1):
                if self.has_started and not self._shut_down_with(command):
                    event = "shutdown command failed"
                    emit(self._setup.owner, event, logging.WARNING, position=position)
        finally:
            self.end(self._policy.termination_timeout)
            if self.folder:
                remove_tree(str(self.folder.path))
            if self._watchdog:
                self._watchdog.dismiss()

    def _shut_down_with(self, command: str) -> bool:
        if not (self.process and self.process.is_alive):
            self.end()
            try:
                self.start(never)
            except ShellStartError:
                return False
        return self.run(command, self._policy.command_timeout, never)[0].exit_code == 0
