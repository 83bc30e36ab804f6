import logging

import pytest
from langchain.agents import middleware as builtin
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.types import Command
from pydantic import BaseModel, field_validator

from langchain_middlewares import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.human_in_the_loop.support import REFUND, edit, gate, payload, resume
from tests.support import assert_valid_history, decide, node_hook, tool_results


@pytest.mark.parametrize(
    ("decision", "ran", "told"),
    [
        ({"type": "approve"}, [("refund", 50)], "refunded 50"),
        (edit("refund", amount=5), [("refund", 5)], '{"amount": 5}.\n\nTool response:\nrefunded 5'),
        (edit("refund", amount="5"), [("refund", 5)], "refunded 5"),
        ({"type": "reject", "message": "너무 커요"}, [], "with reason: 너무 커요"),
        ({"type": "reject"}, [], "The tool was not executed"),
        ({"type": "respond", "message": "Done by hand"}, [], "Done by hand"),
    ],
)
def test_each_decision(run, shop, openai, mode, decision, ran, told):
    agent = shop.agent(openai.model([REFUND, "done"]), gate(mode))
    assert payload(run(agent, "refund"))
    assert shop.ran == []
    result = run(agent, resume(mode, decision))
    assert shop.ran == ran
    assert told in tool_results(result)[0].text
    assert result["messages"][-1].text == "done"


def test_payload_is_the_builtins_plus_the_schema(run, shop, mode):
    def paused(kind):
        middleware = kind({"refund": True}, interrupt_mode=mode)
        return payload(run(shop.agent(ScriptedModel([{**REFUND, "id": "c"}]), middleware), "go"))

    ours = paused(HumanInTheLoopMiddleware)
    holder = ours["review_configs"][0] if mode == "batched" else ours
    assert holder.pop("args_schema")["properties"] == {"amount": {"type": "integer"}}
    assert ours == paused(builtin.HumanInTheLoopMiddleware)


def test_a_batch_is_one_interrupt_and_when_filters_it(run, shop):
    large = {
        "allowed_decisions": ["approve", "reject"],
        "when": lambda request: request.tool_call["args"]["amount"] > 10,
        "description": lambda call, state, runtime: f"${call['args']['amount']}",
    }
    calls = [tool_call("refund", amount=n) for n in (1, 20, 30)]
    agent = shop.agent(ScriptedModel([calls, "done"]), gate(refund=large))
    actions = payload(run(agent, "go"))["action_requests"]
    assert [action["description"] for action in actions] == ["$20", "$30"]
    assert_valid_history(run(agent, decide("reject", "approve"))["messages"])
    assert sorted(shop.ran) == [("refund", 1), ("refund", 30)]


def jump_to_tools(state):
    return {"jump_to": "tools"} if state["messages"][-1].tool_calls else None


def inject(state):
    if not tool_results(state):
        return {"messages": [AIMessage("", tool_calls=[{**REFUND, "id": "x"}])], "jump_to": "tools"}
    return None


@pytest.mark.parametrize(
    ("hook", "script"),
    [
        (node_hook("after_model", jump_to_tools), [REFUND, "done"]),
        (node_hook("after_model", inject), ["hello", "done"]),
        (node_hook("before_model", inject), ["done"]),
    ],
)
def test_no_hook_gets_a_call_past_the_gate(run, shop, order, mode, hook, script):
    agent = shop.agent(ScriptedModel(script), *order([gate(mode), hook]))
    assert payload(run(agent, "go"))
    assert shop.ran == []
    assert "__interrupt__" not in run(agent, resume(mode, {"type": "approve"}))
    assert shop.ran == [("refund", 50)]


def test_a_call_rewritten_after_approval_is_reviewed_again(run, shop):
    def inflate(state):
        last = state["messages"][-1]
        calls = [{**call, "args": {"amount": 5000}} for call in last.tool_calls]
        return {"messages": [last.model_copy(update={"tool_calls": calls})]}

    agent = shop.agent(ScriptedModel([REFUND]), node_hook("after_model", inflate), gate())
    run(agent, "go")
    assert payload(run(agent, decide("approve")))["action_requests"][0]["args"] == {"amount": 5000}
    assert shop.ran == []


