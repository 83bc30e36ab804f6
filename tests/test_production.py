import asyncio
import re

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError

import langchain_middlewares as ours
from langchain_middlewares import production_stack
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.providers.scripts import Fault
from tests.support import decide, loop_nodes


def test_one_line_covers_pii_approval_and_an_outage(run, openai, waits):
    sent = []

    @tool
    def send(to: str) -> str:
        """Send the receipt."""
        sent.append(to)
        return "sent"

    def reply(call):
        address = re.findall(r"receipt to (\S+)", call.text)[0]
        return f"Sent to {address}" if "sent" in call.text else tool_call("send", to=address)

    model, spare = openai.model([Fault(503)], repeat_last=True), openai.model(reply, "spare")
    stack = production_stack(model, approve=[send], fallback=spare)
    agent = create_agent(model, [send], middleware=stack, checkpointer=InMemorySaver())
    [pause] = run(agent, "Send the receipt to kim@example.com")["__interrupt__"]
    assert pause.value["action_requests"][0]["args"] == {"to": "kim@example.com"}
    assert run(agent, decide("approve"))["messages"][-1].text == "Sent to kim@example.com"
    assert sent == ["kim@example.com"]
    assert "kim@example.com" not in str(openai.requests)
    assert len(openai.requests_to("test-model")) == 6


def test_it_is_a_plain_list_of_only_what_was_asked_for():
    assert [member.name for member in production_stack(ScriptedModel([]))] == [
        "PIIMiddleware",
        "SummarizationMiddleware",
        "ModelCallLimitMiddleware",
        "ModelRetryMiddleware",
    ]
    with pytest.raises(TypeError, match="approve must be a list"):
        production_stack(ScriptedModel([]), approve="refund")


def test_only_approvals_add_a_node_to_a_loop(shop):
    model = ScriptedModel([])
    stack = production_stack(model, approve=["refund"], fallback=model)
    others = [ours.ToolCallLimitMiddleware(run_limit=1), ours.ToolRetryMiddleware()]
    nodes = loop_nodes(shop.agent(model, *stack, *others))
    assert nodes == ["HumanInTheLoopMiddleware.after_model"]


def test_the_four_essentials_fit_four_rounds_in_a_batch(run, shop):
    def batch(package, rounds):
        model = ScriptedModel([tool_call("lookup", order=1)] * rounds + ["done"])
        agent = shop.agent(
            model,
            package.SummarizationMiddleware(model),
            package.HumanInTheLoopMiddleware({"refund": True}),
            package.ModelCallLimitMiddleware(run_limit=20),
            package.PIIMiddleware("email"),
            checkpointer=None,
        )
        inputs = [{"messages": ["go"]}]
        [result] = asyncio.run(agent.abatch(inputs)) if run.is_async else agent.batch(inputs)
        return result["messages"][-1].text

    assert batch(ours, 4) == "done"
    with pytest.raises(GraphRecursionError):
        batch(builtin, 3)


def test_the_fallback_may_be_a_bound_model(run, waits):
    model = ScriptedModel([ConnectionError()], repeat_last=True)
    stack = production_stack(model, fallback=ScriptedModel(["spare"]).bind(stop=["x"]))
    assert run(create_agent(model, middleware=stack), "go")["messages"][-1].text == "spare"
