"""Models, tools and histories for tests of long contexts."""

import itertools
import random
import re

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool

from langchain_middlewares._core.record.content import to_json
from langchain_middlewares._core.view.tokens import count_messages
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import assert_valid_history

TASK = "Find the {braces} & <markup> bug.  Keep this sentence word for word."
PLAN = [
    {"content": "보고서 읽기", "status": "in_progress"},
    {"content": "Write the fix", "status": "pending"},
]
WORDS = ["the", "old", "river", "ran", "past", "a", "green", "hill", "and", "small", "town"]


def prose(tokens, seed=0):
    """About this many tokens, with the vocabulary or without."""
    return " ".join(random.Random(seed).choices(WORDS, k=tokens))


def marks(text):
    return set(re.findall(r"MARK\d+X", text))


@tool
def read(page: int, tokens: int = 500) -> str:
    """Read a page."""
    return f"MARK{page}X {prose(tokens, page)} END{page}X"


def reads(steps, tokens=500, start=0):
    return [tool_call("read", page=page, tokens=tokens) for page in range(start, start + steps)]


def size_of(call):
    return count_messages([*call.messages, *(SystemMessage(to_json(t)) for t in call.tools)])


def provider(replies, window=None, *, declared=True, usage=None):
    """A model that refuses invalid history and requests over `window`, as providers do.

    `usage` gives the input tokens that it reports for a call.
    """
    replies = itertools.chain(replies, itertools.repeat("done"))

    def reply(call):
        assert_valid_history(call.messages)
        if window and size_of(call) > window:
            return ContextOverflowError("too long")
        return next(replies)

    profile = {"max_input_tokens": window} if window and declared else None
    report = usage and (lambda _: int(usage(model.calls[-1])))
    model = ScriptedModel(reply, profile=profile, count_tokens=report)
    return model


def summarizer(window=None, **options):
    """Numbers its summaries: SUMMARY1X, SUMMARY2X and so on."""
    return provider((f"SUMMARY{n}X" for n in itertools.count(1)), window, **options)


def read_by(model):
    return "\n".join(call.text for call in model.calls)


def chat(turns, tokens=500):
    messages = []
    for turn in range(turns):
        messages += [HumanMessage(f"MARK{turn}X {prose(tokens, turn)}"), AIMessage(f"Reply {turn}")]
    return {"messages": [*messages, HumanMessage(TASK)]}


def tool_round(*pages, tokens=500, name="read"):
    calls = [{"name": name, "args": {"page": page}, "id": f"call{page}"} for page in pages]
    results = [
        ToolMessage(read.func(page, tokens), tool_call_id=f"call{page}", name=name)
        for page in pages
    ]
    return [AIMessage("", tool_calls=calls), *results]


def prefix_rewrites(model):
    """How many requests do not begin with the whole of the request before."""
    views = [
        [(m.type, m.content, getattr(m, "tool_calls", None)) for m in call.messages]
        for call in model.calls
    ]
    return sum(new[: len(old)] != old for old, new in itertools.pairwise(views))


def events(caplog):
    return [r.event for r in caplog.records if getattr(r, "middleware", "tokens") != "tokens"]
