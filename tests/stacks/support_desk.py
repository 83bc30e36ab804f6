"""One conversation through a full stack, in two halves that different processes can play.

`python -m tests.stacks.support_desk DATABASE THREAD MODE` plays up to the approval, and waits.
"""

import re
import sys

from langchain.agents import create_agent
from langchain_core.tools import tool

import langchain_middlewares as lm
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.stacks.savers import run_on
from tests.support import Runner, assert_valid_history, decide, stopped_by

PLAN = [{"content": "Refund, then confirm", "status": "in_progress"}]
REQUEST = "Refund kim@example.com for the late orders"


def placeholder(call):
    return re.findall(r"Refund (\S+) for", call.text)[-1]


class Desk:
    """`first_half()` stops at an approval, and `second_half()` goes on from there."""

    def __init__(self, script, **options):
        self.model = ScriptedModel(script, count_tokens=lambda _: 50)
        self.refunded, self.options = [], options

    @classmethod
    def first_half(cls, **options):
        lookups = [tool_call("lookup", order=order) for order in range(4)]
        script = [tool_call("write_todos", todos=PLAN), *lookups]
        return cls([*script, lambda call: tool_call("refund", to=placeholder(call))], **options)

    @classmethod
    def second_half(cls, **options):
        again = tool_call("refund", to="anyone")
        return cls([again, lambda call: f"Refunded {placeholder(call)}"], **options)

    def tools(self):
        @tool
        def lookup(order: int) -> str:
            """Look an order up."""
            return f"Order {order} of lee@example.com is late. " * 60

        @tool
        def refund(to: str) -> str:
            """Refund a customer."""
            self.refunded.append(to)
            return "refunded"

        return [lookup, refund]

    def stack(self):
        summarizer = ScriptedModel(
            ["Orders are late."], repeat_last=True, count_tokens=lambda _: 50
        )
        selector = ScriptedModel(
            lambda call: tool_call(call.tool_names[0], tools=["lookup"]), count_tokens=lambda _: 50
        )
        return [
            lm.PIIMiddleware("email", strategy="pseudonymize"),
            lm.SummarizationMiddleware(summarizer, trigger=("messages", 10), keep=("messages", 4)),
            lm.ContextEditingMiddleware(edits=[lm.ClearToolUsesEdit(trigger=100, keep=1)]),
            lm.TodoListMiddleware(),
            lm.LLMToolSelectorMiddleware(model=selector, always_include=["refund"]),
            lm.HumanInTheLoopMiddleware({"refund": True}),
            lm.ModelCallLimitMiddleware(run_limit=8, exit_behavior="answer"),
            lm.ToolCallLimitMiddleware(tool_name="refund", run_limit=1),
            lm.BudgetMiddleware(run_tokens=10_000),
            lm.LoopDetectionMiddleware(),
            lm.ModelFallbackMiddleware(ScriptedModel([])),
            lm.ModelRetryMiddleware(),
            lm.ToolRetryMiddleware(),
        ]

    def agent(self, saver):
        return create_agent(
            self.model, self.tools(), middleware=self.stack(), checkpointer=saver, **self.options
        )


def pause(run, database, thread="main", **options):
    result, _ = run_on(run, database, Desk.first_half(**options).agent, REQUEST, thread=thread)
    assert result["__interrupt__"]


def assert_resumes(run, database, thread="main", **options):
    """Counts, plan, summary and pseudonyms all come from the database."""
    desk = Desk.second_half(**options)
    result, state = run_on(run, database, desk.agent, decide("approve"), thread=thread)
    assert desk.refunded == ["kim@example.com"]
    assert result["messages"][-1].text == "Refunded kim@example.com"
    assert stopped_by(result) == "ModelCallLimitMiddleware"
    assert (state["thread_model_call_count"], state["thread_tool_call_count"]) == (8, {"refund": 1})
    assert result["run_spend"]["tokens"] >= 1000  # Eight replies, a selection and a summary.
    assert result["todos"] == PLAN
    shown = desk.model.calls[0].text
    assert all(text in shown for text in ("Orders are late.", PLAN[0]["content"], "[cleared]"))
    assert all("@example.com" not in call.text for call in desk.model.calls)
    assert_valid_history(result["messages"])


if __name__ == "__main__":
    pause(Runner(sys.argv[3]), *sys.argv[1:3])
    print("paused", flush=True)
    sys.stdin.read()
