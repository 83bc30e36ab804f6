"""Budgets and limits hold beside other people's hooks, round sub-agents and in stopped runs."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, suppress

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel

import langchain_middlewares as lm
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.decisions import ScriptedDecisions
from tests.support import (
    arguments,
    assert_valid_history,
    decide,
    node_hook,
    on_thread,
    stopped_by,
    tool_results,
)

LOOKUP = tool_call("lookup", order=1)
ACME = {"tenant": "acme"}


def costly(script, **options):
    """Each call costs 100 tokens."""
    return ScriptedModel(script, count_tokens=lambda _: 50, repeat_last=True, **options)


def spent(quota):
    return quota.tokens - quota.left(ACME)["tokens"]


def calling(hook, model):
    """Someone else's hook that asks a model each time that it runs."""
    if hook.startswith("wrap"):

        class Foreign(builtin.AgentMiddleware):
            pass

        def sync(self, request, handler):
            model.invoke("hm")
            return handler(request)

        async def async_(self, request, handler):
            await model.ainvoke("hm")
            return await handler(request)

        setattr(Foreign, hook, sync)
        setattr(Foreign, f"a{hook}", async_)
        return Foreign()
    return node_hook(hook, lambda state: model.invoke("hm") and None)


HOOKS = ["before_agent", "before_model", "wrap_model_call", "after_model", "wrap_tool_call"]


@pytest.mark.parametrize("hook", [*HOOKS, "after_agent"])
def test_any_hooks_model_call_is_charged(run, shop, order, hook):
    side, quota = costly(["ok"]), lm.Quota(key="tenant", tokens=10_000)
    stack = order([calling(hook, side), lm.BudgetMiddleware(quota=quota)])
    result = run(shop.agent(costly([LOOKUP, "done"]), *stack), "go", context=ACME)
    expected = 200 + 100 * len(side.calls)
    assert side.calls
    assert result["run_spend"]["tokens"] == result["thread_spend"]["tokens"] == expected
    assert spent(quota) == expected


@pytest.mark.parametrize("hook", HOOKS[:4])
def test_a_spent_quota_stops_any_hooks_model_call(run, shop, order, hook):
    side, quota = costly(["ok"]), lm.Quota(key="tenant", tokens=100)
    quota.charge(ACME, lm.Spend(tokens=100, cost=0, unpriced_tokens=0))
    model = costly(["done"])
    agent = shop.agent(model, *order([calling(hook, side), lm.BudgetMiddleware(quota=quota)]))
    with suppress(lm.BudgetExceededError):
        assert stopped_by(run(agent, "go", context=ACME))
    assert side.calls == model.calls == []


def test_a_hook_that_calls_a_model_may_return_the_whole_state(run, shop, order):
    side = costly(["ok"])
    echo = node_hook("before_model", lambda state: side.invoke("hm") and dict(state))
    agent = shop.agent(costly(["done"]), *order([echo, lm.BudgetMiddleware(run_tokens=999)]))
    run(agent, "one")
    assert run(agent, "two")["thread_spend"]["tokens"] == 400


def test_text_models_and_decision_models_are_charged(run, shop):
    judge = ScriptedDecisions(model="judge")
    auto = lm.AutoModeMiddleware(tools=["lookup"], classifier=judge)
    writer = node_hook("before_agent", lambda _: FakeListLLM(responses=["b"]).invoke("a") and None)
    agent = shop.agent(costly([LOOKUP, "done"]), writer, auto, lm.BudgetMiddleware(run_tokens=999))
    text_call = lm.count_tokens([HumanMessage("a"), AIMessage("b")])
    assert run(agent, "go")["run_spend"]["tokens"] == 200 + 7 + text_call


def delegating(subagent, how="plainly"):
    def ask(config=None):
        return subagent.invoke({"messages": "help"}, config)["messages"][-1].text

    @tool
    def delegate(runtime: ToolRuntime) -> str:
        """Ask a sub-agent."""
        if how == "on a thread":
            with ThreadPoolExecutor() as pool:
                return pool.submit(ask, runtime.config).result()
        if how == "in a task":
            return task(ask)().result()
        return ask({"callbacks": []} if how == "without callbacks" else None)

    return delegate


