"""The pipes that carry a command's output."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from langchain_middlewares.shell.output import Output, Stream
from langchain_middlewares.shell.script import MARK

MAX_LOG_BYTES = 10_000_000
_CHUNK = 1 << 16
_PATIENCE = 0.05  # How long a command's last processes get to finish, or to redirect themselves.


class ShellPipe:
    """The shell's stdout or stderr: any output of a command, then the report that ends it."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self._held = b""

    def expect(self, nonce: str, stream: Stream | None) -> None:
        """Prepare for the next command."""
        self._marker, self._stream = MARK + nonce.encode(), stream
        self.report: bytes | None = None

    def read(self) -> bool:
        """Take one chunk, and return whether there may be more for this command."""
        try:
            chunk = os.read(self.descriptor, _CHUNK)
        except BlockingIOError:
            return True
        data = self._held + chunk
        output, marker, rest = data.partition(self._marker)
        report, complete, later = rest.partition(b"\0")
        partial_marker = data.rfind(MARK, -len(self._marker))
        if complete:
            self.report, self._held = report, later
        elif marker:
            self._held = marker + rest
        elif chunk and partial_marker >= 0:
            output, self._held = data[:partial_marker], data[partial_marker:]
        else:
            self._held = b""
        if self._stream:
            self._stream.add(output)
        return bool(chunk) and not complete


class CommandPipe:
    """A named pipe for one stream of one command. A job that the command starts inherits it."""

    def __init__(self, path: Path, stream: Stream) -> None:
        os.mkfifo(path, 0o600)
        self.path, self._stream = path, stream
        self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        # With no writer, the pipe would seem to have ended before the command opened it.
        self._writer = os.open(path, os.O_WRONLY | os.O_NOFOLLOW)

    def read(self) -> bool:
        """Take one chunk, and return whether any process can still write."""
        try:
            chunk = os.read(self.descriptor, _CHUNK)
        except BlockingIOError:
            return True
        self._stream.add(chunk)
        return bool(chunk)

    def release(self) -> None:
        """Leave the pipe to whichever of the command's processes still have it."""
        os.close(self._writer)
        self.path.unlink(missing_ok=True)


def open_pipes(folder: Path, nonce: str, output: Output) -> list[CommandPipe]:
    """Make a command's pipes, or none if their folder is gone or its disk is full."""
    pipes = []
    try:
        for number, stream in enumerate(output.streams):
            pipes.append(CommandPipe(folder / f"{nonce}.{number}", stream))
    except OSError:
        close_pipes(pipes)
        return []
    return pipes


def close_pipes(pipes: list[CommandPipe]) -> Path | None:
    """Read the rest of a command's output. If a job goes on, return the log that takes over."""
    for pipe in pipes:
        pipe.release()
    deadline = time.monotonic() + _PATIENCE
    still_open = [pipe for pipe in pipes if pipe.read()]
    while still_open and time.monotonic() < deadline:
        still_open = [pipe for pipe in still_open if pipe.read()]
        if still_open:
            time.sleep(0.001)
    for pipe in pipes:
        if pipe not in still_open:
            os.close(pipe.descriptor)
    if not still_open:
        return None

    log = pipes[0].path.with_name(f"{os.urandom(3).hex()}.log")
    for pipe in still_open:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        descriptors = (pipe.descriptor, os.open(log, flags, 0o600))
        threading.Thread(target=_copy, args=descriptors, name="shell-job", daemon=True).start()
    return log


def _copy(pipe: int, log: int) -> None:
    """Keep reading, or the job would block. A log that is full starts over."""
    os.set_blocking(pipe, True)
    while chunk := os.read(pipe, _CHUNK):
        with suppress(OSError):  # The disk is full.
            if os.fstat(log).st_size > MAX_LOG_BYTES:
                os.ftruncate(log, 0)
                os.write(log, b"[... earlier output omitted ...]\n")
            os.write(log, chunk)
    os.close(pipe)
    os.close(log)