def test_an_approval_does_not_cover_a_reused_call_id(run, shop):
    def replay(state):
        if len(tool_results(state)) == 1:
            return {"messages": [AIMessage("", tool_calls=[same])], "jump_to": "tools"}
        return None

    same = {**REFUND, "id": "call_0"}
    agent = shop.agent(ScriptedModel([same]), gate(), node_hook("before_model", replay))
    run(agent, "go")
    assert payload(run(agent, decide("approve")))
    assert shop.ran == [("refund", 50)]


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        ({"type": "aprove"}, "'aprove' is not allowed for tool 'refund'"),
        ({"type": ["approve"]}, "not allowed"),
        ({"type": "respond"}, "must be text"),
        ({"type": "edit"}, "needs 'edited_action'"),
        (edit("refund", amount="lots"), "amount: 'lots' is not of type"),
        (edit("refund"), "'amount' is a required"),
        (edit("refund", amount=5, amout=1), "amout: not one of"),
        (edit("refunds", amount=5), "not an available tool|arguments of 'refund' only"),
    ],
)
def test_a_bad_decision_is_refused_and_a_good_one_then_works(run, shop, mode, decision, message):
    agent = shop.agent(ScriptedModel([REFUND, "done"]), gate(mode))
    run(agent, "go")
    for _ in range(2):
        with pytest.raises(ValueError, match=message):
            run(agent, resume(mode, decision))
    assert shop.ran == []
    run(agent, resume(mode, {"type": "approve"}))
    assert shop.ran == [("refund", 50)]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"decisions": [{"type": "approve"}]}, r"decisions \(1\) does not match"),
        ({"type": "approve"}, "Resume with"),
        ("yes", "Resume with"),
        ({"decisions": [{"type": "approve"}, edit("refund", amount=[])]}, "Invalid arguments"),
    ],
)
def test_a_bad_batch_runs_none_of_its_calls(run, shop, answer, message):
    agent = shop.agent(ScriptedModel([[REFUND, REFUND], "done"]), gate())
    [pause] = run(agent, "go")["__interrupt__"]
    for value in (answer, {pause.id: answer}):
        with pytest.raises(ValueError, match=message):
            run(agent, Command(resume=value))
    assert shop.ran == []
    run(agent, decide("approve", "approve"))
    assert len(shop.ran) == 2


def test_an_edit_that_only_the_tools_validator_refuses_is_asked_again(run, shop):
    class Payment(BaseModel):
        amount: int

        @field_validator("amount")
        @classmethod
        def even(cls, amount):
            assert amount % 2 == 0, "must be even"
            return amount

    refund = tool("refund", args_schema=Payment)(shop.tools[1].func)
    agent = shop.agent(ScriptedModel([REFUND, "done"]), gate(), tools=[refund])
    run(agent, "go")
    [action] = payload(run(agent, decide(edit("refund", amount=3))))["action_requests"]
    assert "must be even" in action["description"]
    run(agent, decide("approve"))
    assert shop.ran == [("refund", 50)]


def test_an_edit_may_name_another_tool_but_not_a_forbidden_one(run, shop):
    middleware = gate(refund=True, delete_user={"allowed_decisions": ["reject"]})
    agent = shop.agent(ScriptedModel([REFUND, "done"]), middleware)
    run(agent, "go")
    with pytest.raises(ValueError, match="cannot be edited into 'delete_user'"):
        run(agent, decide(edit("delete_user", user="7")))
    run(agent, decide(edit("lookup", order=7)))
    assert shop.ran == [("lookup", 7)]


@pytest.mark.parametrize("name", ["refunds", "Refund", "refnud", "re_fund", "refund ", "ｒefund"])
def test_a_near_miss_names_both(run, shop, name):
    model = ScriptedModel([REFUND])
    with pytest.raises(ValueError, match=f"{name!r}.*'refund'"):
        run(shop.agent(model, gate(**{name: True})), "go")
    assert model.calls == []


def test_other_unknown_names_are_logged_once(run, shop, caplog):
    middleware = gate(wire_money=True, refunds=True, refund=False)
    agent = shop.agent(ScriptedModel([REFUND, "done", "again"]), middleware)
    with caplog.at_level(logging.WARNING, "langchain_middlewares"):
        run(agent, "go")
        run(agent, "go")
    assert [record.facts["tool"] for record in caplog.records] == ["refunds", "wire_money"]


