"""Run a user's sync hook under `ainvoke`, and an async one under `invoke`."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError, Future
from contextvars import Context, copy_context
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
SyncHandler = Callable[[Any], Any]
AsyncHandler = Callable[[Any], Awaitable[Any]]


def _settle(outcome: Future[T], context: Context, work: Callable[[], T]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(context.run(work))
        except BaseException as error:
            outcome.set_exception(error)


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` on a thread of its own: nested hooks would exhaust a pool and deadlock."""
    outcome: Future[T] = Future()
    threading.Thread(target=_settle, args=(outcome, copy_context(), work), daemon=True).start()
    return outcome


async def await_sync_hook(hook: Callable[[SyncHandler], T], handler: AsyncHandler) -> T:
    """Run `hook` on a thread, while its calls to `handler` run on this event loop."""
    loop = asyncio.get_running_loop()
    calls: list[Future[Any]] = []
    cancelled = threading.Event()

    async def call(request: Any) -> Any:
        if cancelled.is_set():
            raise asyncio.CancelledError
        return await handler(request)

    def blocking_handler(request: Any) -> Any:
        if cancelled.is_set():
            raise asyncio.CancelledError
        calls.append(pending := asyncio.run_coroutine_threadsafe(call(request), loop))
        try:
            return pending.result()
        except CancelledError:
            # Unlike this one, asyncio's passes through the hook's `except Exception`.
            raise asyncio.CancelledError from None

    try:
        return await asyncio.wrap_future(in_thread(partial(hook, blocking_handler)))
    finally:
        cancelled.set()
        for pending in calls:
            pending.cancel()


@cache
def _background_loop(_process_id: int) -> asyncio.AbstractEventLoop:
    # One lasting loop a process, because async clients bind to the loop that first used them.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async-hooks", daemon=True).start()
    return loop


_loop_lock = threading.Lock()


def run_async_hook(
    hook: Callable[[AsyncHandler], Coroutine[Any, Any, T]], handler: SyncHandler | None = None
) -> T:
    """Run `hook` on a background loop, while its calls to `handler` run on this thread."""
    with _loop_lock:
        loop = _background_loop(os.getpid())
    jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    async def async_handler(request: Any) -> Any:
        assert handler is not None
        outcome: Future[Any] = Future()
        jobs.put(partial(_settle, outcome, copy_context(), partial(handler, request)))
        return await asyncio.wrap_future(outcome)

    async def guarded() -> tuple[Any, BaseException | None]:
        try:
            return await hook(async_handler), None
        except BaseException as error:  # SystemExit in a task would stop the shared loop.
            return None, error

    running = asyncio.run_coroutine_threadsafe(guarded(), loop)
    running.add_done_callback(lambda _: jobs.put(None))
    try:
        while job := jobs.get():
            job()
    finally:
        running.cancel()
    result: T
    result, error = running.result()
    if error:
        raise error
    return result