@pytest.mark.parametrize("how", ["plainly", "on a thread", "without callbacks"])
@pytest.mark.parametrize("inner", [list, lambda: [lm.ModelRetryMiddleware()], "own budget"])
def test_a_sub_agent_stops_at_its_parents_limit(run, shop, how, inner):
    runaway = costly([LOOKUP])
    stack = [lm.BudgetMiddleware(run_tokens=9999)] if inner == "own budget" else inner()
    subagent = shop.agent(runaway, *stack, checkpointer=None)
    parent = shop.agent(
        costly([tool_call("delegate"), "done"]),
        lm.ToolRetryMiddleware(),
        lm.BudgetMiddleware(run_tokens=450),
        tools=[delegating(subagent, how)],
    )
    result = run(parent, "go")
    assert len(runaway.calls) == 4
    assert result["run_spend"]["tokens"] == 500
    assert stopped_by(result) == "BudgetMiddleware"
    assert "run_tokens" in tool_results(result)[0].text
    assert tool_results(result)[0].response_metadata["spend"]["tokens"] == 400
    assert_valid_history(result["messages"])


def test_a_task_inside_a_tool_is_charged_once(shop):
    subagent = shop.agent(costly(["found"]), checkpointer=None)
    model, budget = costly([tool_call("delegate"), "done"]), lm.BudgetMiddleware(run_tokens=999)
    parent = shop.agent(model, budget, tools=[delegating(subagent, "in a task")])
    assert parent.invoke(*arguments("go", "1"))["run_spend"]["tokens"] == 300


def test_parallel_and_nested_sub_agents_share_the_limit(run, shop):
    runaway = costly([LOOKUP])
    deepest = delegating(shop.agent(runaway, checkpointer=None), "without callbacks")
    middle = create_agent(
        costly([tool_call("delegate")]),
        [deepest],
        middleware=[lm.BudgetMiddleware(run_tokens=9999)],
    )
    parent = create_agent(
        costly([[tool_call("delegate")] * 3]),
        [delegating(middle)],
        middleware=[lm.BudgetMiddleware(run_tokens=2000)],
    )
    assert 2000 <= run(parent, "go")["run_spend"]["tokens"] <= 2200


def test_call_limits_count_their_own_agent_only(run, shop):
    subagent = shop.agent(costly([LOOKUP, LOOKUP, LOOKUP, "found"]), checkpointer=None)
    limits = lm.ModelCallLimitMiddleware(run_limit=2), lm.ToolCallLimitMiddleware(run_limit=1)
    parent = shop.agent(
        costly([tool_call("delegate"), "done"]),
        *limits,
        lm.LoopDetectionMiddleware(repeats=2),
        tools=[delegating(subagent)],
    )
    assert [message.text for message in run(parent, "go")["messages"][-2:]] == ["found", "done"]


def test_a_sub_agents_spend_before_its_pause_reaches_another_worker(run, shop):
    saver, inner, outer = (
        InMemorySaver(),
        costly([LOOKUP, "ok"]),
        costly([tool_call("delegate"), ""]),
    )

    def worker():
        gate = lm.HumanInTheLoopMiddleware({"lookup": True})
        tools = [delegating(shop.agent(inner, gate, checkpointer=None))]
        budget = lm.BudgetMiddleware(run_tokens=999)
        return shop.agent(outer, budget, tools=tools, checkpointer=saver)

    run(worker(), "go")
    assert run(worker(), decide("approve"))["run_spend"]["tokens"] == 400


class RaisesOnce(lm.AgentMiddleware):
    times = 1

    async def around_model(self, request, handler, io):
        response = await handler(request)
        self.times -= 1
        if self.times >= 0:
            raise OSError
        return response


@pytest.mark.parametrize("durability", ["async", "sync", "exit"])
@pytest.mark.parametrize(("then", "in_run"), [("again", 100), (None, 300)])
def test_a_step_that_raises_is_charged_once(run, shop, order, then, in_run, durability):
    quota, faulty = lm.Quota(key="tenant", tokens=10_000), RaisesOnce()
    faulty.times = 2
    agent = shop.agent(costly(["hi"]), *order([faulty, lm.BudgetMiddleware(quota=quota)]))
    for value in ("go", None):
        with pytest.raises(OSError):
            run(agent, value, context=ACME, durability=durability)
    result = run(agent, then, context=ACME, durability=durability)
    assert result["run_spend"]["tokens"] == in_run
    assert result["thread_spend"]["tokens"] == spent(quota) == 300


