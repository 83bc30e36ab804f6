"""The live sessions of one middleware, and when each of them is closed."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack

from langchain_middlewares._core.log import emit
from langchain_middlewares.shell.ownership import Key, Run
from langchain_middlewares.shell.session import Session


class Pool:
    """A run holds its session until it ends. Only sessions that no run holds count as idle."""

    def __init__(self, owner: str, max_idle: int) -> None:
        self._owner, self._max_idle = owner, max_idle
        self._reset()
        _pools.add(self)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[Key, Session] = {}  # Longest idle first.
        self._holds: dict[str, Key] = {}  # By the id of the run.

    def get(self, key: Key) -> Session | None:
        """Return a session if it is live."""
        return self._sessions.get(key)

    def hold(self, key: Key, run: Run, create: Callable[[], Session]) -> Session:
        """Return the session for `key`, which stays open at least until `run` is released."""
        with self._lock:
            self._holds[run.id] = key
            if key in self._sessions:
                return self._sessions[key]
        session = create()  # Calls the user's overrides, so not under the lock. Starts nothing.
        with self._lock:
            return self._sessions.setdefault(key, session)

    def release(self, run: Run, is_finished: bool) -> None:
        """End a run's hold. Close a session that nothing can resume, and idle ones over the cap."""
        run.has_ended = True
        with self._lock:
            key = self._holds.pop(run.id, None)
            if key is None or key not in self._sessions:
                return
            session = self._sessions.pop(key)
            if key.lasts == "run" or (key.lasts == "task" and is_finished):
                closing = [session]
            else:
                self._sessions[key] = session
                closing = self._evict()
        _close_all(closing)

    def _evict(self) -> list[Session]:
        held = set(self._holds.values())
        idle = [key for key in self._sessions if key not in held]
        excess = idle[: max(0, len(idle) - self._max_idle)]
        for _ in excess:
            emit(self._owner, "idle session closed", max_idle_sessions=self._max_idle)
        return [self._sessions.pop(key) for key in excess]

    def close(self, thread_id: str | None = None) -> None:
        """Close every session, or those of one thread."""
        with self._lock:
            keys = [key for key in self._sessions if thread_id in (None, key.thread_id)]
            sessions = [self._sessions.pop(key) for key in keys]
        _close_all(sessions)


def _close_all(sessions: list[Session]) -> None:
    """Close each session, even if another fails to close."""
    with ExitStack() as stack:
        for session in sessions:
            stack.callback(session.close)


_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


@atexit.register
def _close_pools() -> None:
    for pool in list(_pools):
        pool.close()


def _disown() -> None:
    """A forked child must neither use its parent's shells nor close them."""
    for pool in _pools:
        pool._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
