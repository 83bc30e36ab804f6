"""Keep a tool call from running with a placeholder or a marker where a value should be."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import BaseMessage

from langchain_middlewares._core.boundary.approvals import as_reviewed
from langchain_middlewares.pii.content import text_of
from langchain_middlewares.pii.restoring.access import ToolAccess
from langchain_middlewares.pii.restoring.reply import Restorer
from langchain_middlewares.pii.thread.state import Thread


class Objection(NamedTuple):
    """Why a call is not run: the event to report, and what the model is told."""

    event: str
    text: str


def checked(
    thread: Thread, request: ToolCallRequest, history: Sequence[BaseMessage]
) -> tuple[ToolCallRequest, Objection | None]:
    """Restore what a reply has not: a hook may make a call, and release 0.1.0 stored them so."""
    call = request.tool_call
    if thread.pseudonyms.values:
        access = ToolAccess(thread, [history], [request.tool] if request.tool else [])
        args = Restorer(thread, access).arguments(call["args"], call["name"])
        if args is not call["args"]:
            request = request.override(tool_call={**call, "args": args})
    reviewed = as_reviewed(request.state, request.tool_call)
    return request, objection_to(thread, reviewed["name"], reviewed["args"], history)


def objection_to(
    thread: Thread, tool: str, args: Any, history: Sequence[BaseMessage] | None
) -> Objection | None:
    """Check arguments that have been restored. With no `history`, unknown placeholders pass."""
    text = text_of(args)
    for found in thread.pseudonyms.find(text):
        written = text[found.start : found.end]
        if found.value is not None:
            return Objection(
                "value not allowed",
                f"Not run: the tool {tool} may not receive {written}. "
                "Leave it out, or tell the user that this tool has no access to it.",
            )
        if history is not None and not _was_read(written, history):
            reason = f"Not run: {written} stands for no value in this conversation."
            return Objection("unknown placeholder", reason)
    marker = thread.marker_in(text)
    if marker:
        return Objection(
            "marker in call",
            f"Not run: {marker} stands for a value that was removed from a tool's result, so "
            "this call would put it in place of the real one. Leave that part alone, for "
            "example with a smaller edit.",
        )
    return None


def _was_read(text: str, history: Sequence[BaseMessage]) -> bool:
    """Whether a file or a page really holds what looks like a placeholder."""
    results = (m for m in history if m.type == "tool" and getattr(m, "status", "") != "error")
    return any(text in text_of(result) for result in results)