def test_a_sibling_that_fails_loses_no_charge_and_doubles_none(run, shop):
    failures, done = [OSError()], threading.Event()

    @tool
    def ask() -> str:
        """Ask a model."""
        answer = costly(["ok"]).invoke("hm").text
        done.set()
        return answer

    @tool
    def fail() -> str:
        """Fail once."""
        done.wait(5)
        if failures:
            raise failures.pop()
        return "ok"

    model = costly([[tool_call("ask"), tool_call("fail")], "done"])
    quota = lm.Quota(key="tenant", tokens=10_000)
    agent = shop.agent(model, lm.BudgetMiddleware(quota=quota), tools=[ask, fail])
    with pytest.raises(OSError):
        run(agent, "go", context=ACME)
    assert run(agent, None, context=ACME)["thread_spend"]["tokens"] == spent(quota) >= 300


class Slow(ScriptedModel):
    async def _astream(self, *args, **options):
        async for chunk in super()._astream(*args, **options):
            yield chunk
            if len(self.calls) == 1:
                await asyncio.sleep(60)


@pytest.mark.parametrize("mode", ["messages", "updates"])
def test_a_stream_that_the_user_stops_is_charged(tmp_path, mode):
    quota = lm.Quota(key="tenant", tokens=10_000)
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        stack = [lm.BudgetMiddleware(quota=quota)]
        agent = create_agent(costly(["one two three"]), middleware=stack, checkpointer=saver)
        with closing(agent.stream(*arguments("go", "1"), stream_mode=mode, context=ACME)) as stream:
            next(stream)
        result = agent.invoke(*arguments("again", "1"), context=ACME)
    assert result["run_spend"]["tokens"] == 100
    assert result["thread_spend"]["tokens"] == spent(quota) == 200


class SlowToWrite(AsyncSqliteSaver):
    async def aput_writes(self, *args, **kwargs):
        await asyncio.sleep(0.02)
        await super().aput_writes(*args, **kwargs)


@pytest.mark.parametrize("how", ["closed", "cancelled"])
def test_a_cancelled_call_is_estimated(tmp_path, how):
    quota, path = lm.Quota(key="tenant", tokens=10_000), str(tmp_path / "db")
    model = Slow(["one two three"], count_tokens=lambda _: 50, repeat_last=True)

    async def with_agent(work):
        async with SlowToWrite.from_conn_string(path) as saver:
            stack = [lm.BudgetMiddleware(quota=quota)]
            return await work(create_agent(model, middleware=stack, checkpointer=saver))

    async def read(agent):
        tokens = agent.astream(*arguments("go", "1"), stream_mode="messages", context=ACME)
        async with aclosing(tokens):
            async for _ in tokens:
                if how == "closed":
                    break
                asyncio.current_task().cancel()

    async def stop(agent):
        await asyncio.wait([asyncio.create_task(read(agent))])

    asyncio.run(with_agent(stop))
    estimate = lm.count_tokens(HumanMessage("go")) + lm.count_tokens("one")
    assert spent(quota) == estimate
    result = asyncio.run(with_agent(lambda a: a.ainvoke(*arguments("again", "1"), context=ACME)))
    assert result["thread_spend"]["tokens"] == estimate + 100


def test_a_reply_outlives_a_store_that_fails_and_its_charge_comes_later(run, shop, monkeypatch):
    quota = lm.Quota(key="tenant", tokens=10_000)
    agent = shop.agent(costly(["hi"]), lm.BudgetMiddleware(quota=quota))
    with monkeypatch.context() as outage:
        outage.setattr(quota._limiter.storage, "incr", lambda *args, **options: 1 / 0)
        assert run(agent, "go", context=ACME)["messages"][-1].text == "hi"
        with pytest.raises(lm.QuotaUnavailableError):
            run(agent, "again", context=ACME)
    assert spent(quota) == 100


