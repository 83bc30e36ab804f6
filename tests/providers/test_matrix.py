"""Each middleware that changes a request, on each provider, streamed and not: no refusals."""

import json
from dataclasses import dataclass
from itertools import count, pairwise

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import langchain_middlewares as ours
from langchain_middlewares.testing import tool_call
from tests.providers.clients import CLIENTS, Client, can_call, turn
from tests.support import Runner, assert_valid_history, on_thread

pytestmark = pytest.mark.filterwarnings("ignore:Tool messages")  # Bedrock's, on a last answer.

EMAIL = "kim@example.com"
TURNS, ROUNDS = 3, 2


@tool
def read(page: int) -> str:
    """Read a page of the report."""
    return f"Page {page}, by {EMAIL}. " + "배송이 늦었습니다. " * 40


@tool
def search(query: str) -> str:
    """Search the reports."""
    return "nothing"


@tool
def count_pages() -> int:
    """Count the pages."""
    return 9


@dataclass
class Case:
    stack: object  # From a side model to the middlewares.
    shows: str  # What the model must have been sent, to prove that they acted.
    rewrites: bool = False
    repeats: bool = False


def plan(number):
    return [{"content": f"Step {number}", "status": "pending"}]


CASES = {
    "summary": Case(
        lambda side: [
            ours.SummarizationMiddleware(side, trigger=("messages", 9), keep=("messages", 3))
        ],
        "The gist",
        rewrites=True,
    ),
    "kept history": Case(
        lambda side: [
            ours.SummarizationMiddleware(
                side, trigger=("messages", 9), keep=("messages", 3), keep_history=True
            )
        ],
        "The gist",
        rewrites=True,
    ),
    "tool output": Case(
        lambda side: [ours.ToolOutputMiddleware(max_tokens=200)], "characters omitted", repeats=True
    ),
    "clearing": Case(
        lambda side: [ours.ContextEditingMiddleware(edits=[ours.ClearToolUsesEdit(600, keep=1)])],
        "[cleared]",
        rewrites=True,
    ),
    "plan": Case(lambda side: [ours.TodoListMiddleware()], "to-do list at this point"),
    "nudge": Case(lambda side: [ours.LoopDetectionMiddleware(repeats=2)], "same", repeats=True),
    "last answer": Case(
        lambda side: [ours.ModelCallLimitMiddleware(run_limit=3, exit_behavior="answer")],
        "Answer now",
        rewrites=True,  # Only where the tools must be dropped. See `test_requests.py`.
    ),
    "selector": Case(
        lambda side: [ours.LLMToolSelectorMiddleware(model=side, max_tools=2)],
        "Page 1",
        rewrites=True,
    ),
    "pseudonyms": Case(
        lambda side: [ours.PIIMiddleware("email", strategy="pseudonymize")], "email"
    ),
    "all": Case(
        lambda side: [
            ours.TodoListMiddleware(),
            ours.ContextEditingMiddleware(edits=[ours.ClearToolUsesEdit(600, keep=1)]),
            ours.PIIMiddleware("email", strategy="pseudonymize"),
            ours.SummarizationMiddleware(side, trigger=("messages", 9), keep=("messages", 3)),
            ours.ToolOutputMiddleware(max_tokens=200),
            ours.LoopDetectionMiddleware(repeats=2),
            ours.ToolCallLimitMiddleware(run_limit=2, exit_behavior="answer"),
            ours.BudgetMiddleware(run_tokens=10**6),
            ours.ModelRetryMiddleware(),
        ],
        "The gist",
        rewrites=True,
        repeats=True,
    ),
}


def reader(repeats):
    """Reads some pages in each turn, and then answers."""
    pages, made = count(1), []

    def reply(call):
        if len(made) == ROUNDS or not can_call(call):
            made.clear()
            return "Done."
        made.append(1)
        return tool_call("read", page=1 if repeats else next(pages))

    return reply


def helper():
    """Writes summaries, and picks other tools each time that it is asked to."""
    others = count()

    def reply(call):
        if "count_pages:" not in call.text:
            return "The gist."
        tools = ["read", ["search", "count_pages"][next(others) % 2]]
        if call.tools:
            return tool_call(call.tool_names[0], tools=tools)
        return json.dumps({"tools": tools})

    return reply


def shown(call):
    return [(message.type, message.text) for message in call.messages]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", CLIENTS)
def test_no_request_is_refused(providers, kind, name):
    case = CASES[name]
    main = Client(providers, kind, reader(case.repeats))
    side = Client(providers, kind, helper(), "-side")
    stack = case.stack(side.model)
    agent = create_agent(
        main.model,
        [read, search, count_pages],
        system_prompt="Be brief.",
        middleware=stack,
        checkpointer=InMemorySaver(),
    )
    # Each client and each case meets both interfaces, and starts both streamed and whole.
    place = list(CLIENTS).index(kind) + list(CASES).index(name)
    run = Runner("ainvoke" if place % 2 else "invoke")
    sent = {False: "", True: ""}
    for number in range(TURNS):
        streamed, earlier_calls = bool((place // 2 + number) % 2), len(main.calls)
        state = turn(run, agent, f"Turn {number}, from {EMAIL}", streamed)
        assert state["messages"][-1].text == "Done."
        sent[streamed] += "".join(call.text for call in main.calls[earlier_calls:])
        if isinstance(stack[0], ours.TodoListMiddleware):
            agent.update_state(on_thread(), {"todos": plan(number + 1)})

    assert providers.refusals == []
    assert_valid_history(state["messages"])
    assert all(case.shows.lower() in text.lower() for text in sent.values())
    if any(isinstance(middleware, ours.PIIMiddleware) for middleware in stack):
        assert EMAIL not in json.dumps(providers.requests)
    if not case.rewrites:
        for earlier, later in pairwise(map(shown, main.calls)):
            assert later[: len(earlier)] == earlier
