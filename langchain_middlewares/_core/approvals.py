"""What other middlewares need to know of a reviewer's decisions."""

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolCall

from langchain_middlewares._core.stack import State, notes

EDITS_KEY = "hitl_edited_tool_calls"
PENDING_KEY = "hitl_pending_review"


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


def approved_call(request: ToolCallRequest) -> ToolCall | None:
    """Return what a person approved. An outer layer can tell once its handler has run."""
    return notes(request.state).get("approved")


def allow_repeats(request: ToolCallRequest) -> None:
    """Let one approval cover several attempts, because the developer named the tool for retries."""
    notes(request.state)["repeatable"] = True


def may_repeat(request: ToolCallRequest) -> bool:
    """Whether this call may be attempted again."""
    return approved_call(request) is None or "repeatable" in notes(request.state)
