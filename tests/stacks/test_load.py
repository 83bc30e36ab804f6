"""Many threads on one agent. `python -m benchmarks load` measures loop lag and memory."""

import asyncio
import gc
import re
import weakref
from concurrent.futures import ThreadPoolExecutor

from blockbuster import blockbuster_ctx
from langchain.agents import create_agent
from langchain_core.messages import BaseMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import langchain_middlewares as lm
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import arguments, decide


@tool
async def refund(to: str) -> str:
    """Refund a customer."""
    return f"refunded {to}"


refund.func = lambda to: f"refunded {to}"


def reply(call):
    if call.messages[-1].type == "tool":
        return call.messages[-1].text
    return tool_call("refund", to=re.findall(r"Refund (\S+)", call.text)[-1])


def busy_agent(**options):
    model = ScriptedModel(reply, count_tokens=lambda _: 50)
    stack = [
        *lm.production_stack(model, approve=["refund"] if options else [], run_limit=3),
        lm.ContextEditingMiddleware(),
        lm.TodoListMiddleware(),
        lm.ToolCallLimitMiddleware(thread_limit=1),
        lm.ToolRetryMiddleware(),
        lm.BudgetMiddleware(thread_tokens=300),
        lm.LoopDetectionMiddleware(),
    ]
    return create_agent(model, [refund], middleware=stack, **options), model


def assert_its_own(number, result):
    assert result["messages"][-1].text == f"refunded user{number}@example.com"
    assert (len(result["messages"]), result["thread_spend"]["tokens"]) == (4, 200)


def test_500_threads_at_once_share_nothing_and_make_no_blocking_call():
    agent, _ = busy_agent(checkpointer=InMemorySaver())

    async def serve(number):
        await agent.ainvoke(*arguments(f"Refund user{number}@example.com", str(number)))
        assert_its_own(number, await agent.ainvoke(*arguments(decide("approve"), str(number))))

    async def serve_all():
        await serve(-1)  # Python reads files when it first imports a module.
        with blockbuster_ctx("langchain_middlewares") as detector:
            for name in ("threading.Lock.acquire", "threading.Lock.acquire_lock"):
                detector.functions[name].deactivate()  # Held for a few dict operations.
            await asyncio.gather(*map(serve, range(500)))

    asyncio.run(serve_all())


def test_sync_threads_at_once_share_nothing():
    agent, _ = busy_agent(checkpointer=InMemorySaver())

    def serve(number):
        agent.invoke(*arguments(f"Refund user{number}@example.com", str(number)))
        assert_its_own(number, agent.invoke(*arguments(decide("approve"), str(number))))

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(serve, range(100)))


def test_finished_turns_leave_no_message_behind(run):
    agent, model = busy_agent()

    def alive_after(numbers):
        for number in numbers:
            assert_its_own(number, run(agent, f"Refund user{number}@example.com", str(number)))
        model.calls.clear()
        gc.collect()
        return sum(issubclass(type(item), BaseMessage) for item in gc.get_objects())

    assert alive_after(range(10)) + 10 > alive_after(range(10, 60))


def test_what_is_remembered_of_a_long_run_goes_with_it(run, shop, order):
    model = ScriptedModel([*(tool_call("lookup", order=n) for n in range(12)), "done"])
    stack = [
        lm.PIIMiddleware("email"),
        lm.ContextEditingMiddleware(edits=[lm.ClearToolUsesEdit(trigger=1, keep=1)]),
        lm.ModelRetryMiddleware(),
    ]
    run(shop.agent(model, *order(stack), checkpointer=None), "I am kim@example.com")
    assert "[cleared]" in model.calls[-1].text
    sent = [weakref.ref(message) for call in model.calls for message in call.messages]
    model.calls.clear()
    gc.collect()
    assert not any(message() for message in sent)
