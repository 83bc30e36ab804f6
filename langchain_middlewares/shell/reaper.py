"""End everything that a shell started, even if this program is killed first.

The watchdog runs this file as a script, so it imports only the standard library.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from weakref import WeakSet

TAG_NAME = "LANGCHAIN_SHELL_SESSION"
"""An environment variable, and a container label, that marks what belongs to a session."""

SHORT_GRACE = 1.0
_DOCKER_TIMEOUT = 30
_WATCH = 'pid=0; while read -r line; do pid=$line; done; exec "$@" "$pid"'


def end_processes(tag: str, shell_pid: int, grace: float, docker: str) -> None:
    """Ask a shell and its offspring to end, and kill whatever is left after `grace` seconds."""
    if docker:
        _kill_containers(docker, tag)
    family = _family(tag, shell_pid, {shell_pid})
    _signal(signal.SIGHUP, {shell_pid})  # An interactive shell ignores SIGTERM.
    for sent, patience in ((signal.SIGTERM, grace), (signal.SIGKILL, SHORT_GRACE)):
        deadline, pause = time.monotonic() + patience, 0.0005
        _signal(sent, {-shell_pid, *family})  # A negative id names the process group.
        while family and time.monotonic() < deadline:
            time.sleep(pause := min(pause * 2, 0.05))
            signalled, family = family, _family(tag, shell_pid, family)
            _signal(sent, family - signalled)


def _signal(sent: int, pids: set[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, sent)


def _family(tag: str, shell_pid: int, known: set[int]) -> set[int]:
    """Find live processes by ancestry, session or tag: `timeout` and daemons leave the group."""
    if sys.platform != "linux":
        return set()
    entry = f"{TAG_NAME}={tag}".encode()
    children: dict[int, list[int]] = {}
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError, ValueError):  # It has just ended, or is another user's.
            state, parent, _, session = _read(pid, "stat").rpartition(b")")[2].split(None, 4)[:4]
            if state != b"Z":
                children.setdefault(int(parent), []).append(pid)
                if pid in known or int(session) == shell_pid or entry in _read(pid, "environ"):
                    found.append(pid)
    for pid in found:
        found += children.pop(pid, ())
    return set(found)


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()


def _kill_containers(docker: str, tag: str) -> None:
    """A container is the daemon's child, and would outlive the client that started it."""

    def call(*arguments: str) -> list[str]:
        done = subprocess.run(
            [docker, *arguments], capture_output=True, text=True, timeout=_DOCKER_TIMEOUT
        )
        return done.stdout.split()

    with suppress(OSError, subprocess.TimeoutExpired):
        if containers := call("ps", "--quiet", "--filter", f"label={TAG_NAME}={tag}"):
            call("kill", *containers)


def remove_tree(path: str) -> None:
    """Delete a temporary workspace, with the read-only folders that build tools leave in it."""
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True)
        shutil.rmtree(path, ignore_errors=True)


class Watchdog:
    """A sleeping process that cleans up after a session when its pipe from us closes."""

    def __init__(self, tag: str, docker: str, temporary: str) -> None:
        script = [sys.executable, "-I", "-S", __file__, tag, docker, temporary]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, "watchdog", *script],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            # Not the tag of a shell that this program runs in, whose sweep would end us first.
            env={name: value for name, value in os.environ.items() if name != TAG_NAME},
            start_new_session=True,
        )
        assert self._process.stdin
        self._pipe = self._process.stdin
        _watchdogs.add(self)

    def watch(self, shell_pid: int) -> None:
        """Name the current shell, or 0 for none."""
        with suppress(BrokenPipeError):
            self._pipe.write(b"%d\n" % shell_pid)

    def dismiss(self) -> None:
        """End the watchdog, with nothing cleaned up."""
        self._process.kill()
        self._process.wait()
        self._pipe.close()


_watchdogs: WeakSet[Watchdog] = WeakSet()


def _let_go() -> None:
    """A forked child that held the pipes open would hide its parent's death."""
    for watchdog in _watchdogs:
        watchdog._pipe.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go)

if __name__ == "__main__":
    _, session_tag, docker_binary, temporary_workspace, last_pid = sys.argv
    if int(last_pid):
        end_processes(session_tag, int(last_pid), SHORT_GRACE, docker_binary)
    if temporary_workspace:
        remove_tree(temporary_workspace)
