"""The situations that a middleware is put through. Each is played once and shared by the checks."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from functools import cache
from math import inf
from typing import Any
from unittest import SkipTest

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from langgraph.types import interrupt

from langchain_middlewares._core.hooks.bridge import start_loop
from langchain_middlewares.base import IO
from langchain_middlewares.testing.declarations import Declarations
from langchain_middlewares.testing.privacy_probe import PRIVATE_TOPIC, PrivacyProbe
from langchain_middlewares.testing.recording import AnyMiddleware, require_middleware
from langchain_middlewares.testing.scripted_model import tool_call
from langchain_middlewares.testing.stub_agent import PROBE_QUESTION, Run, Script

type Factory = Callable[[], AnyMiddleware] | AnyMiddleware
type Scenario = Callable[["Bench", str], Coroutine[Any, Any, Run]]

MODES = ("invoke", "ainvoke")
TOPIC, OTHER_TOPIC = "walnuts", "quinces"
PARALLEL_QUERIES = ("apples", "pears", "plums")

# A middleware may let only one call through at a time, so no call waits long for another.
_OVERLAP_SECONDS = 0.2
_PATIENCE_SECONDS = 5
_DEADLINE_SECONDS = 60


class FactoryError(TypeError):
    """The factory does not make a middleware, so nothing can be checked."""


class StuckError(Exception):
    """A scenario never finished."""


@cache
def _loop(_process_id: int) -> asyncio.AbstractEventLoop:
    return start_loop()


class Bench:
    """Plays scenarios on fresh instances of one middleware."""

    def __init__(self, factory: Factory, declared: Declarations) -> None:
        self._factory, self.declared = factory, declared
        self._played: dict[tuple[Scenario, str], Run] = {}
        self._stuck = False
        self.middleware = self.make()

    def make(self) -> AnyMiddleware:
        """Return a fresh instance. A decorated function has only the one."""
        if isinstance(self._factory, AgentMiddleware):
            return self._factory
        try:
            return require_middleware(self._factory(), "Its result")
        except Exception as error:
            raise FactoryError(
                f"{getattr(self._factory, '__name__', self._factory)!r} did not make a middleware "
                f"({type(error).__name__}: {error}). Give a class or a function that needs no "
                "arguments and returns one."
            ) from error

    def play(self, scenario: Scenario, mode: str) -> Run:
        """Play a scenario anew, apart from any run or event loop that the caller is in."""
        if self._stuck:
            raise SkipTest("An earlier run never finished.")
        start = asyncio.run_coroutine_threadsafe
        playing = Context().run(start, scenario(self, mode), _loop(os.getpid()))
        try:
            return playing.result(_DEADLINE_SECONDS)
        except TimeoutError:
            self._stuck = True
            _loop.cache_clear()  # The middleware may be blocking it.
            raise StuckError(
                f"The {scenario.__name__} run did not finish within {_DEADLINE_SECONDS} seconds "
                f"under {mode}. Release each lock with `with` or `finally`, and hold no "
                "threading.Lock across an `await`."
            ) from None
        finally:
            playing.cancel()

    def run(self, scenario: Scenario, mode: str) -> Run:
        """Return the shared run of a scenario."""
        if (scenario, mode) not in self._played:
            self._played[scenario, mode] = self.play(scenario, mode)
        return self._played[scenario, mode]

    def start(self, script: Script, mode: str, **options: Any) -> Run:
        """Prepare a run on a fresh instance."""
        return Run(self.make(), self.declared, script, mode, **options)

    def script(self, topic: str = TOPIC, **options: Any) -> Script:
        """Return the usual conversation: two stub tools, and then the author's own calls."""
        calls = [tool_call(name, query=topic) for name in ("lookup", "probe_tool")]
        return Script([[call] for call in (*calls, *self.declared.tool_calls)], topic, **options)


async def plain(bench: Bench, mode: str) -> Run:
    """A plain run."""
    return await bench.start(bench.script(probe_nodes=True), mode).play()


async def personal_data(bench: Bench, mode: str) -> Run:
    """A conversation that holds personal data, under pseudonyms."""
    script = bench.script(PRIVATE_TOPIC)
    return await bench.start(script, mode, privacy=PrivacyProbe()).play()


async def block_content(bench: Bench, mode: str) -> Run:
    """Messages whose content is a list of blocks."""
    script = Script([[tool_call("fetch_page", query=TOPIC)]], TOPIC, blocks=True)
    return await bench.start(script, mode).play()


async def command_result(bench: Bench, mode: str) -> Run:
    """A tool that returns a Command."""
    return await bench.start(Script([[tool_call("save_note", query=TOPIC)]], TOPIC), mode).play()


