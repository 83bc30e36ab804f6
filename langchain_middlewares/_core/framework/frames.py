"""What only the call stack can tell."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures.thread import _worker
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

_resizing = threading.Lock()


def deepagents_defaults() -> list[Any]:
    """Return deepagents' own middlewares, if it is reading a `name` to replace one of them."""
    reader = sys._getframe(2)
    if reader.f_code.co_name != "_apply_custom_middleware":
        return []
    return list(reader.f_locals.get("base", ()))


@contextmanager
def spare_worker() -> Iterator[None]:
    """Give this thread's pool one more thread, while this one waits for the event loop.

    Sync tools run in the loop's pool, which an async checkpointer also needs. If they filled it and
    all waited for the checkpointer, none would ever finish.
    """
    frame = caller(_worker.__code__)
    pool = frame.f_locals["executor_reference"]() if frame else None
    if pool is None:
        yield
        return
    with _resizing:
        pool._max_workers += 1
    try:
        pool.submit(int)  # A pool starts threads only when it is given work.
        yield
    finally:
        with _resizing:
            pool._max_workers -= 1


def caller(*functions: CodeType) -> FrameType | None:
    """Return the nearest frame that runs one of these functions."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not any(frame.f_code is code for code in functions):
        frame = frame.f_back
    return frame
