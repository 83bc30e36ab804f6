import shutil
import time
from dataclasses import dataclass
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command
from pydantic import BaseModel

from langchain_middlewares import (
    BudgetExceededError,
    BudgetMiddleware,
    HumanInTheLoopMiddleware,
    LLMToolEmulator,
    LLMToolSelectorMiddleware,
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    Price,
    Quota,
    QuotaUnavailableError,
    SummarizationMiddleware,
    ToolRetryMiddleware,
)
from langchain_middlewares._core.view.tokens import count_messages
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests import servers
from tests.support import assert_valid_history, decide, loop_nodes, node_hook, stopped_by

LOOKUP = tool_call("lookup", order=1)


def costly(script, **options):
    """A model whose every call reports 100 tokens."""
    return ScriptedModel(script, count_tokens=lambda _: 50, repeat_last=True, **options)


def tokens(result):
    return result["run_spend"]["tokens"], result["thread_spend"]["tokens"]


def test_run_and_thread_budgets(run, shop):
    agent = shop.agent(costly([LOOKUP]), BudgetMiddleware(run_tokens=250, thread_tokens=400))
    first, second, third = (run(agent, "go") for _ in range(3))
    assert [tokens(result) for result in (first, second, third)] == [
        (300, 300),
        (100, 400),
        (0, 400),
    ]
    assert first["messages"][-1].text == "Budget exceeded: run_tokens limit (250)"
    assert stopped_by(third) == "BudgetMiddleware"
    assert_valid_history(third["messages"])
    assert loop_nodes(agent) == []


def test_lasts_across_approvals(run, shop, order):
    stack = order([BudgetMiddleware(run_tokens=200), HumanInTheLoopMiddleware({"lookup": True})])
    agent = shop.agent(costly([LOOKUP]), *stack)
    run(agent, "go")
    run(agent, decide("approve"))
    assert stopped_by(run(agent, decide("approve")))


def test_error_answer_and_message(run, shop):
    model = costly(lambda call: LOOKUP if call.tools else "late")
    agent = shop.agent(
        model, BudgetMiddleware(run_tokens=100, exit_behavior="error"), ModelRetryMiddleware()
    )
    with pytest.raises(BudgetExceededError, match="run_tokens"):
        run(agent, "go")
    result = run(shop.agent(model, BudgetMiddleware(run_tokens=450, exit_behavior="answer")), "go")
    assert (result["messages"][-1].text, tokens(result)) == ("late", (400, 400))
    assert stopped_by(result)
    result = run(shop.agent(model, BudgetMiddleware(run_tokens=0, message="예산 초과")), "go")
    assert result["messages"][-1].text == "예산 초과"


def test_a_stop_cannot_loop(run):
    class Verdict(BaseModel):
        """The verdict."""

    budget = BudgetMiddleware(run_tokens=0)
    agent = create_agent(costly([]), middleware=[budget], response_format=ToolStrategy(Verdict))
    assert len(run(agent, "go")["messages"]) == 2
    again = node_hook("after_model", lambda _: {"jump_to": "model"})
    with pytest.raises(BudgetExceededError):
        run(create_agent(costly([]), middleware=[budget, again]), "go")


def test_every_models_usage_is_counted(run, shop, order):
    def select(call):
        return tool_call(call.tool_names[0], tools=["lookup"])

    primary = ScriptedModel([OSError()], repeat_last=True)
    spare = costly([LOOKUP] * 4 + ["done"])
    summarizer, selector, emulator = costly(["a summary"]), costly(select), costly(["late"])
    stack = [
        BudgetMiddleware(run_tokens=10_000),
        ModelFallbackMiddleware(spare),
        SummarizationMiddleware(summarizer, trigger=("messages", 6), keep=("messages", 2)),
        LLMToolSelectorMiddleware(model=selector, max_tools=1),
        LLMToolEmulator(model=emulator),
    ]
    result = run(shop.agent(primary, *order(stack)), "go")
    calls = [len(model.calls) for model in (spare, summarizer, selector, emulator)]
    assert all(calls)
    assert tokens(result)[0] == 100 * sum(calls)


def test_a_spent_budget_allows_no_side_call(run, shop, order):
    selector = costly([])
    stack = [BudgetMiddleware(run_tokens=0), LLMToolSelectorMiddleware(model=selector, max_tools=1)]
    assert stopped_by(run(shop.agent(costly([]), *order(stack)), "go"))
    assert selector.calls == []