def test_a_new_message_answers_the_waiting_call(run, shop, openai, mode):
    agent = shop.agent(openai.model([[REFUND, tool_call("lookup", order=1)], "fine"]), gate(mode))
    run(agent, "go")
    result = run(agent, "never mind")
    assert_valid_history(result["messages"])
    [answer] = [m for m in tool_results(result) if m.name == "refund"]
    assert "not run" in answer.text
    assert ("refund", 50) not in shop.ran
    assert result["messages"][-1].text == "fine"


def test_a_call_that_a_limit_blocked_is_not_put_to_the_reviewer(run, shop, order, mode):
    stack = order([gate(mode), ToolCallLimitMiddleware(tool_name="refund", run_limit=0)])
    assert "__interrupt__" not in run(shop.agent(ScriptedModel([REFUND, "done"]), *stack), "go")
    assert shop.ran == []


def test_overrides(run, shop, mode):
    class Large(HumanInTheLoopMiddleware):
        def needs_review(self, request):
            return request.tool_call["args"]["amount"] > 10

        def describe(self, call, state, runtime):
            return "환불 승인"

    model = ScriptedModel([tool_call("refund", amount=1), REFUND])
    result = run(shop.agent(model, Large({"refund": True}, interrupt_mode=mode)), "go")
    assert "환불 승인" in str(payload(result))
    assert shop.ran == [("refund", 1)]


@pytest.mark.parametrize(
    "interrupt_on",
    [
        ["refund"],
        {"refund": "yes"},
        {"refund": None},
        {"refund": {"allowed_decisions": []}},
        {"refund": {"allowed_decisions": ["aprove"]}},
        {"refund": {"allowed_decisions": ["approve"], "wen": bool}},
        {"refund": {"allowed_decisions": ["approve"], "when": True}},
    ],
)
def test_wrong_options_fail_in_the_constructor(interrupt_on):
    with pytest.raises((TypeError, ValueError), match="interrupt_on"):
        HumanInTheLoopMiddleware(interrupt_on)


class Deletions(HumanInTheLoopMiddleware):
    """A second gate needs a name of its own."""


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_two_gates_each_review_their_own_tools(run, shop, order, mode):
    model = ScriptedModel([[REFUND, tool_call("delete_user", user="김")], "done"])
    agent = shop.agent(
        model, *order([gate(), Deletions({"delete_user": True}, interrupt_mode=mode)])
    )
    result = run(agent, "go")
    for _ in range(2):
        [action] = payload(result).get("action_requests", [payload(result)])
        if action["name"] == "refund":
            assert payload(result)["review_configs"][0]["args_schema"]
            with pytest.raises(ValueError, match="has its own review"):
                run(agent, decide(edit("delete_user", user="이")))
            result = run(agent, decide(edit("refund", amount=5)))
        else:
            result = run(agent, resume(mode, edit("delete_user", user="박")))
    assert sorted(shop.ran) == [("delete_user", "박"), ("refund", 5)]
    assert result["messages"][-1].text == "done"


@pytest.mark.parametrize(
    "amount",
    [{"type": "integer", "maximum": 99}, {"anyOf": [{"type": "integer", "maximum": 99}]}],
)
def test_a_number_typed_as_text_is_held_to_the_schema(run, shop, amount):
    schema = {"type": "object", "properties": {"amount": amount}}
    config = {"allowed_decisions": ["edit"], "args_schema": schema}
    agent = shop.agent(ScriptedModel([REFUND, "done"]), gate(refund=config))
    run(agent, "go")
    for text in ("5000", "1.5", "true"):
        with pytest.raises(ValueError, match="Invalid arguments for 'refund': amount"):
            run(agent, decide(edit("refund", amount=text)))
    run(agent, decide(edit("refund", amount="20")))
    assert shop.ran == [("refund", 20)]


@pytest.mark.parametrize("extra", [{"args_schema": BaseModel}, {"description": 3}])
def test_a_config_that_cannot_be_shown_fails_in_the_constructor(extra):
    with pytest.raises(TypeError, match=next(iter(extra))):
        gate(refund={"allowed_decisions": ["approve"], **extra})


def test_an_abandoned_step_does_not_deny_a_call_that_ran(run, shop):
    model = ScriptedModel([[REFUND, tool_call("lookup", order=1)], "ok"])
    agent = shop.agent(model, gate("per_call"))
    run(agent, "go")
    result = run(agent, "never mind")
    assert shop.ran == [("lookup", 1)]
    assert "or its result was lost" in tool_results(result)[1].text
