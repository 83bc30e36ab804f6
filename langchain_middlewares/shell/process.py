"""Talk to one shell process: send a command, and read until it reports that it is done."""

import os
import selectors
import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from langchain_middlewares.shell.interrupt import Interrupter
from langchain_middlewares.shell.output import Output
from langchain_middlewares.shell.pipes import CommandPipe, ShellPipe, close_pipes, open_pipes
from langchain_middlewares.shell.reaper import SHORT_GRACE, identify
from langchain_middlewares.shell.script import (
    DIALECTS,
    GREETING,
    Dialect,
    Report,
    read_report,
    write_script,
)

type Stop = Callable[[], bool]
type Ending = Literal["done", "exited", "timed out", "stopped"]

_TICK = 0.05  # How soon a cancellation, or an exit that leaves the pipes open, is noticed.
_INTERRUPTS = 3  # One can come too early, or fall between two steps of a command.


class Job(NamedTuple):
    """What a command left running."""

    log: Path
    stop_command: str | None


class Outcome(NamedTuple):
    """How a command ended."""

    ending: Ending
    exit_code: int | None = None
    job: Job | None = None


def never() -> bool:
    """The `Stop` of a command that nothing cancels."""
    return False


def script_path(path: Path) -> str:
    """Name a path in a script, which is UTF-8 whatever this program's locale is."""
    return os.fsencode(path).decode(errors="surrogateescape")


class ShellProcess:
    """A POSIX shell behind three pipes, which is all that an execution policy provides."""

    def __init__(self, process: subprocess.Popen[str], shell_command: Sequence[str]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.identity = identify(process.pid)
        self.is_ready = True
        """Whether it has reported on the last command. If not, it is of no further use."""
        self.is_starting = True
        self._strict_flags = ""  # `-e` and `-u`, if the startup chose them for every command.
        self._process = process
        self._files = (process.stdin, process.stdout, process.stderr)
        self._input = process.stdin.fileno()
        self._pipes = (ShellPipe(process.stdout.fileno()), ShellPipe(process.stderr.fileno()))
        self._unsent = memoryview(b"")
        self._dialect: Dialect = "other"
        self._jobs_folder: Path | None = None
        self._last_report = Report(0, "", "", "", "")
        self._interrupter = Interrupter(process.pid, shell_command)
        os.set_blocking(self._input, False)

    @property
    def is_alive(self) -> bool:
        """Whether the shell is still there."""
        return self._exit_code() is None

    @property
    def directory(self) -> str:
        """Where the last command left the shell."""
        return self._last_report.directory

    def _exit_code(self) -> int | None:
        """Leave the process uncollected until `close`, so that its id stays its own."""
        try:
            ended = os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:  # This program collects its children by itself.
            return 0
        if ended is None:
            return None
        return ended.si_status if ended.si_code == os.CLD_EXITED else 128 + ended.si_status

    def greet(self, jobs_folder: Path, output: Output, timeout: float, stop: Stop) -> Outcome:
        """Wait until the shell answers. Learn which kind it is, and whether it sees our files."""
        outcome = self.run(GREETING, output, timeout, stop)
        if outcome.ending != "done":
            return outcome
        dialect = DIALECTS.get(outcome.exit_code, "other")
        can_see = f"test -O {shlex.quote(script_path(jobs_folder))}"
        outcome = self.run(can_see, output, timeout, stop)
        if outcome.ending != "done":
            return outcome
        self._dialect = dialect
        if outcome.exit_code == 0:
            self._jobs_folder = jobs_folder
        return Outcome("done", 0)

    def run(self, command: str, output: Output, timeout: float, stop: Stop) -> Outcome:
        """Run `command` into `output` until it is done, `timeout` passes or `stop()` is true."""
        if self._strict_flags and self._dialect != "other":
            command = f"\\set -{self._strict_flags}; {command}"
        nonce = os.urandom(16).hex()
        pipes = open_pipes(self._jobs_folder, nonce, output) if self._jobs_folder else []
        paths = [script_path(pipe.path) for pipe in pipes]
        self._unsent = memoryview(write_script(command, self._dialect, nonce, paths))
        self.is_ready = False
        for pipe, stream in zip(self._pipes, output.streams, strict=True):
            # Beside a command's own pipes, these carry only the shell's remarks on earlier jobs.
            pipe.expect(nonce, None if pipes else stream)
        try:
            ending = self._exchange(pipes, timeout, stop)
            if ending in ("timed out", "stopped") and self._dialect == "bash":
                self._interrupt(pipes)
        finally:
            log = close_pipes(pipes)
        if not self.is_ready:
            return Outcome(ending, self._exit_code() if ending == "exited" else None)

        report = read_report(self._pipes[0].report or b"")
        previous, self._last_report = self._last_report, report
        if self.is_starting:
            self._strict_flags = "".join({"e", "u"} & {*report.flags, *self._strict_flags})
        if report.last_job != previous.last_job:
            self._interrupter.note_jobs()
        job = Job(log, self._stop_command(report, previous)) if log else None
        return Outcome(ending, report.exit_code if ending == "done" else None, job)

    def _stop_command(self, report: Report, previous: Report) -> str | None:
        if report.last_job == previous.last_job or report.job_leader in ("", previous.job_leader):
            return None  # A program's own daemon, of which the shell knows nothing.
        group = "-- -" if self._dialect == "bash" else ""
        return f"kill {group}{report.job_leader}"

    def _interrupt(self, pipes: list[CommandPipe]) -> None:
        for _ in range(_INTERRUPTS):
            if not self._interrupter.interrupt(SHORT_GRACE):
                return
            if self._exchange(pipes, SHORT_GRACE / _INTERRUPTS, never) != "timed out":
                return

    def _exchange(self, pipes: list[CommandPipe], timeout: float, stop: Stop) -> Ending:
        """Write what is left of the script, and read until the shell has reported."""
        deadline = time.monotonic() + timeout
        awaited = [pipe for pipe in self._pipes if pipe.report is None]
        sources: list[ShellPipe | CommandPipe] = [*awaited, *pipes]
        with selectors.PollSelector() as selector:
            if self._send():
                selector.register(self._input, selectors.EVENT_WRITE)
            for pipe in sources:
                selector.register(pipe.descriptor, selectors.EVENT_READ, pipe.read)
            while any(pipe.report is None for pipe in awaited):
                remaining = deadline - time.monotonic()
                if stop():
                    return "stopped"
                if remaining <= 0:
                    return "timed out"
                has_exited = not self.is_alive  # Asked first, so that its last words are read.
                for key, _ in selector.select(0 if has_exited else min(remaining, _TICK)):
                    proceed = key.data or self._send
                    if not proceed():
                        selector.unregister(key.fd)
                if has_exited:
                    return "exited"
        self.is_ready = True
        return "done"

    def _send(self) -> bool:
        """Write what the pipe takes of the script, and return whether more is left."""
        try:
            self._unsent = self._unsent[os.write(self._input, self._unsent) :]
        except BlockingIOError:
            return True
        except BrokenPipeError:
            return False
        return bool(self._unsent)

    def close(self) -> None:
        """Collect the process and close its pipes."""
        self._process.kill()
        self._process.wait()
        for file in self._files:
            file.close()