def delegating(subagent, *, fails=False, **options):
    @tool(**options)
    def delegate() -> str:
        """Ask a subagent."""
        answer = subagent.invoke({"messages": ["help"]})["messages"][-1].text
        if fails:
            raise OSError
        return answer

    return {"tools": [delegate]}


def test_an_agent_in_a_tool_is_counted_across_its_own_approval(run, shop):
    inner = [HumanInTheLoopMiddleware({"lookup": True}), BudgetMiddleware(run_tokens=999)]
    subagent = shop.agent(costly([LOOKUP, "found"]), *inner, checkpointer=None)
    model = costly([tool_call("delegate"), "done"])
    agent = shop.agent(model, BudgetMiddleware(run_tokens=999), **delegating(subagent))
    run(agent, "go")
    assert tokens(run(agent, decide("approve"))) == (400, 400)


def test_failed_attempts_of_a_tool_are_counted(run, shop, order, waits):
    stack = order([BudgetMiddleware(run_tokens=999), ToolRetryMiddleware()])
    tools = delegating(create_agent(costly(["found"])), fails=True)
    agent = shop.agent(costly([tool_call("delegate"), "done"]), *stack, **tools)
    assert tokens(run(agent, "go")) == (500, 500)


def test_a_tool_that_ends_the_turn_is_counted_once(run, shop):
    tools = delegating(create_agent(costly(["found"])), return_direct=True)
    model = costly([tool_call("delegate"), "done"])
    agent = shop.agent(model, BudgetMiddleware(run_tokens=999), **tools)
    assert tokens(run(agent, "go")) == (200, 200)
    assert [tokens(run(agent, "and?")) for _ in range(2)] == [(100, 300), (100, 400)]


CACHED = AIMessage(
    "hi",
    usage_metadata={
        "input_tokens": 1000,
        "output_tokens": 100,
        "total_tokens": 1100,
        "input_token_details": {"cache_read": 600},
    },
)


@pytest.mark.parametrize(
    ("prices", "microdollars"),
    [
        (None, 400 * 2.5 + 600 * 1.25 + 100 * 10),
        ({"gpt-4o": Price(input=1, output=2)}, 1000 + 200),
        ({"gpt-4o": Price(input=1, output=2, cache_read=0)}, 400 + 200),
    ],
)
def test_costs_include_cached_tokens(run, shop, openai, prices, microdollars):
    budget = BudgetMiddleware(thread_cost=microdollars / 1e6 * 1.5, prices=prices)
    agent = shop.agent(openai.model([CACHED] * 2, "gpt-4o"), budget)
    assert run(agent, "one")["run_spend"]["cost"] == pytest.approx(microdollars / 1e6)
    run.stream(agent, "two")
    assert "thread_cost" in run(agent, "three")["messages"][-1].text


def test_a_model_with_no_price_is_never_free(run, order):
    unknown = costly(["hi"], model_name="home-made")
    primary = ScriptedModel([OSError()], model_name="gpt-4o")
    stack = order([BudgetMiddleware(run_cost=1), ModelFallbackMiddleware(unknown)])
    with pytest.raises(ValueError, match="no price for the model 'home-made'"):
        run(create_agent(primary, middleware=stack), "go")
    assert unknown.calls == []
    result = run(create_agent(unknown, middleware=[BudgetMiddleware(run_tokens=999)]), "go")
    assert result["run_spend"] == {"tokens": 100, "cost": 0, "unpriced_tokens": 100}


def test_missing_usage_is_counted(run):
    model = ScriptedModel(["안녕하세요, 반갑습니다."], count_tokens=None)
    result = run(create_agent(model, middleware=[BudgetMiddleware(run_tokens=999)]), "hello there")
    assert tokens(result)[0] == count_messages(result["messages"]) > 10


def test_cost_override(run):
    class Flat(BudgetMiddleware):
        def cost(self, model, provider, usage):
            return 0.25

    result = run(create_agent(costly(["hi"]), middleware=[Flat(run_cost=1)]), "go")
    assert result["run_spend"]["cost"] == 0.25


@dataclass
class Caller:
    tenant: str


def with_quota(quota):
    model = costly(["hi"], model_name="gpt-4o")
    stack = [ModelRetryMiddleware(), BudgetMiddleware(quota=quota)]
    return create_agent(model, middleware=stack), model


