"""Another middleware may have a reply's calls run in waves, with a dispatch node between them."""

from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import langchain_middlewares as lm
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import placeholders
from tests.support import assert_valid_history, decide, tool_results


class OneAtATime(builtin.AgentMiddleware):
    def tool_call_dependencies(self, state, runtime, pending):
        return {later["id"]: [earlier["id"]] for earlier, later in pairwise(pending)}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def agent_with(paid, order):
    helper = ScriptedModel(["fine"], repeat_last=True, count_tokens=lambda _: 50)

    @tool
    def pay(to: str) -> str:
        """Pay someone."""
        helper.invoke("Is this fraud?")
        paid.append(to)
        return f"paid {to}"

    def make(script, *stack):
        model = ScriptedModel(script, count_tokens=lambda _: 50)
        middleware = order([*stack, OneAtATime()])
        return create_agent(model, [pay], middleware=middleware, checkpointer=InMemorySaver())

    return make


def pay(*names):
    return [tool_call("pay", to=name) for name in names]


def test_a_tool_limit_counts_each_wave_once(run, agent_with, paid):
    script = [pay("a", "b"), pay("c", "d", "e"), "done", pay("f", "g", "h"), "done"]
    agent = agent_with(script, lm.ToolCallLimitMiddleware(run_limit=3, thread_limit=5))
    run(agent, "go")
    assert paid == list("abc")
    assert_valid_history(run(agent, "again")["messages"])
    assert paid == list("abcfg")


def test_one_review_covers_every_wave(run, agent_with, paid):
    agent = agent_with(
        [pay("a", "b", "c", "d"), "done"], lm.HumanInTheLoopMiddleware({"pay": True})
    )
    run(agent, "go")
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"to": "z"}}}
    result = run(agent, decide("approve", "reject", edit, "approve"))
    assert "__interrupt__" not in result
    assert paid == list("azd")
    assert_valid_history(result["messages"])


def test_each_wave_is_charged(run, agent_with):
    agent = agent_with([pay("a", "b", "c"), "done"], lm.BudgetMiddleware(run_tokens=10_000))
    assert run(agent, "go")["run_spend"]["tokens"] == 500


def test_each_wave_gets_real_values(run, agent_with, paid):
    def pay_both(call):
        return pay(*placeholders(call))

    agent = agent_with([pay_both, "done"], lm.PIIMiddleware(strategy="pseudonymize"))
    result = run(agent, "Pay kim@example.com and lee@example.com")
    assert paid == ["kim@example.com", "lee@example.com"]
    assert [message.status for message in tool_results(result)] == ["success"] * 2
