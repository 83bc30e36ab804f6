"""What other middlewares need to know of a reviewer's decisions."""

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolCall

from langchain_middlewares._core.stack import State, notes

EDITS_KEY = "hitl_edited_tool_calls"


def as_reviewed(state: State, call: ToolCall) -> ToolCall:
    """Return the call that will run: the model's, or the one a reviewer edited it into."""
    edit = (state.get(EDITS_KEY) or {}).get(call["id"])
    return {**call, "name": edit["name"], "args": edit["args"]} if edit else call


def mark_approved(request: ToolCallRequest) -> None:
    """Tell the other layers of this tool call that a person approved it."""
    notes(request.state)["approved"] = True


def is_approved(request: ToolCallRequest) -> bool:
    """Whether a person approved this call. An outer layer can tell once its handler has run."""
    return "approved" in notes(request.state)
