"""Run a user's sync hook under `ainvoke`, and an async one under `invoke`."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import cache, partial
from typing import Any

SyncHandler = Callable[[Any], Any]
AsyncHandler = Callable[[Any], Awaitable[Any]]
# Futures rewrite some exceptions and hang on StopIteration, so results and errors cross as pairs.
Outcome = tuple[Any, BaseException | None]

# How many async hooks are waiting on this code, each perhaps blocking its loop to do so.
_depth: ContextVar[int] = ContextVar("async_hook_depth", default=0)
_loop_lock = threading.Lock()


def _settle[T](outcome: Future[T], context: Context, work: Callable[[], T]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(context.run(work))
        except BaseException as error:
            outcome.set_exception(error)


def in_thread[T](work: Callable[[], T]) -> Future[T]:
    """Start `work` on a thread of its own: nested hooks would exhaust a pool and deadlock."""
    outcome: Future[T] = Future()
    threading.Thread(target=_settle, args=(outcome, copy_context(), work), daemon=True).start()
    return outcome


def _unpacked(outcome: Outcome) -> Any:
    result, error = outcome
    if error is not None:
        raise error
    return result


async def _await_thread(work: Callable[[], Any]) -> Any:
    def attempt() -> Outcome:
        try:
            return work(), None
        except BaseException as error:
            return None, error

    return _unpacked(await asyncio.wrap_future(in_thread(attempt)))


def _wait_on_loop(work: Callable[[], Awaitable[Any]], loop: asyncio.AbstractEventLoop) -> Any:
    async def attempt() -> Outcome:
        try:
            return await work(), None
        except BaseException as error:  # SystemExit in a task would stop the whole loop.
            return None, error

    running = asyncio.run_coroutine_threadsafe(attempt(), loop)
    try:
        outcome = running.result()
    except CancelledError:
        # Unlike this one, asyncio's passes through a hook's `except Exception`.
        raise asyncio.CancelledError from None
    finally:
        running.cancel()
    return _unpacked(outcome)


async def await_sync_hook[T](hook: Callable[[SyncHandler], T], handler: AsyncHandler) -> T:
    """Run `hook` on a thread, while its calls to `handler` run on this event loop."""
    loop = asyncio.get_running_loop()
    calls: list[Any] = []
    over = threading.Event()

    async def call(request: Any) -> Any:
        if over.is_set():
            raise asyncio.CancelledError
        calls.append(asyncio.current_task())
        return await handler(request)

    def blocking_handler(request: Any) -> Any:
        if over.is_set():
            raise asyncio.CancelledError
        return _wait_on_loop(partial(call, request), loop)

    try:
        result: T = await _await_thread(partial(hook, blocking_handler))
        return result
    finally:
        over.set()
        cancelled = [task for task in calls if task.cancel()]
        if cancelled:
            await asyncio.wait(cancelled)  # A tool's cleanup ends before the run does.


def start_loop() -> asyncio.AbstractEventLoop:
    """Start an event loop that lasts, since async clients bind to the first that uses them."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            # A task's `sys.exit()` stops its loop. Whoever awaits the task gets it as well.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=serve, name="async-hooks", daemon=True).start()
    return loop


@cache
def _background_loop(_process_id: int, _depth: int) -> asyncio.AbstractEventLoop:
    return start_loop()


def run_async_hook[T](
    hook: Callable[[AsyncHandler], Awaitable[T]], handler: SyncHandler | None = None
) -> T:
    """Run `hook` on a background loop, and each of its calls to `handler` on a thread."""
    depth = _depth.get()
    with _loop_lock:
        loop = _background_loop(os.getpid(), depth)

    def call(request: Any) -> Any:
        assert handler is not None
        _depth.set(depth)  # The hook is awaiting, so the hooks inside it can share its loop.
        return handler(request)

    async def async_handler(request: Any) -> Any:
        return await _await_thread(partial(call, request))

    async def start() -> T:
        _depth.set(depth + 1)
        return await hook(async_handler)

    result: T = _wait_on_loop(start, loop)
    return result
