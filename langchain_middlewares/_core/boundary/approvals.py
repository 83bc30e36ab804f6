"""What other middlewares need to know of a reviewer's decisions."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from langchain_core.messages import ToolCall

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.step import State, Step

EDITS_KEY = "hitl_edited_tool_calls"
PENDING_KEY = "hitl_pending_review"

# The tool calls under way that want to hear of approvals inside them.
_watchers: ContextVar[tuple[Step, ...]] = ContextVar("approval_watchers", default=())


def as_reviewed(state: State, call: ToolCall) -> ToolCall:
    """Return the call that will run: the model's, or the one a reviewer edited it into."""
    edit = (state.get(EDITS_KEY) or {}).get(call["id"])
    return {**call, "name": edit["name"], "args": edit["args"]} if edit else call


def awaits_review(state: State, call: ToolCall) -> bool:
    """Whether `call` is in a batch that no reviewer has decided, and so cannot have run."""
    return call["name"] in (state.get(PENDING_KEY) or {}).get("schemas", ())


def mark_approved() -> None:
    """Tell the layers round the running code that it acts on a person's approval."""
    for step in (current_step(), *_watchers.get()):
        step.holds_approval = True


@contextmanager
def watching_approvals() -> Iterator[None]:
    """Hear of approvals in an agent inside this tool, which a retry would run again."""
    token = _watchers.set((*_watchers.get(), current_step()))
    try:
        yield
    finally:
        _watchers.reset(token)


def may_repeat() -> bool:
    """Whether this call may be attempted again."""
    step = current_step()
    return step.is_repeatable or not step.holds_approval
