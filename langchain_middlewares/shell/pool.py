"""The live sessions of one middleware, and when each of them is closed."""

import atexit
import gc
import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from langchain_middlewares._core.hooks.bridge import in_thread
from langchain_middlewares._core.log import record
from langchain_middlewares.shell.ownership import Activity, Key, Run
from langchain_middlewares.shell.session import Session

_QUIET_SECONDS = 0.5
_REST_PER_COLLECTION = 50  # Times its duration, so collecting takes at most 2% of the time.


class _Hold(NamedTuple):
    key: Key
    activity: Activity
    dropped: weakref.finalize[..., Run]


class Pool:
    """A run holds its session until it ends. Only sessions that no run holds count as idle."""

    def __init__(self, owner: str, max_idle: int) -> None:
        self._owner, self._max_idle = owner, max_idle
        self._reset()
        _pools.add(self)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[Key, Session] = {}  # Longest idle first.
        self._holds: dict[str, _Hold] = {}
        self._is_sweeping = False

    def get(self, key: Key) -> Session | None:
        """Return a session if it is live."""
        return self._sessions.get(key)

    def hold(self, key: Key, run: Run, create: Callable[[], Session]) -> Session:
        """Return the session for `key`, which stays open at least until `run` is released."""
        with self._lock:
            if run.id not in self._holds:
                # A run that raises or pauses reaches no hook, but its state is let go. That can
                # happen on an event loop, or under this lock, so the work goes to a thread.
                dropped = weakref.finalize(run, in_thread, partial(self._abandon, run.id))
                dropped.atexit = False
                self._holds[run.id] = _Hold(key, run.activity, dropped)
                if not self._is_sweeping:
                    self._is_sweeping = True
                    # Not `in_thread`, whose copy of the context would keep the run alive.
                    threading.Thread(target=self._sweep, name="shell-sweep", daemon=True).start()
            if session := self._sessions.get(key):
                return session
        session = create()  # Calls the user's overrides, so not under the lock. Starts nothing.
        with self._lock:
            return self._sessions.setdefault(key, session)

    def release(self, run_id: str, *, is_finished: bool) -> list[Session]:
        """End a run's hold, and return the sessions that the caller must now close."""
        with self._lock:
            if run_id not in self._holds:
                return []
            key, _, dropped = self._holds.pop(run_id)
            dropped.detach()
            if not (session := self._sessions.pop(key, None)):
                return []
            if key.lasts == "run" or (key.lasts == "task" and is_finished):
                return [session]
            self._sessions[key] = session
            held = {hold.key for hold in self._holds.values()}
            idle = [key for key in self._sessions if key not in held]
            evicted = [self._sessions.pop(k) for k in idle[: max(0, len(idle) - self._max_idle)]]
        for _ in evicted:
            record(self._owner, "idle session closed", max_idle_sessions=self._max_idle)
        return evicted

    def _abandon(self, run_id: str) -> None:
        close_all(self.release(run_id, is_finished=False))

    def _sweep(self) -> None:
        """Prompt the garbage collector when a run seems to have ended with a session to close.

        LangGraph leaves a run's state in reference cycles, which an idle program never collects.
        Silence alone proves nothing: the run may be waiting to retry, and need its files after.
        """
        rest = _QUIET_SECONDS
        while True:
            time.sleep(rest)
            with self._lock:
                if not self._holds:
                    self._is_sweeping = False
                    return
                is_full = len(self._sessions) > self._max_idle
                silences = [
                    hold.activity.quiet_seconds
                    for hold in self._holds.values()
                    if hold.key in self._sessions and (is_full or hold.key.lasts == "run")
                ]
            rest = _QUIET_SECONDS
            if silences := [seconds for seconds in silences if seconds >= _QUIET_SECONDS]:
                started = time.thread_time()
                gc.collect()
                rest = max(
                    min(*silences, 60), (time.thread_time() - started) * _REST_PER_COLLECTION
                )

    def close(self, thread_id: str | None = None) -> None:
        """Close every session, or those of one thread."""
        with self._lock:
            keys = [key for key in self._sessions if thread_id in (None, key.thread_id)]
            sessions = [self._sessions.pop(key) for key in keys]
        close_all(sessions)


def close_all(sessions: list[Session]) -> None:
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
