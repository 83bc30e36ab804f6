"""The few effects that a hook body may await, so that one body serves sync and async runs."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from langchain_middlewares._core.boundary import calls
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.hooks.bridge import in_thread
from langchain_middlewares._core.record.stopping import stop_message


class IO(ABC):
    """Effects that block under `invoke` and suspend under `ainvoke`."""

    is_async: bool

    def __init__(self, owner: object = None) -> None:
        self._owner = owner

    async def ask[T](
        self, model: Runnable[Any, T], messages: Any, *, source: str | None = None
    ) -> T:
        """Make a side call: concealed, charged to the budget, and kept out of the user's stream.

        Args:
            model: A chat model, or a runnable made from one.
            messages: What to send, with real values. The reply holds real values too.
            source: The call's `lc_source` metadata. By default, your middleware's name.
        """
        metadata = {calls.SOURCE_KEY: source or self._name}
        return await self._guarded(model, messages, {"tags": [TAG_NOSTREAM], "metadata": metadata})

    def stop(self, text: str) -> ModelResponse[Any]:
        """Return this from `around_model` to end the run with `text` as its last message."""
        return ModelResponse([stop_message(self._name, text)])

    async def invoke[T](
        self, runnable: Runnable[Any, T], value: Any, config: RunnableConfig | None = None
    ) -> T:
        """Call any runnable. A chat model is sent what the agent's own would be."""
        is_chat = isinstance(runnable, BaseChatModel)
        return await (self._guarded if is_chat else self._call)(runnable, value, config)

    @abstractmethod
    async def sleep(self, seconds: float) -> None:
        """Wait."""

    @abstractmethod
    async def offload[T](self, work: Callable[[], T]) -> T:
        """Run blocking work without holding up an event loop."""

    @abstractmethod
    async def within[T](self, seconds: float, work: Callable[[], Awaitable[T]]) -> T:
        """Await `work()`, or raise `TimeoutError`. Sync work is abandoned, not stopped."""

    async def _call[T](
        self, runnable: Runnable[Any, T], value: Any, config: RunnableConfig | None = None
    ) -> T:
        if self.is_async:
            return await runnable.ainvoke(value, config)
        return runnable.invoke(value, config)

    async def _guarded[T](
        self, model: Runnable[Any, T], prompt: Any, config: RunnableConfig | None
    ) -> T:
        step = current_step()
        is_chat = isinstance(model, BaseChatModel)
        if is_chat:
            prompt = calls.as_prompt(prompt)

        def call(shown: Any) -> Awaitable[T]:
            return calls.with_usage(step, model, partial(self._call, value=shown, config=config))

        return await calls.guarded(step, model, prompt, call, self, is_chain=not is_chat)

    @property
    def _name(self) -> str:
        return getattr(self._owner, "name", "middleware")


class Blocking(IO):
    """The effects under `invoke`."""

    is_async = False

    async def sleep(self, seconds: float) -> None:
        """Wait."""
        time.sleep(seconds)

    async def offload[T](self, work: Callable[[], T]) -> T:
        """Do the work here."""
        return work()

    async def within[T](self, seconds: float, work: Callable[[], Awaitable[T]]) -> T:
        """Do the work on a thread that can be abandoned."""
        outcome = in_thread(lambda: run_sync(work()))
        try:
            outcome.exception(seconds)
        except TimeoutError:
            raise _timed_out(seconds) from None
        return outcome.result()


class Suspending(IO):
    """The effects under `ainvoke`."""

    is_async = True

    async def sleep(self, seconds: float) -> None:
        """Wait."""
        await asyncio.sleep(seconds)

    async def offload[T](self, work: Callable[[], T]) -> T:
        """Do the work on a thread."""
        return await asyncio.to_thread(work)

    async def within[T](self, seconds: float, work: Callable[[], Awaitable[T]]) -> T:
        """Cancel the work when its time is up."""
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await work()
        except TimeoutError:
            if deadline.expired():
                raise _timed_out(seconds) from None
            raise


BLOCKING = Blocking()
SUSPENDING = Suspending()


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
