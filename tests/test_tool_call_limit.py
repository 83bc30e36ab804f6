import pytest
from langchain.agents import middleware as builtin
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.types import Command
from pydantic import BaseModel

from langchain_middlewares import (
    BudgetMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ToolCallLimitExceededError,
    ToolCallLimitMiddleware,
)
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import (
    assert_valid_history,
    decide,
    node_hook,
    on_thread,
    stopped_by,
    tool_results,
)

REFUND, LOOKUP = tool_call("refund", amount=1), tool_call("lookup", order=1)


class Verdict(BaseModel):
    """The verdict."""

    late: bool


def refund_limit(**options):
    return ToolCallLimitMiddleware(tool_name="refund", **options)


def counts(agent):
    return agent.get_state(on_thread()).values["thread_tool_call_count"]


def test_only_the_excess_is_blocked(run, shop, openai):
    model = openai.model([[REFUND, LOOKUP, REFUND], "done", REFUND, "done", REFUND, "done"])
    agent = shop.agent(model, refund_limit(run_limit=1, thread_limit=2))
    [blocked] = [m for m in tool_results(run(agent, "one")) if m.status == "error"]
    assert blocked.text == "Tool call limit exceeded. Do not call 'refund' again."
    run(agent, "two")
    run(agent, "three")
    assert shop.ran.count(("refund", 1)) == 2
    assert counts(agent) == {"refund": 2}


def test_a_run_lasts_across_approvals(run, shop, order):
    stack = [refund_limit(run_limit=2), HumanInTheLoopMiddleware({"refund": True})]
    agent = shop.agent(ScriptedModel([REFUND] * 8), *order(stack))
    result = run(agent, "go")
    while "__interrupt__" in result:
        result = run(agent, decide("approve"))
    assert len(shop.ran) == 2


def test_two_limiters_give_one_result_and_count_only_what_ran(run, shop, order):
    stack = order([ToolCallLimitMiddleware(run_limit=2), refund_limit(run_limit=1)])
    agent = shop.agent(ScriptedModel([REFUND, [REFUND, REFUND], LOOKUP, "done"]), *stack)
    assert_valid_history(run(agent, "go")["messages"])
    assert shop.ran == [("refund", 1), ("lookup", 1)]
    assert counts(agent) == {"__all__": 2, "refund": 1}


def test_beside_langchains_limiter(run, shop, order):
    theirs = builtin.ToolCallLimitMiddleware(tool_name="lookup", thread_limit=1)
    model = ScriptedModel([[REFUND, LOOKUP], "done"] * 2)
    agent = shop.agent(model, *order([refund_limit(thread_limit=1), theirs]))
    run(agent, "one")
    run(agent, "two")
    assert sorted(shop.ran) == [("lookup", 1), ("refund", 1)]


def test_a_stubborn_model_loses_the_tool_and_then_the_run(run, shop):
    model = ScriptedModel([REFUND], repeat_last=True)
    result = run(shop.agent(model, refund_limit(run_limit=1)), "go")
    assert ["refund" in call.tool_names for call in model.calls] == [True, True, False, False]
    assert "lookup" in model.calls[-1].tool_names
    assert stopped_by(result) == "ToolCallLimitMiddleware[refund]"
    assert_valid_history(result["messages"])


def test_end_runs_nothing_of_the_batch(run, shop):
    agent = shop.agent(
        ScriptedModel([[REFUND, LOOKUP, REFUND]]), refund_limit(run_limit=1, exit_behavior="end")
    )
    result = run(agent, "go")
    assert result["messages"][-1].text == (
        "'refund' tool call limit reached: run limit exceeded (2/1 calls)."
    )
    assert_valid_history(result["messages"])
    assert (shop.ran, counts(agent)) == ([], {"refund": 0})


def test_the_thread_is_usable_after_an_error(run, shop, openai):
    model = openai.model([REFUND, REFUND, REFUND, "ok"])
    agent = shop.agent(model, refund_limit(run_limit=1, exit_behavior="error"))
    with pytest.raises(ToolCallLimitExceededError):
        run(agent, "go")
    assert_valid_history(run(agent, "again")["messages"])
    assert counts(agent) == {"refund": 2}


@pytest.mark.parametrize(("tool_name", "model_calls"), [(None, 3), ("lookup", 4)])
def test_answer(run, shop, tool_name, model_calls):
    model = ScriptedModel(lambda call: LOOKUP if call.tools else "It is late.")
    limit = ToolCallLimitMiddleware(tool_name=tool_name, run_limit=2, exit_behavior="answer")
    result = run(shop.agent(model, limit), "go")
    assert result["messages"][-1].text == "It is late."
    assert stopped_by(result)
    assert (len(shop.ran), len(model.calls)) == (2, model_calls)


def test_structured_output_is_not_counted_and_is_not_stale(run, shop):
    verdict = tool_call("Verdict", late=True)
    agent = shop.agent(
        ScriptedModel([LOOKUP, verdict, verdict, LOOKUP]),
        ToolCallLimitMiddleware(thread_limit=1, exit_behavior="end"),
        response_format=ToolStrategy(Verdict),
    )
    assert run(agent, "one")["structured_response"].late
    assert run(agent, "two")["structured_response"].late
    assert run(agent, "three")["structured_response"] is None
    assert counts(agent) == {"__all__": 1}


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_rejected_call_is_not_counted(run, shop, order, mode):
    stack = [
        refund_limit(run_limit=1),
        HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode),
    ]
    agent = shop.agent(ScriptedModel([REFUND, REFUND, "done"]), *order(stack))
    run(agent, "go")
    for kind in ("reject", "approve"):
        run(agent, decide(kind) if mode == "batched" else Command(resume={"type": kind}))
    assert (len(shop.ran), counts(agent)) == (1, {"refund": 1})


