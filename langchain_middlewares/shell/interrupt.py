"""End the command that a shell is running, and spare the shell and its earlier jobs."""

import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil


class Interrupter:
    """Knows which of a shell's processes were there before the current command."""

    def __init__(self, pid: int, shell_command: Sequence[str]) -> None:
        self._pid, self._shell_command = pid, list(shell_command)
        self._earlier_jobs: set[psutil.Process] = set()

    def note_jobs(self) -> None:
        """Call between commands, when a job has been started."""
        with suppress(psutil.Error):
            self._earlier_jobs = set(self._shell().children())

    def interrupt(self, grace: float) -> bool:
        """End the command, and return whether the shell could be reached to do so."""
        try:
            shell = self._shell()
            shell.send_signal(signal.SIGUSR1)
            # It must hear first, or `rm -r "$(slow)/x"` would go on without the slow part.
            _wait_until(lambda: shell.status() != psutil.STATUS_RUNNING, grace)
            processes = self._command_processes(shell)
            _send(signal.SIGTERM, processes)
            _wait_until(lambda: all(map(_has_ended, processes)), grace)
            _send(signal.SIGKILL, processes | self._command_processes(shell))
        except psutil.Error:
            return False
        return True

    def _shell(self) -> psutil.Process:
        """A sandbox runs the shell as its descendant. A container's is out of reach."""
        started = psutil.Process(self._pid)
        if self._is_shell(started):
            return started
        for process in started.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if self._is_shell(process):
                    return process
        raise psutil.NoSuchProcess(self._pid)

    def _is_shell(self, process: psutil.Process) -> bool:
        return process.name() == "bash" or process.cmdline() == self._shell_command

    def _command_processes(self, shell: psutil.Process) -> set[psutil.Process]:
        processes = set(shell.children()) - self._earlier_jobs
        for child in list(processes):
            with suppress(psutil.NoSuchProcess):
                processes.update(child.children(recursive=True))
        return processes


def _has_ended(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _send(number: int, processes: set[psutil.Process]) -> None:
    # Oldest first, so that no script sees its step end and goes on to the next.
    for process in sorted(processes, key=lambda process: (process.create_time(), process.pid)):
        with suppress(psutil.Error):
            process.send_signal(number)


def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.002)
