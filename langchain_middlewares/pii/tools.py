"""Keep a tool call from running with a placeholder or a marker where a value should be."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import BaseMessage

from langchain_middlewares._core.boundary.approvals import as_reviewed
from langchain_middlewares.pii.access import ToolAccess
from langchain_middlewares.pii.content import Walker, text_of
from langchain_middlewares.pii.errors import PIIScanError
from langchain_middlewares.pii.output import CleanedStream
from langchain_middlewares.pii.replacing import Replacer, Rules
from langchain_middlewares.pii.restoring import Restorer
from langchain_middlewares.pii.stream import Field
from langchain_middlewares.pii.thread import Thread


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
        access = ToolAccess(thread.policies, [history], [request.tool] if request.tool else [])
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


class ToolEvents:
    """Cleans the events of `stream_mode="tools"`, which report a result before any hook can act."""

    def __init__(self, rules: Rules, keys: Sequence[str]) -> None:
        self._keys = keys
        self._replacer: Walker = Replacer(rules, Counter())
        self._stream = CleanedStream(rules, may_block=False)
        self._outputs: dict[str, Field] = {}

    def __call__(self, event: dict[str, Any]) -> list[dict[str, Any]]:
        """Return what to send for an event."""
        call_id, delta = event["tool_call_id"], event.get("delta")
        if isinstance(delta, str):
            text = self._outputs.setdefault(call_id, self._stream.text()).feed(delta)
            return [{**event, "delta": text}] if text else []
        events = []
        if "delta" not in event and call_id in self._outputs:
            rest = self._outputs.pop(call_id).feed("", final=True)
            if rest:
                events.append(
                    {"event": "tool-output-delta", "tool_call_id": call_id, "delta": rest}
                )
        clean = {key: self._clean(event[key]) for key in self._keys if key in event}
        return [*events, event | clean]

    def _clean(self, value: Any) -> Any:
        try:
            return self._replacer.data(value)
        except PIIScanError as error:
            return f"[This was withheld. {error}]"
