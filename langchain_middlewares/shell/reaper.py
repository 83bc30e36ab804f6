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
from functools import partial
from typing import NamedTuple
from weakref import WeakSet

TAG_NAME = "LANGCHAIN_SHELL_SESSION"
"""An environment variable, and a container label, that marks what belongs to a session."""

SHORT_GRACE = 1.0
_DOCKER_TIMEOUT = 30
_WATCH = 'shell=; while read -r line; do shell=$line; done; exec "$@" $shell'


class Process(NamedTuple):
    """An id can pass to a stranger once its process has ended. With the start time it cannot."""

    pid: int
    started: int


class _Status(NamedTuple):
    process: Process
    parent: int
    session: int
    has_ended: bool


def identify(pid: int) -> Process:
    """Name the process that has this id now. Its start time is -1 where none can be read."""
    try:
        return _status(pid).process
    except OSError, LookupError:
        return Process(pid, -1)


def end_processes(tag: str, shell: Process, grace: float, docker: str) -> None:
    """Ask a shell and its offspring to end, and kill whatever is left after `grace` seconds."""
    if shell.pid <= 1:  # As a group, 0 would be our own, and 1 every process that there is.
        raise ValueError(f"{shell.pid} is not the id of a shell")
    if docker:
        _kill_containers(docker, tag)
    find = partial(_family, older=set()) if sys.platform == "linux" else _session
    family = find(tag, shell, {shell})
    _signal(signal.SIGHUP, {shell} & family)  # An interactive shell ignores SIGTERM.
    for sent, patience in ((signal.SIGTERM, grace), (signal.SIGKILL, SHORT_GRACE)):
        deadline, pause = time.monotonic() + patience, 0.0005
        _signal(sent, family)
        while family and time.monotonic() < deadline:
            pause = min(pause * 2, 0.05)
            time.sleep(pause)
            signalled, family = family, find(tag, shell, family | {shell})
            _signal(sent, family - signalled)


def _signal(sent: int, processes: set[Process]) -> None:
    for process in processes:
        if identify(process.pid) == process:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(process.pid, sent)


def _family(tag: str, shell: Process, known: set[Process], older: set[int]) -> set[Process]:
    """Find live processes by tag, session or ancestry: `timeout` and daemons leave the group.

    `older` gathers the ids of those that began before the shell, for the next search to skip.
    """
    entry = f"{TAG_NAME}={tag}".encode()
    children: dict[int, list[_Status]] = {}
    found, in_session = [], []
    for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - older:
        with suppress(OSError, LookupError):  # It has just ended, or is another user's.
            status = _status(pid)
            if status.process.started < shell.started:
                older.add(pid)
                continue
            children.setdefault(status.parent, []).append(status)
            if status.session == shell.pid:
                in_session.append(status)
            if status.process in known or entry in _read(pid, "environ").split(b"\0"):
                found.append(status)
    # A session's id can be reused too, so it counts only while it holds a process that is ours.
    if any(status.session == shell.pid for status in found):
        found += in_session
    for status in found:
        found += children.pop(status.process.pid, ())
    return {status.process for status in found if not status.has_ended}


def _session(tag: str, shell: Process, known: set[Process]) -> set[Process]:
    """With no /proc, there is only the shell's session to go by."""
    listed = subprocess.run(["/bin/ps", "-Ao", "pid=,stat="], capture_output=True, text=True)
    found = set()
    for pid, state in map(str.split, listed.stdout.splitlines()):
        with suppress(OSError):
            is_ours = shell.pid in (int(pid), os.getsid(int(pid)))
            if is_ours and not state.startswith("Z"):
                found.add(identify(int(pid)))
    return found


def _status(pid: int) -> _Status:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    state, parent, session, started = fields[0], fields[1], fields[3], fields[19]
    return _Status(Process(pid, int(started)), int(parent), int(session), state == b"Z")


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
        containers = call("ps", "--quiet", "--filter", f"label={TAG_NAME}={tag}")
        if containers:
            call("kill", *containers)


def remove_tree(path: str) -> None:
    """Delete a session's folder, with the read-only folders that build tools leave in it."""
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):
        subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True)
        shutil.rmtree(path, ignore_errors=True)


class Watchdog:
    """A sleeping process that cleans up after a session when its pipe from us closes."""

    def __init__(self, tag: str, docker: str, folder: str) -> None:
        script = [sys.executable, "-I", "-S", __file__, tag, docker, folder]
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

    def watch(self, shell: Process | None) -> None:
        """Name the current shell, if there is one."""
        with suppress(BrokenPipeError):
            self._pipe.write(b"%d %d\n" % shell if shell else b"\n")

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


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go)

if __name__ == "__main__":
    _, session_tag, docker_binary, session_folder, *last_shell = sys.argv
    if last_shell:
        end_processes(session_tag, Process(*map(int, last_shell)), SHORT_GRACE, docker_binary)
    remove_tree(session_folder)
