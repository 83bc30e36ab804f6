"""Ours beside LangChain's other built-ins, inside deepagents, and on `DeltaChannel`."""

from deepagents import create_deep_agent
from langchain.agents import middleware as builtin
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import langchain_middlewares as lm
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.stacks import support_desk
from tests.stacks.savers import DeltaState
from tests.support import assert_valid_history, decide, stopped_by, tool_results


def test_the_whole_stack_on_a_delta_channel(run, tmp_path):
    support_desk.pause(run, tmp_path / "db", state_schema=DeltaState)
    support_desk.assert_resumes(run, tmp_path / "db", state_schema=DeltaState)


def test_mixed_with_langchains_own(run, shop, order, waits):
    @tool
    def broken() -> str:
        """Fail."""
        raise OSError("ask ops@example.com")

    model = ScriptedModel([tool_call("broken"), tool_call("refund", amount=1), OSError(), "done"])
    summarizer = ScriptedModel(["the gist"], repeat_last=True)
    stack = [
        builtin.ToolErrorMiddleware(on_error=lambda error, request: str(error)),
        builtin.ModelRefusalMiddleware(),
        builtin.TodoListMiddleware(),
        builtin.SummarizationMiddleware(summarizer, trigger=("messages", 5), keep=("messages", 2)),
        builtin.ContextEditingMiddleware(),
        lm.PIIMiddleware("email"),
        lm.HumanInTheLoopMiddleware({"refund": True}),
        lm.ToolCallLimitMiddleware(run_limit=2),
        lm.ModelCallLimitMiddleware(run_limit=3),
        lm.ModelRetryMiddleware(),
    ]
    agent = shop.agent(model, *order(stack), tools=[*shop.tools, broken])
    run(agent, "I am kim@example.com")
    assert run(agent, decide("approve"))["messages"][-1].text == "done"
    assert shop.ran == [("refund", 1)]
    assert summarizer.calls
    for call in (*model.calls, *summarizer.calls):
        assert "@example.com" not in call.text
        assert_valid_history(call.messages)


def test_inside_a_deep_agent(run, shop):
    script = [
        tool_call("write_file", file_path="/note.txt", content="late"),
        tool_call("task", description="Check order 1", subagent_type="general-purpose"),
        tool_call("lookup", order=1),  # The subagent's two replies.
        "It is late.",
        tool_call("refund", amount=5),
        "Refunded.",
    ]
    model = ScriptedModel(script, count_tokens=lambda _: 50)
    stack = [
        *lm.production_stack(model, approve=["refund"], run_limit=4),
        lm.TodoListMiddleware(),
        lm.ContextEditingMiddleware(),
        lm.ToolCallLimitMiddleware(run_limit=3),
        lm.ToolRetryMiddleware(),
        lm.BudgetMiddleware(run_tokens=1000),
        lm.LoopDetectionMiddleware(),
    ]
    agent = create_deep_agent(model, shop.tools, middleware=stack, checkpointer=InMemorySaver())
    assert run(agent, "I am kim@example.com")["__interrupt__"]
    result = run(agent, decide("approve"))
    assert shop.ran == [("lookup", 1), ("refund", 5)]
    assert "/note.txt" in result["files"]
    assert [message.status for message in tool_results(result)] == ["success"] * 3
    assert result["run_spend"]["tokens"] == 600
    assert stopped_by(result) == "ModelCallLimitMiddleware"
    assert all("kim@example.com" not in call.text for call in model.calls)