class Strips(lm.AgentMiddleware):
    async def around_model(self, request, handler, io):
        return await handler(request.override(state={"messages": request.state["messages"]}))

    async def around_tool(self, request, handler, io):
        return await handler(request.override(state={"messages": request.state["messages"]}))


@pytest.mark.parametrize(
    "limit",
    [
        lambda: lm.ModelCallLimitMiddleware(thread_limit=2),
        lambda: lm.ToolCallLimitMiddleware(thread_limit=2, exit_behavior="end"),
        lambda: lm.BudgetMiddleware(thread_tokens=200),
    ],
)
def test_a_hook_that_strips_the_state_lifts_no_limit(run, shop, limit):
    agent = shop.agent(costly([LOOKUP]), Strips(), limit())
    assert stopped_by(run(agent, "one"))
    assert stopped_by(run(agent, "two"))
    assert len(shop.ran) == 2


def test_a_hook_that_strips_the_state_repeats_no_approved_call(run, shop, waits):
    ran = []

    @tool
    def pay() -> str:
        """Pay."""
        ran.append(1)
        raise ConnectionError

    stack = lm.ToolRetryMiddleware(), Strips(), lm.HumanInTheLoopMiddleware({"pay": True})
    agent = shop.agent(costly([tool_call("pay"), "done"]), *stack, tools=[pay])
    run(agent, "go")
    assert "__interrupt__" not in run(agent, decide("approve"))
    assert ran == [1]


@pytest.mark.parametrize(
    "limit",
    [
        lambda: lm.ModelCallLimitMiddleware(run_limit=2),
        lambda: lm.ToolCallLimitMiddleware(run_limit=1, exit_behavior="end"),
        lambda: lm.BudgetMiddleware(run_tokens=200),
        lambda: lm.LoopDetectionMiddleware(repeats=2),
    ],
)
def test_counts_restart_when_a_hook_jumps_past_before_agent(run, shop, limit):
    skip = node_hook("before_agent", lambda _: {"jump_to": "model"})
    agent = shop.agent(costly([LOOKUP, "done"] * 6), skip, limit())
    for _ in range(6):
        assert run(agent, "go")["messages"][-1].text == "done"


def test_a_call_that_a_first_hook_injects_is_counted(run, shop):
    calls = [{**LOOKUP, "id": "a"}, {**LOOKUP, "id": "b"}]
    update = {"jump_to": "tools", "messages": [AIMessage("", tool_calls=calls)]}
    inject = node_hook("before_agent", lambda _: update)
    run(shop.agent(costly([LOOKUP, "done"]), inject, lm.ToolCallLimitMiddleware(run_limit=2)), "go")
    assert len(shop.ran) == 2


def test_a_turn_restarts_in_a_parent_graph_that_keeps_the_agents_state(run, shop):
    limit = lm.ModelCallLimitMiddleware(run_limit=2, thread_limit=4)
    agent = shop.agent(costly([LOOKUP, "done"] * 3), limit, checkpointer=True)
    graph = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    parent = graph.compile(checkpointer=InMemorySaver())
    endings = [stopped_by(run(parent, "go")) for _ in range(3)]
    assert endings == [None, None, "ModelCallLimitMiddleware"]


def test_a_handed_over_history_does_not_count(run, shop):
    history = [HumanMessage("hi"), AIMessage("one"), AIMessage("two")]
    agent = shop.agent(costly(["done"]), lm.ModelCallLimitMiddleware(run_limit=1))
    assert run(agent, {"messages": history})["messages"][-1].text == "done"


def test_a_spent_limit_allows_no_side_call(run, shop, order):
    selector = costly([])
    stack = lm.ModelCallLimitMiddleware(run_limit=0), lm.LLMToolSelectorMiddleware(model=selector)
    assert stopped_by(run(shop.agent(costly([]), *order(stack)), "go"))
    assert selector.calls == []


