"""What other middlewares need to know of a reviewer's decisions."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolCall

from langchain_middlewares._core.stack import State, notes

EDITS_KEY = "hitl_edited_tool_calls"
PENDING_KEY = "hitl_pending_review"

# The notes of the tool calls under way that want to hear of approvals inside them.
_watchers: ContextVar[tuple[dict[str, Any], ...]] = ContextVar("approval_watchers", default=())


def as_reviewed(state: State, call: ToolCall) -> ToolCall:
    """Return the call that will run: the model's, or the one a reviewer edited it into."""
    edit = (state.get(EDITS_KEY) or {}).get(call["id"])
    return {**call, "name": edit["name"], "args": edit["args"]} if edit else call


def awaits_review(state: State, call: ToolCall) -> bool:
    """Whether `call` is in a batch that no reviewer has decided, and so cannot have run."""
    return call["name"] in (state.get(PENDING_KEY) or {}).get("schemas", ())


def mark_approved(request: ToolCallRequest, call: ToolCall) -> None:
    """Tell the other layers of this tool call that a person approved `call`."""
    notes(request.state)["approved"] = call
    for watcher in _watchers.get():
        watcher["holds_approval"] = True


@contextmanager
def watching_approvals(request: ToolCallRequest) -> Iterator[None]:
    """Hear of approvals in an agent inside this tool, which a retry would run again."""
    token = _watchers.set((*_watchers.get(), notes(request.state)))
    try:
        yield
    finally:
        _watchers.reset(token)


def approved_call(request: ToolCallRequest) -> ToolCall | None:
    """Return what a person approved. An outer layer can tell once its handler has run."""
    return notes(request.state).get("approved")


def allow_repeats(request: ToolCallRequest) -> None:
    """Let one approval cover several attempts, because the developer named the tool for retries."""
    notes(request.state)["repeatable"] = True


def may_repeat(request: ToolCallRequest) -> bool:
    """Whether this call may be attempted again."""
    shared = notes(request.state)
    return "repeatable" in shared or not ("approved" in shared or "holds_approval" in shared)
