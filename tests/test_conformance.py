"""Every middleware that the package exports runs the conformance suite, set to intervene."""

import os
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

import langchain_middlewares as lm
from langchain_middlewares._core.hooks.pairing import NODE_HOOKS, WRAP_HOOKS
from langchain_middlewares.testing import MiddlewareConformance, ScriptedModel, tool_call

HERE = Path(__file__).parent / "testing"
suite = MiddlewareConformance.of


def side_model():
    return ScriptedModel(lambda call: "A side reply.")


@tool
def unreachable() -> str:
    """Call a server that is down."""
    raise ConnectionError("no route")


def reject(question):
    return {"decisions": [{"type": "reject"} for _ in question["action_requests"]]}


TestBudget = suite(lambda: lm.BudgetMiddleware(run_tokens=100_000))
TestBudgetSpent = suite(lambda: lm.BudgetMiddleware(run_tokens=100), ends_runs=True)
TestContextEditing = suite(
    lambda: lm.ContextEditingMiddleware(edits=[lm.ClearToolUsesEdit(trigger=50, keep=1)])
)
TestEvents = suite(lambda: lm.EventsMiddleware(stream=True))
TestFileSearch = suite(
    lambda: lm.FilesystemFileSearchMiddleware(root_path=str(HERE)),
    tool_calls=[tool_call("glob_search", pattern="*.py"), tool_call("grep_search", pattern="COIN")],
)
TestApproved = suite(lambda: lm.HumanInTheLoopMiddleware({"lookup": True}))
TestApprovedPerCall = suite(
    lambda: lm.HumanInTheLoopMiddleware({"lookup": True}, interrupt_mode="per_call")
)
TestRejected = suite(
    lambda: lm.HumanInTheLoopMiddleware({"lookup": True}), gates_tools=True, resume=reject
)
TestEmulator = suite(lambda: lm.LLMToolEmulator(tools=["lookup"], model=side_model()))
TestSelector = suite(lambda: lm.LLMToolSelectorMiddleware(max_tools=2), gates_tools=True)
TestLoopDetection = suite(
    lambda: lm.LoopDetectionMiddleware(repeats=2),
    tool_calls=[tool_call("lookup", query="again")] * 5,
    ends_runs=True,
)
TestModelCallLimit = suite(lambda: lm.ModelCallLimitMiddleware(run_limit=3, thread_limit=100))
TestModelCallLimitReached = suite(lambda: lm.ModelCallLimitMiddleware(run_limit=2), ends_runs=True)
TestModelFallback = suite(lambda: lm.ModelFallbackMiddleware(side_model()))
TestModelRetry = suite(lambda: lm.ModelRetryMiddleware(initial_delay=0))
TestRedaction = suite(
    lambda: lm.PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True),
    prompt="I am kim@example.com.",
    tool_calls=[tool_call("lookup", query="lee@example.com")],
)
TestPseudonyms = suite(
    lambda: lm.PIIMiddleware(strategy="pseudonymize"),
    prompt="I am kim@example.com.",
    tool_calls=[tool_call("lookup", query="lee@example.com")],
)
TestSummarization = suite(
    lambda: lm.SummarizationMiddleware(side_model(), trigger=("messages", 10), keep=("messages", 4))
)
TestTodoList = suite(
    lm.TodoListMiddleware,
    tool_calls=[tool_call("write_todos", todos=[{"content": "Look", "status": "completed"}])],
)
TestToolCallLimit = suite(lambda: lm.ToolCallLimitMiddleware(run_limit=1), gates_tools=True)
TestToolCallLimitEnds = suite(
    lambda: lm.ToolCallLimitMiddleware(run_limit=1, exit_behavior="end"), ends_runs=True
)
TestToolOutput = suite(lm.ToolOutputMiddleware)
TestToolRetry = suite(
    lambda: lm.ToolRetryMiddleware(initial_delay=0),
    tools=[unreachable],
    tool_calls=[tool_call("unreachable")],
)


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
class TestShell(MiddlewareConformance):
    tool_calls = (tool_call("shell", command="echo hello"),)

    def create_middleware(self):
        return lm.ShellToolMiddleware()


SUITES = {
    name: value
    for name, value in globals().items()
    if name.startswith("Test") and issubclass(value, MiddlewareConformance)
}


def test_no_exported_middleware_is_left_out():
    public = [getattr(lm, name) for name in lm.__all__]
    exported = {c for c in public if isinstance(c, type) and issubclass(c, lm.AgentMiddleware)}
    covered = {type(suite().create_middleware()) for suite in SUITES.values()}
    assert covered == exported - {lm.AgentMiddleware}


@pytest.mark.parametrize("name", SUITES)
def test_a_subclass_that_overrides_only_sync_hooks_takes_effect(run, shop, name):
    middleware, seen = SUITES[name]().create_middleware(), set()

    def override(hook):
        def wrap(self, request, handler):
            seen.add(hook)
            return getattr(super(cls, self), hook)(request, handler)

        def node(self, state, runtime):
            seen.add(hook)
            return getattr(super(cls, self), hook)(state, runtime)

        return wrap if hook in WRAP_HOOKS else node

    parent = type(middleware)
    hooks = [
        hook
        for hook in (*NODE_HOOKS, *WRAP_HOOKS)
        if getattr(parent, hook) is not getattr(lm.AgentMiddleware, hook)
    ]
    cls = middleware.__class__ = type("Mine", (parent,), {hook: override(hook) for hook in hooks})

    def reply(call):
        if call.settings.get("tool_choice"):  # The selector's question.
            return tool_call(call.tool_names[0], tools=["refund"])
        return "Done." if call.messages[-1].type == "tool" else tool_call("refund", amount=1)

    result = run(create_agent(ScriptedModel(reply), shop.tools, middleware=[middleware]), "Refund.")
    assert (seen, result["messages"][-1].type) == (set(hooks), "ai")
