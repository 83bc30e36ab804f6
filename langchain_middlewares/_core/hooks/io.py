"""The few effects that a hook body may await, so that one body serves sync and async runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol

from langchain_core.runnables import Runnable, RunnableConfig

from langchain_middlewares._core.hooks.bridge import in_thread


class IO(Protocol):
    """Effects that block under `invoke` and suspend under `ainvoke`."""

    async def sleep(self, seconds: float) -> None:
        """Wait."""

    async def invoke[T](
        self, runnable: Runnable[Any, T], value: Any, config: RunnableConfig | None = None
    ) -> T:
        """Call a model or any other runnable."""

    async def offload[T](self, work: Callable[[], T]) -> T:
        """Run blocking work without holding up an event loop."""

    async def within[T](self, seconds: float, work: Callable[[], Awaitable[T]]) -> T:
        """Await `work()`, or raise `TimeoutError`. Sync work is abandoned, not stopped."""


def run_sync[T](body: Awaitable[T]) -> T:
    """Run a body that never suspends. It needs no event loop, so it also works inside one."""
    steps = body.__await__()
    try:
        next(steps)
    except StopIteration as done:
        result: T = done.value
        return result
    steps.close()
    raise RuntimeError(
        "around_model and around_tool may await only `handler` and `io`. "
        "To await anything else, write awrap_model_call or awrap_tool_call."
    )


def awaitable[T](function: Callable[[Any], T]) -> Callable[[Any], Coroutine[Any, Any, T]]:
    """Let a body await a sync handler."""

    async def call(request: Any) -> T:
        return function(request)

    return call


def _timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(f"No result within {seconds:g} seconds")


class _Blocking:
    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def invoke[T](
        self, runnable: Runnable[Any, T], value: Any, config: RunnableConfig | None = None
    ) -> T:
        return runnable.invoke(value, config)

    async def offload[T](self, work: Callable[[], T]) -> T:
        return work()

    async def within[T](self, seconds: float, work: Callable[[], Awaitable[T]]) -> T:
        outcome = in_thread(lambda: run_sync(work()))
        try:
            outcome.exception(seconds)
        except TimeoutError:
            raise _timed_out(seconds) from None
        return outcome.result()


class _Suspending:
    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def invoke[T](
        self, runnable: Runnable[Any, T], value: Any, config: RunnableConfig | None = None
    ) -> T:
        return await runnable.ainvoke(value, config)

    async def offload[T](self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def within[T](self, seconds: float, work: Callable[[], Awaitable[T]]) -> T:
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await work()
        except TimeoutError:
            if deadline.expired():
                raise _timed_out(seconds) from None
            raise


BLOCKING: IO = _Blocking()
SUSPENDING: IO = _Suspending()