@pytest.mark.parametrize("store", ["memory", "redis"])
@pytest.mark.parametrize("size", [{"tokens": 150}, {"cost": 0.001}])
def test_a_quota_spans_a_tenants_threads(run, request, store, size):
    storage = request.getfixturevalue("redis_url") if store == "redis" else "memory://"
    agent, _ = with_quota(Quota(key="tenant", storage=storage, name=uuid4().hex, **size))
    contexts = [Caller("가"), {"tenant": "가"}, Caller("가"), Caller("나")]
    stops = [bool(stopped_by(run(agent, "go", context=context))) for context in contexts]
    assert stops == [False, False, True, False]


def test_a_quota_returns_with_the_next_window(run, monkeypatch):
    agent, _ = with_quota(Quota(key=lambda _: "all", tokens=100, per="minute"))
    run(agent, "go")
    assert stopped_by(run(agent, "go"))
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert not stopped_by(run(agent, "go"))


def test_a_quota_without_its_key_fails_closed(run):
    agent, model = with_quota(Quota(key="tenant", tokens=100))
    with pytest.raises(ValueError, match="no key in the runtime context"):
        run(agent, "go")
    assert model.calls == []


def test_a_quota_without_its_store_fails_closed(run, need):
    need(shutil.which("redis-server"), "redis-server")
    with servers.redis_server() as url:
        agent, model = with_quota(Quota(key="tenant", tokens=999, storage=url))
        run(agent, "go", context=Caller("a"))
    with pytest.raises(QuotaUnavailableError):
        run(agent, "go", context=Caller("a"))
    assert len(model.calls) == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda: BudgetMiddleware(),
        lambda: BudgetMiddleware(run_cost="1"),
        lambda: BudgetMiddleware(run_cost=float("nan")),
        lambda: BudgetMiddleware(run_cost=1, prices={"m": (1, 2)}),
        lambda: BudgetMiddleware(quota="100/day"),
        lambda: Quota(key="tenant"),
        lambda: Quota(key="tenant", tokens=1, per="fortnight"),
        lambda: Price(input=-1, output=1),
    ],
)
def test_wrong_options_fail_in_the_constructor(build):
    with pytest.raises((TypeError, ValueError)):
        build()


def test_a_run_that_a_limit_ends_reports_its_last_tools(run, shop, order):
    stack = [BudgetMiddleware(run_tokens=999), ModelCallLimitMiddleware(run_limit=1)]
    tools = delegating(create_agent(costly(["found"])))
    agent = shop.agent(costly([tool_call("delegate")]), *order(stack), **tools)
    assert [tokens(run(agent, "go")) for _ in range(2)] == [(200, 200), (200, 400)]


def test_paid_attempts_count_when_the_retry_gives_up(run, shop, order, waits):
    class Count(BaseModel):
        count: int

    stack = [ModelRetryMiddleware(on_failure="continue"), BudgetMiddleware(thread_tokens=999)]
    agent = shop.agent(costly(["no JSON"]), *order(stack), response_format=ProviderStrategy(Count))
    assert [tokens(run(agent, "go")) for _ in range(2)] == [(300, 300), (300, 600)]


@pytest.mark.parametrize("shared", [True, False])
def test_a_nested_call_is_charged_once_to_each_quota(run, shop, shared):
    outer = Quota(key="tenant", tokens=1000)
    inner = outer if shared else Quota(key="tenant", tokens=1000)
    tools = delegating(create_agent(costly(["found"]), middleware=[BudgetMiddleware(quota=inner)]))
    model = costly([tool_call("delegate"), "done"])
    context = {"tenant": "한빛"}
    run(shop.agent(model, BudgetMiddleware(quota=outer), **tools), "go", context=context)
    assert outer.left(context) == {"tokens": 700}
    assert inner.left(context) == {"tokens": 700 if shared else 900}


@pytest.mark.parametrize("calls", [1, 2])
def test_a_subagents_totals_do_not_replace_its_callers(run, shop, calls):
    subagent = create_agent(costly(["found"]), middleware=[BudgetMiddleware(run_tokens=999)])

    @tool
    def task(runtime: ToolRuntime) -> Command:
        """Pass on a subagent's state, as deepagents does."""
        answer = ToolMessage("found", tool_call_id=runtime.tool_call_id)
        return Command(update={**subagent.invoke({"messages": "help"}), "messages": [answer]})

    model = costly(["hi", "hi", [tool_call("task")] * calls, "done"])
    agent = shop.agent(model, BudgetMiddleware(thread_tokens=999), tools=[task])
    *_, last = (run(agent, "go") for _ in range(3))
    assert tokens(last) == (200 + 100 * calls, 400 + 100 * calls)
