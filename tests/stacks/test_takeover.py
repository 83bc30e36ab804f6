"""A thread that LangChain's classes paused goes on under ours."""

import pytest
from langchain.agents import middleware as builtin
from langgraph.types import Command

import langchain_middlewares as ours
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.stacks.savers import run_on
from tests.support import assert_valid_history, decide, stopped_by

REFUND = tool_call("refund", amount=1)


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_paused_thread_resumes_with_its_counts(run, shop, order, tmp_path, mode):
    def on(package, script):
        stack = [
            package.HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode),
            package.ModelCallLimitMiddleware(thread_limit=5),
            package.ToolCallLimitMiddleware(tool_name="refund", thread_limit=2),
            package.ModelRetryMiddleware(),
            package.ToolRetryMiddleware(),
            package.ModelFallbackMiddleware(ScriptedModel([])),
        ]
        return lambda saver: shop.agent(ScriptedModel(script), *order(stack), checkpointer=saver)

    approve = decide("approve") if mode == "batched" else Command(resume={"type": "approve"})
    path = tmp_path / "threads.sqlite"
    paused, _ = run_on(run, path, on(builtin, [REFUND, "done", REFUND]), "one", approve, "two")
    assert paused["__interrupt__"]
    _, state = run_on(run, path, on(ours, ["done"]), approve)
    assert (state["thread_model_call_count"], state["thread_tool_call_count"]) == (4, {"refund": 2})
    result, _ = run_on(run, path, on(ours, [REFUND]), "three")
    assert len(shop.ran) == 2
    assert stopped_by(result) == "ModelCallLimitMiddleware"
    assert_valid_history(result["messages"])
