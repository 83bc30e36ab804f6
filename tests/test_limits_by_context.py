"""One agent serves customers with different plans and languages."""

from dataclasses import dataclass

import pytest
from langgraph.types import Command

import langchain_middlewares as lm
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import decide, stopped_by

LOOKUP = tool_call("lookup", order=1)
FREE = {"plan": "free", "tenant": "a", "stop": "한도에 도달했습니다."}
PRO = {"plan": "pro", "tenant": "b", "stop": "Limit reached."}
DOLLAR_A_CALL = {"scripted": lm.Price(input=10_000, output=10_000)}


def costly(script):
    return ScriptedModel(script, count_tokens=lambda _: 50, repeat_last=True)


def by_plan(scale=1):
    return lambda context: scale * (2 if context["plan"] == "free" else 4)


def stop_text(context):
    return context["stop"]


def tool_limit(**options):
    return lm.ToolCallLimitMiddleware(exit_behavior="end", **options)


def budget(**options):
    return lm.BudgetMiddleware(prices=DOLLAR_A_CALL, **options)


LIMITS = [
    lambda **more: lm.ModelCallLimitMiddleware(run_limit=by_plan(), **more),
    lambda **more: lm.ModelCallLimitMiddleware(thread_limit=by_plan(), **more),
    lambda **more: tool_limit(run_limit=by_plan(), thread_limit=9, **more),
    lambda **more: tool_limit(thread_limit=by_plan(), **more),
    lambda **more: budget(run_tokens=by_plan(100), **more),
    lambda **more: budget(thread_tokens=by_plan(100), **more),
    lambda **more: budget(run_cost=by_plan(), **more),
    lambda **more: budget(thread_cost=by_plan(), **more),
    lambda **more: budget(quota=lm.Quota(key="tenant", tokens=by_plan(100)), **more),
    lambda **more: budget(quota=lm.Quota(key="tenant", cost=by_plan()), **more),
]


@pytest.mark.parametrize("make", LIMITS)
def test_each_customer_gets_their_own_limit_and_message(run, shop, make):
    agent = shop.agent(costly([LOOKUP]), make(message=stop_text))
    for context, calls in ((FREE, 2), (PRO, 4)):
        shop.ran.clear()
        result = run(agent, "go", context["tenant"], context=context)
        assert len(shop.ran) == calls
        assert result["messages"][-1].text == context["stop"]


def test_a_loop_is_stopped_in_the_customers_words(run, shop):
    agent = shop.agent(costly([LOOKUP]), lm.LoopDetectionMiddleware(message=stop_text))
    assert run(agent, "go", context=FREE)["messages"][-1].text == FREE["stop"]


def test_none_is_no_limit_and_a_context_may_be_a_dataclass(run, shop):
    @dataclass
    class Context:
        limit: int | None

    def limit(context):
        return context.limit

    stack = [lm.ModelCallLimitMiddleware(run_limit=limit), tool_limit(run_limit=limit)]
    agent = shop.agent(
        costly([LOOKUP, "done"]),
        *stack,
        lm.BudgetMiddleware(run_cost=limit),
        context_schema=Context,
    )
    assert not stopped_by(run(agent, "go", context={"limit": None}))
    assert stopped_by(run(agent, "go", context={"limit": 0}))


def test_a_quotas_count_outlasts_a_change_of_plan(run, shop):
    agent = shop.agent(costly([LOOKUP]), budget(quota=lm.Quota(key="tenant", tokens=by_plan(100))))
    for plan, calls in (("free", 2), ("pro", 4), ("free", 4)):
        run(agent, "go", context={**FREE, "plan": plan})
        assert len(shop.ran) == calls


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(
    "make",
    [
        *LIMITS[::2],
        lambda: budget(quota=lm.Quota(key="tenant", tokens=999)),
        lambda: budget(quota=lm.Quota(key=lambda context: context["tenant"], tokens=999)),
    ],
)
def test_a_resume_without_its_context_runs_nothing(run, shop, order, mode, make):
    gate = lm.HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode)
    agent = shop.agent(costly([tool_call("refund", amount=5), "done"]), *order([gate, make()]))
    [pause] = run(agent, "go", context=PRO)["__interrupt__"]
    answer = decide("approve").resume if mode == "batched" else {"type": "approve"}
    resume = Command(resume={pause.id: answer})
    with pytest.raises(ValueError, match="including one that resumes"):
        run(agent, resume)
    assert shop.ran == []
    assert run(agent, resume, context=PRO)["messages"][-1].text == "done"
    assert shop.ran == [("refund", 5)]


@pytest.mark.parametrize("value", ["2", -1, 1.5, True])
def test_a_function_that_gives_no_count_stops_the_run(run, shop, value):
    model = costly(["done"])
    stack = lm.ModelRetryMiddleware(), lm.ModelCallLimitMiddleware(run_limit=lambda _: value)
    with pytest.raises(ValueError, match="run_limit must be"):
        run(shop.agent(model, *stack), "go")
    assert model.calls == []