def test_an_abandoned_call_is_not_counted(run, shop, order):
    stack = [refund_limit(thread_limit=1), HumanInTheLoopMiddleware({"refund": True})]
    agent = shop.agent(ScriptedModel([REFUND, REFUND, "done"]), *order(stack))
    run(agent, "go")
    run(agent, "wait, yes, go")
    run(agent, decide("approve"))
    assert (len(shop.ran), counts(agent)) == (1, {"refund": 1})


def test_a_call_edited_into_a_limited_tool_is_counted(run, shop, order):
    stack = [refund_limit(run_limit=1), HumanInTheLoopMiddleware({"lookup": True})]
    agent = shop.agent(ScriptedModel([LOOKUP, LOOKUP, "done"]), *order(stack))
    run(agent, "go")
    for _ in range(2):
        run(
            agent,
            decide({"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 9}}}),
        )
    assert (shop.ran, counts(agent)) == ([("refund", 9)], {"refund": 1})


@pytest.mark.parametrize("exit_behavior", ["continue", "end"])
def test_injected_calls_are_counted_and_blocked(run, shop, exit_behavior):
    def inject(state):
        if (done := len(tool_results(state))) >= 6:
            return None
        calls = [{**REFUND, "id": f"c{done + n}"} for n in range(2)]
        return {"messages": [AIMessage("", tool_calls=calls)], "jump_to": "tools"}

    limit = refund_limit(run_limit=3, exit_behavior=exit_behavior)
    agent = shop.agent(ScriptedModel(["done"]), limit, node_hook("before_model", inject))
    result = run(agent, "go")
    assert (len(shop.ran), counts(agent)) == (3, {"refund": 3})
    assert bool(stopped_by(result)) == (exit_behavior == "end")


def test_a_hook_that_keeps_jumping_back_ends_in_the_error(run, shop):
    again = node_hook("after_model", lambda _: {"jump_to": "model"})
    model = ScriptedModel([REFUND])
    with pytest.raises(ToolCallLimitExceededError):
        run(shop.agent(model, refund_limit(run_limit=0, exit_behavior="end"), again), "go")
    assert len(model.calls) == 1


def test_an_imported_history_is_not_counted(run, shop):
    old = [AIMessage("", tool_calls=[{**REFUND, "id": "a"}]), ToolMessage("ok", tool_call_id="a")]
    agent = shop.agent(ScriptedModel([REFUND, "done"]), refund_limit(thread_limit=1))
    run(agent, {"messages": [HumanMessage("one"), *old, HumanMessage("two")]})
    assert len(shop.ran) == 1


def test_a_misspelt_tool_name_is_an_error(run, shop):
    agent = shop.agent(
        ScriptedModel([REFUND]), ToolCallLimitMiddleware(tool_name="Refund", run_limit=1)
    )
    with pytest.raises(ValueError, match=r"'Refund'.*'refund'"):
        run(agent, "go")


def test_message_and_overrides(run, shop):
    class Worded(ToolCallLimitMiddleware):
        def blocked_message(self, call):
            return f"{call['name']} 불가"

    limit = Worded(run_limit=0, exit_behavior="end", message="한도 초과")
    result = run(shop.agent(ScriptedModel([REFUND]), limit), "go")
    assert [message.text for message in result["messages"][-2:]] == ["refund 불가", "한도 초과"]


@pytest.mark.parametrize(
    "options", [{}, {"run_limit": 2, "thread_limit": 1}, {"run_limit": 1, "tool_name": ["a"]}]
)
def test_wrong_options_fail_in_the_constructor(options):
    with pytest.raises((TypeError, ValueError)):
        ToolCallLimitMiddleware(**options)


def test_an_error_loses_no_other_layers_count(run, shop, order):
    model = ScriptedModel([[tool_call("refund", amount=1)] * 2], count_tokens=lambda _: 50)
    stack = [
        ToolCallLimitMiddleware(run_limit=1, exit_behavior="error"),
        ModelCallLimitMiddleware(thread_limit=5),
        BudgetMiddleware(thread_tokens=1000),
    ]
    agent = shop.agent(model, *order(stack))
    with pytest.raises(ToolCallLimitExceededError, match="2/1"):
        run(agent, "go")
    state = agent.get_state(on_thread()).values
    assert (state["thread_model_call_count"], state["thread_spend"]["tokens"]) == (1, 100)
    assert shop.ran == []
    assert_valid_history(state["messages"])


def test_a_model_limit_reached_at_the_same_step_ends_the_run_first(run, shop, order):
    stack = [
        ToolCallLimitMiddleware(run_limit=0, exit_behavior="error"),
        ModelCallLimitMiddleware(run_limit=1),
    ]
    result = run(shop.agent(ScriptedModel([tool_call("refund", amount=1)]), *order(stack)), "go")
    assert stopped_by(result) == "ModelCallLimitMiddleware"
    assert shop.ran == []
    assert_valid_history(result["messages"])