async def parallel_calls(bench: Bench, mode: str) -> Run:
    """Parallel tool calls."""
    together = threading.Barrier(len(PARALLEL_QUERIES), timeout=_OVERLAP_SECONDS)

    async def overlap(run: Run, request: Any, io: IO) -> None:
        if run.step == 1 and not isinstance(request, ModelRequest):
            with suppress(threading.BrokenBarrierError):
                await io.offload(together.wait)

    lookups = [tool_call("lookup", query=query) for query in PARALLEL_QUERIES]
    script = Script([lookups, *([call, call] for call in bench.declared.tool_calls)], TOPIC)
    return await bench.start(script, mode, before_call=overlap).play()


async def long_history(bench: Bench, mode: str) -> Run:
    """A long conversation."""
    history: list[BaseMessage] = []
    for turn in range(8):
        history.append(HumanMessage(f"Question {turn}: 호두에 대해 알려 주세요."))
        for part in "ab":
            calls = [
                ToolCall(name="lookup", args={"query": key}, id=f"call_{key}")
                for key in (f"{turn}{part}x", f"{turn}{part}y")
            ]
            history.append(AIMessage("", tool_calls=calls))
            for call in calls:
                text = f"Found: {call['args']['query']}. " + "Some more detail. " * 10
                history.append(ToolMessage(text, tool_call_id=call["id"], name="lookup"))
        history.append(AIMessage(f"Answer {turn}."))
    # With these rounds, keeping the last N messages starts on a tool result once, for any N.
    rounds = [[tool_call("lookup", query=query)] for query in PARALLEL_QUERIES[:2]]
    return await bench.start(Script(rounds, TOPIC, history), mode).play()


async def _ask(run: Run, request: Any, io: IO) -> None:
    if run.step == 1:  # The first tool call, and the model call after it.
        interrupt(PROBE_QUESTION)


async def interrupted(bench: Bench, mode: str) -> Run:
    """An interrupt and a resume."""
    return await bench.start(bench.script(), mode, before_call=_ask).play()


async def resumed_elsewhere(bench: Bench, mode: str) -> Run:
    """A resume on a fresh instance."""
    return await bench.start(bench.script(), mode, before_call=_ask, successor=bench.make).play()


class _PausedCall:
    """Holds a run inside its first model call, or its first tool call."""

    def __init__(self, *, in_model: bool) -> None:
        self.in_model = in_model
        self.reached, self.released = threading.Event(), threading.Event()

    async def __call__(self, run: Run, request: Any, io: IO) -> None:
        if isinstance(request, ModelRequest) == self.in_model and not self.reached.is_set():
            self.reached.set()
            await io.offload(lambda: self.released.wait(_PATIENCE_SECONDS))

    async def begin(self, run: Run) -> asyncio.Task[Run]:
        run.before_call = self
        playing = asyncio.create_task(run.play())
        while not (self.reached.is_set() or playing.done()):
            await asyncio.sleep(0.001)
        return playing


async def alone(bench: Bench, mode: str) -> Run:
    """A thread with an instance to itself."""
    return await bench.start(bench.script(), mode).play()


async def shared_instance(bench: Bench, mode: str) -> Run:
    """Other threads on the same instance."""
    run, hold = bench.start(bench.script(), mode), _PausedCall(in_model=True)
    earlier, meanwhile = (
        Run(run.middleware, bench.declared, bench.script(OTHER_TOPIC), mode) for _ in range(2)
    )
    await earlier.play()
    playing = await hold.begin(run)
    other = asyncio.create_task(meanwhile.play())
    while not other.done() and not meanwhile.step:
        seen = len(meanwhile.spans)
        await asyncio.wait([other], timeout=_OVERLAP_SECONDS)
        if seen and seen == len(meanwhile.spans):
            break  # It is queued behind the held call.
    hold.released.set()
    await other
    return await playing


async def _cancelled(bench: Bench, mode: str, hold: _PausedCall) -> Run:
    run = bench.start(bench.script(), mode)
    playing = await hold.begin(run)
    playing.cancel()
    await asyncio.wait([playing], timeout=_PATIENCE_SECONDS)
    hold.released.set()
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while any(span.ended == inf for span in run.own_spans):
                await asyncio.sleep(0.001)
    return run


async def cancelled_in_model(bench: Bench, mode: str) -> Run:
    """A cancellation during a model call."""
    return await _cancelled(bench, mode, _PausedCall(in_model=True))


async def cancelled_in_tool(bench: Bench, mode: str) -> Run:
    """A cancellation during a tool call."""
    return await _cancelled(bench, mode, _PausedCall(in_model=False))
