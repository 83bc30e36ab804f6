import pytest
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from langchain_middlewares import (
    HumanInTheLoopMiddleware,
    ModelCallLimitExceededError,
    ModelCallLimitMiddleware,
)
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import assert_valid_history, decide, node_hook, stopped_by

LOOKUP = tool_call("lookup", order=1)


class Verdict(BaseModel):
    """The verdict."""

    late: bool


def test_run_limit_restarts_each_turn_and_thread_limit_does_not(run, shop):
    model = ScriptedModel([LOOKUP], repeat_last=True)
    agent = shop.agent(model, ModelCallLimitMiddleware(run_limit=2, thread_limit=3))
    first, second = run(agent, "one"), run(agent, "two")
    assert first["messages"][-1].text == "Model call limits exceeded: run limit (2/2)"
    assert second["messages"][-1].text == "Model call limits exceeded: thread limit (3/3)"
    assert stopped_by(second) == "ModelCallLimitMiddleware"
    assert len(model.calls) == 3
    run(agent, "one", thread="other")
    assert len(model.calls) == 5


def test_a_run_lasts_across_approvals(run, shop, order):
    stack = [ModelCallLimitMiddleware(run_limit=2), HumanInTheLoopMiddleware({"refund": True})]
    agent = shop.agent(ScriptedModel([tool_call("refund", amount=1)] * 8), *order(stack))
    result = run(agent, "go")
    while "__interrupt__" in result:
        result = run(agent, decide("approve"))
    assert len(shop.ran) == 2


def test_stops_a_hook_that_keeps_jumping_to_the_model(run, shop, order):
    again = node_hook(
        "after_model", lambda _: {"messages": [HumanMessage("more")], "jump_to": "model"}
    )
    model = ScriptedModel(["hm"], repeat_last=True)
    with pytest.raises(ModelCallLimitExceededError):
        run(shop.agent(model, *order([ModelCallLimitMiddleware(run_limit=3), again])), "go")
    assert len(model.calls) == 3


def test_the_thread_is_usable_after_an_error(run, shop, openai):
    limit = ModelCallLimitMiddleware(run_limit=1, exit_behavior="error")
    agent = shop.agent(openai.model([LOOKUP, "ok"]), limit)
    with pytest.raises(ModelCallLimitExceededError):
        run(agent, "go")
    assert_valid_history(run(agent, "again")["messages"])


def test_a_failed_call_does_not_use_up_the_thread(run, shop):
    agent = shop.agent(ScriptedModel([OSError(), "ok"]), ModelCallLimitMiddleware(thread_limit=1))
    with pytest.raises(OSError):
        run(agent, "go")
    assert run(agent, "again")["messages"][-1].text == "ok"


@pytest.mark.parametrize("with_tools", [True, False])
def test_no_stale_structured_response(run, shop, with_tools):
    agent = shop.agent(
        ScriptedModel([tool_call("Verdict", late=True)]),
        ModelCallLimitMiddleware(thread_limit=1),
        response_format=ToolStrategy(Verdict),
        tools=shop.tools if with_tools else [],
    )
    assert run(agent, "one")["structured_response"] == Verdict(late=True)
    second = run(agent, "two")
    assert second["structured_response"] is None
    assert stopped_by(second)


def test_answer_gives_the_last_call_no_tools(run, shop, openai):
    model = openai.model(lambda call: LOOKUP if call.tools else "It is late.")
    result = run(
        shop.agent(model, ModelCallLimitMiddleware(run_limit=3, exit_behavior="answer")), "go"
    )
    assert ["tools" in body for body in openai.requests] == [True, True, False]
    assert "Answer now" in openai.requests[-1]["messages"][-1]["content"]
    assert result["messages"][-1].text == "It is late."
    assert stopped_by(result)
    assert [m.text for m in result["messages"] if m.type == "human"] == ["go"]


def test_answer_may_be_structured(run, shop):
    model = ScriptedModel([LOOKUP, tool_call("Verdict", late=True)])
    limit = ModelCallLimitMiddleware(run_limit=2, exit_behavior="answer")
    result = run(shop.agent(model, limit, response_format=ToolStrategy(Verdict)), "go")
    assert model.calls[-1].tool_names == ["Verdict"]
    assert result["structured_response"].late
    assert stopped_by(result)


def test_answer_runs_no_tool_that_the_model_calls_anyway(run, shop):
    limit = ModelCallLimitMiddleware(run_limit=1, exit_behavior="answer", message="한도 초과")
    result = run(shop.agent(ScriptedModel([LOOKUP]), limit), "go")
    assert shop.ran == []
    assert result["messages"][-1].text == "한도 초과"
    assert_valid_history(result["messages"])


def test_override(run, shop):
    class Polite(ModelCallLimitMiddleware):
        def limit_message(self, error):
            return f"Sorry, {error.run_limit} is the most."

    result = run(shop.agent(ScriptedModel([LOOKUP]), Polite(run_limit=1)), "go")
    assert result["messages"][-1].text == "Sorry, 1 is the most."


@pytest.mark.parametrize(
    "options",
    [{}, {"run_limit": -1}, {"run_limit": "3"}, {"run_limit": 1, "exit_behavior": "stop"}],
)
def test_wrong_options_fail_in_the_constructor(options):
    with pytest.raises((TypeError, ValueError)):
        ModelCallLimitMiddleware(**options)
