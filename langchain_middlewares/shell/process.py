"""Talk to one shell process: send a command, and read until it reports that it is done."""

import os
import selectors
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from langchain_middlewares._core.failures import GuardError
from langchain_middlewares.shell.output import Output, Stream
from langchain_middlewares.shell.reaper import identify

_TICK = 0.05  # How soon a cancellation, or an exit that leaves the pipes open, is noticed.
_CHUNK = 1 << 16
_MARK = b"\x1e"

# The command is one quoted word, so no syntax error can swallow the report. Its redirections are
# undone afterwards, so `exec >log` cannot divert the report, and `set -x` does not trace it.
# The first newline resets bash's parser, which a command's trailing backslash leaves confused.
_SCRIPT = (
    "\n{{ {check}{evaluate} {command} </dev/null >&7 2>&8 7>&- 8>&-{after}; "
    '\\printf \'\\036%s%s %s\\000\' {nonce} "$?" "${{PWD-}}" >&7; '
    "\\printf '\\036%s\\000' {nonce} >&8; }} 7>&1 8>&2 2>/dev/null\n"
)
# A syntax error in `eval` can corrupt the memory of bash 5.2, so a subshell parses the command
# first. `set -n` keeps it from running there; where that is ignored, `exit` does.
_BASH_CHECK = (
    "(\\set +xv; \\shopt -s extglob; \\eval '\\set -n; \\exit 0\n'{command} </dev/null 2>&8) && "
)
_IS_BASH, _HAS_COMMAND_EVAL = 10, 11
_PROBE = f"(shopt -s extglob && exit {_IS_BASH}; command eval : && exit {_HAS_COMMAND_EVAL}) 2>&-"


class ShellStartError(GuardError, RuntimeError):
    """The shell or its sandbox could not start, or a startup command failed."""


class Outcome(NamedTuple):
    """How a command ended. After anything but `"done"` the shell is of no further use."""

    ending: Literal["done", "exited", "timed out", "stopped"]
    exit_code: int | None = None


class _Reader:
    """Splits what one pipe carries into a command's output and the report that follows it."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self._held = b""

    def expect(self, nonce: str, stream: Stream) -> None:
        self._marker, self._stream = _MARK + nonce.encode(), stream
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
        if complete:
            self.report, self._held = report, later
        elif marker:
            self._held = marker + rest
        elif chunk and (start := data.rfind(_MARK, -len(self._marker))) >= 0:
            output, self._held = data[:start], data[start:]  # Perhaps half of a marker.
        else:
            self._held = b""
        self._stream.add(output)
        return bool(chunk) and not complete


class ShellProcess:
    """A POSIX shell behind three pipes, which is all that an execution policy provides."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.identity = identify(process.pid)
        self.directory = ""
        self._process = process
        self._pipes = (process.stdin, process.stdout, process.stderr)
        self._input = process.stdin.fileno()
        self._readers = (_Reader(process.stdout.fileno()), _Reader(process.stderr.fileno()))
        self._check, self._evaluate = "", "\\eval"
        os.set_blocking(self._input, False)

    @property
    def is_alive(self) -> bool:
        """Whether the shell is still there."""
        return self._exit_code() is None

    def _exit_code(self) -> int | None:
        """Leave the process uncollected until `close`, so that its id stays its own."""
        if sys.platform == "linux":
            with suppress(ChildProcessError):  # This program collects its children by itself.
                flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
                if not (ended := os.waitid(os.P_PID, self._process.pid, flags)):
                    return None
                return ended.si_status + 128 * (ended.si_code != os.CLD_EXITED)
        code = self._process.poll()
        return code if code is None or code >= 0 else 128 - code

    def greet(self, output: Output, timeout: float, stop: Callable[[], bool]) -> Outcome:
        """Wait until the shell answers, and learn which kind it is."""
        outcome = self.run(_PROBE, output, timeout, stop)
        if outcome.exit_code == _IS_BASH:
            self._check = _BASH_CHECK
        # A syntax error in a bare `eval` ends dash and ash, but zsh has no `command eval`.
        if outcome.exit_code in (_IS_BASH, _HAS_COMMAND_EVAL):
            self._evaluate = "\\command eval"
        return Outcome("done", 0) if outcome.ending == "done" else outcome

    def run(
        self, command: str, output: Output, timeout: float, stop: Callable[[], bool]
    ) -> Outcome:
        """Run `command` into `output` until it is done, `timeout` passes or `stop()` is true."""
        deadline, nonce = time.monotonic() + timeout, os.urandom(16).hex()
        # The space keeps a command that starts with a dash from being an option of `eval`.
        quoted = shlex.quote(f" {command}")
        after = " && :" if command is _PROBE else ""  # Its status must not end a `bash -e`.
        check = self._check.format(command=quoted)
        script = _SCRIPT.format(
            check=check, evaluate=self._evaluate, after=after, command=quoted, nonce=nonce
        )
        unsent = memoryview(os.fsencode(script))
        with selectors.PollSelector() as selector:
            selector.register(self._input, selectors.EVENT_WRITE)
            for reader, stream in zip(self._readers, output.streams, strict=True):
                reader.expect(nonce, stream)
                selector.register(reader.descriptor, selectors.EVENT_READ, reader)
            while any(reader.report is None for reader in self._readers):
                if stop():
                    return Outcome("stopped")
                if (left := deadline - time.monotonic()) <= 0:
                    return Outcome("timed out")
                exit_code = self._exit_code()
                wait = min(left, _TICK if selector.get_map() else 0.001)
                for key, _ in selector.select(wait if exit_code is None else 0):
                    if key.data is None:
                        unsent = self._send(unsent)
                    if not (key.data.read() if key.data else unsent):
                        selector.unregister(key.fd)
                if exit_code is not None:  # Polled first, so its last words have been read.
                    return Outcome("exited", exit_code)
        report = (self._readers[0].report or b"").decode(errors="replace")
        status, _, self.directory = report.partition(" ")
        return Outcome("done", int(status))

    def _send(self, unsent: memoryview) -> memoryview:
        try:
            return unsent[os.write(self._input, unsent) :]
        except BrokenPipeError:
            return unsent[:0]

    def close(self) -> None:
        """Collect the process and close its pipes."""
        self._process.kill()
        self._process.wait()
        for pipe in self._pipes:
            pipe.close()
