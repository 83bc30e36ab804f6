"""The agent that the loop benchmarks run: a model that fetches one new 2 KB page a round."""

import asyncio
import gc
import random
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from itertools import count
from statistics import median
from typing import NamedTuple

from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool

import langchain_middlewares as ours
from benchmarks.storage import Storage
from langchain_middlewares.testing import ScriptedModel

PAGE_BYTES = 2048
SENTENCES = {
    "English": [
        "The parcel left the warehouse on day {n} and was held at the regional depot.",
        "Our records show {n} items in this order, of which two were sent separately.",
        "The customer asked whether a refund of ${n} could go back to the original card.",
        "Nobody was at home, so the driver left a note and will try again tomorrow.",
        "Ticket {n} was reopened after the replacement also arrived with a broken lid.",
    ],
    "Korean": [
        "택배는 {n}일째에 창고에서 출발했으며 지역 물류 센터에 보관되어 있습니다.",
        "이 주문에는 상품 {n}개가 있고, 그중 두 개는 따로 발송되었습니다.",
        "고객님께서 {n}원을 원래 결제한 카드로 환불받을 수 있는지 문의하셨습니다.",
        "부재중이어서 기사님이 안내문을 남겼고 내일 다시 방문할 예정입니다.",
        "교환한 상품도 뚜껑이 깨져 있어 문의 {n}번을 다시 열었습니다.",
    ],
}
_seeds = count()  # No two runs see the same text, so no cache carries over.


def page(rng, language):
    text = f"Contact: user{rng.randrange(10**6)}@example.com \n"
    while len(text.encode()) < PAGE_BYTES:
        text += rng.choice(SENTENCES[language]).format(n=rng.randrange(1000)) + " "
    return text


def reported_tokens(messages):
    """Usage that follows what was sent, as a provider's does, and costs little to work out."""
    return sum([len(message.content) // 5 + 10 for message in messages])


def side_model(reply="They are checking on late orders."):
    return ScriptedModel([reply], repeat_last=True, count_tokens=None)


def context_stack(package, case):
    """Idle triggers stand at twice the run's size."""
    tokens = 8000 if case.fires else (case.rounds + case.earlier) * 1000
    # Clearing alone would keep our request under a token trigger, and so spare us every summary.
    trigger = [("tokens", tokens), ("messages", 60)] if case.fires else ("tokens", tokens)
    return [
        package.SummarizationMiddleware(side_model(), trigger=trigger),
        package.ContextEditingMiddleware(edits=[package.ClearToolUsesEdit(trigger=tokens)]),
    ]


def main_stack(package, case):
    return [
        *(
            package.PIIMiddleware(kind, apply_to_tool_results=True, apply_to_output=case.redacts)
            for kind in ("email", "credit_card", "ip")
        ),
        *context_stack(package, case),
        package.HumanInTheLoopMiddleware({"refund": True}),
        package.ModelCallLimitMiddleware(run_limit=case.rounds + 1),
        package.ToolCallLimitMiddleware(run_limit=case.rounds + 1),
        package.TodoListMiddleware(),
        package.ModelFallbackMiddleware(side_model()),
        package.ModelRetryMiddleware(),
        package.ToolRetryMiddleware(),
    ]


class Cost(NamedTuple):
    milliseconds: float
    """CPU time of all this process's threads, for one round."""
    megabytes: float
    """What one run stored."""


@dataclass
class Case:
    name: str
    stack: Callable = main_stack
    rounds: int = 100
    mode: str = "invoke"  # Or ainvoke, stream, astream.
    at_once: int = 1
    storage: Callable[[], Storage] = Storage
    language: str = "English"
    earlier: int = 0  # Rounds already in the history.
    fires: bool = False
    redacts: bool = False
    repeats: int = 5

    def compare(self, has_namesake=True):
        """Return the median `Cost` when bare, with the built-ins and with ours, interleaved."""
        packages = (None, builtin, ours) if has_namesake else (None, ours)
        runs = [[self.run(package) for package in packages] for _ in range(self.repeats)]
        return [Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*runs, strict=True)]

    def run(self, package):
        storage = self.storage()
        is_async = self.mode.startswith("a")
        seconds = (
            asyncio.run(self._arun(package, storage)) if is_async else self._run(package, storage)
        )
        return Cost(
            seconds * 1000 / self.rounds / self.at_once, storage.drop() / 1e6 / self.at_once
        )

    def _run(self, package, storage):
        with ExitStack() as stack:
            agent = self.agent(package, checkpointer=storage.open(stack), **storage.options)
            started = _start()
            if self.mode == "stream":
                *_, (last, _) = agent.stream(*self.arguments(0), stream_mode="messages")
            else:
                last = agent.invoke(*self.arguments(0))["messages"][-1]
            return _stop(started, [last])

    async def _arun(self, package, storage):
        async def one(number):
            if self.mode == "astream":
                chunks = agent.astream(*self.arguments(number), stream_mode="messages")
                return [chunk async for chunk, _ in chunks][-1]
            return (await agent.ainvoke(*self.arguments(number)))["messages"][-1]

        async with AsyncExitStack() as stack:
            agent = self.agent(package, checkpointer=await storage.aopen(stack), **storage.options)
            started = _start()
            return _stop(started, await asyncio.gather(*map(one, range(self.at_once))))

    def arguments(self, number):
        config = {"configurable": {"thread_id": str(number)}, "recursion_limit": 100_000}
        return {"messages": [{"role": "user", "content": "Check every order."}]}, config

    def agent(self, package, **options):
        rng = random.Random(next(_seeds))
        pages = [page(rng, self.language) for _ in range(self.rounds * self.at_once)]

        def fetch(number: int) -> str:
            """Fetch a page."""
            return pages.pop()

        def refund(amount: int) -> str:
            """Refund an amount."""
            raise AssertionError("never called")

        def reply(call):
            last = next((m for m in reversed(call.messages) if m.type == "tool"), None)
            number = int(last.tool_call_id) + 1 if last else 1
            if number > self.rounds:
                return AIMessage("Done.", response_metadata={"finished": True})
            request = {"name": "fetch", "args": {"number": number}, "id": str(number)}
            words = SENTENCES[self.language][3] if "stream" in self.mode else ""
            return AIMessage(words, tool_calls=[request])

        model = ScriptedModel(reply, count_tokens=reported_tokens)
        tools = [StructuredTool.from_function(function) for function in (fetch, refund)]
        middleware = self.stack(package, self) if package else []
        return create_agent(model, tools, middleware=middleware, **options)


def _start():
    gc.collect()
    return time.process_time()


def _stop(started, last_messages):
    seconds = time.process_time() - started
    assert all(m.response_metadata.get("finished") for m in last_messages), "a run ended early"
    return seconds