@pytest.mark.parametrize(
    "make",
    [
        lm.PIIMiddleware,
        lm.ToolRetryMiddleware,
        lm.TodoListMiddleware,
        lambda: lm.LLMToolEmulator(tools=[]),
        lambda: lm.LLMToolSelectorMiddleware(max_tools=9),
        lambda: lm.FilesystemFileSearchMiddleware(root_path="."),
    ],
)
def test_any_one_of_ours_repairs_the_view(run, shop, make):
    model = costly(["done"])
    unanswered = AIMessage("", tool_calls=[{**LOOKUP, "id": "a"}])
    result = run(shop.agent(model, make()), {"messages": ["hi", unanswered, "well?"]})
    assert_valid_history(model.calls[0].messages)
    assert not tool_results(result)


def test_an_agent_beside_a_guarded_one_is_untouched(shop):
    inside, release = threading.Event(), threading.Event()
    held = costly([lambda call: inside.set() or (release.wait(5) and "done")])
    guarded = shop.agent(held, lm.BudgetMiddleware(run_tokens=1), lm.PIIMiddleware("email"))
    model = costly([LOOKUP, "done"])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(guarded.invoke, *arguments("go", "1"))
        inside.wait(5)
        shop.agent(model).invoke(*arguments("kim@example.com", "1"))
        release.set()
        assert running.result()["run_spend"]["tokens"] == 100
    assert model.calls[-1].messages[0].text == "kim@example.com"


def test_a_finished_run_is_let_go(run):
    seen = []
    model = ScriptedModel([lambda call: seen.append(weakref.ref(call.messages[0])) or "done"])
    agent = create_agent(model, middleware=[lm.BudgetMiddleware(run_tokens=999)])
    run(agent, "go")
    model.calls.clear()
    gc.collect()
    assert seen[0]() is None


class Verdict(BaseModel):
    text: str


class Screens(lm.AgentMiddleware):
    def __init__(self, judge):
        self.judge = judge

    async def around_model(self, request, handler, io):
        verdict = await io.ask(self.judge, request.messages[-1].text)
        return io.stop("No.") if verdict.text == "yes" else await handler(request)


@pytest.mark.parametrize("others", [[], [node_hook("after_model", lambda _: None)]])
@pytest.mark.parametrize("response_format", [None, ToolStrategy(Verdict)])
def test_stop_ends_a_run_with_no_tools(run, order, others, response_format):
    judge, stack = costly(["yes"]), order(others)
    agent = create_agent(
        costly([]), middleware=[Screens(judge), *stack], response_format=response_format
    )
    result = run(agent, "go")
    assert [message.text for message in result["messages"]] == ["go", "No."]
    assert stopped_by(result) == "Screens"
    assert result.get("structured_response") is None


def test_stop_in_a_tool_hook_names_the_fix(run, shop):
    class Wrong(lm.AgentMiddleware):
        async def around_tool(self, request, handler, io):
            return io.stop("No.")

    with pytest.raises(TypeError, match="return a ToolMessage"):
        run(shop.agent(costly([LOOKUP]), Wrong()), "go")


def test_ask_is_concealed_charged_and_unstreamed(run, shop, order):
    judge = costly(["no"])
    stack = [Screens(judge), lm.PIIMiddleware("email"), lm.BudgetMiddleware(thread_tokens=200)]
    agent = shop.agent(costly(["done"]), *order(stack))
    chunks = run.stream(agent, "I am kim@example.com")
    assert "".join(chunk.text for chunk, _ in chunks if chunk.type != "human") == "done"
    assert judge.calls[0].text == "I am [REDACTED_EMAIL]"
    assert agent.get_state(on_thread()).values["run_spend"]["tokens"] == 200
    assert stopped_by(run(agent, "again")) == "BudgetMiddleware"
    assert len(judge.calls) == 1


@pytest.mark.parametrize("hook", ["around_model", "around_tool"])
def test_nothing_repeats_a_call_that_a_users_guard_refused(run, shop, waits, hook):
    attempts = []

    async def refuse(self, request, handler, io):
        attempts.append(1)
        raise lm.GuardError("no")

    guard = type("Refuses", (lm.AgentMiddleware,), {hook: refuse})()
    model = costly([LOOKUP])
    stack = lm.ModelFallbackMiddleware(model), lm.ModelRetryMiddleware(), lm.ToolRetryMiddleware()
    with pytest.raises(lm.GuardError):
        run(shop.agent(model, *stack, guard), "go")
    assert attempts == [1]
