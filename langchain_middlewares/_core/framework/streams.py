"""Rewrite what a run streams."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.tracers.event_stream import _AstreamEventsCallbackHandler
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel._tools import StreamToolCallHandler

_STREAMERS = (StreamMessagesHandler, StreamToolCallHandler, _AstreamEventsCallbackHandler)

type RewriteReply = Callable[[object, Any], list[Any]]
"""Given what names a model call and a part of its reply, returns the parts to send instead."""
type RewriteToolEvent = Callable[[dict[str, Any]], list[dict[str, Any]]]


def is_streamed(callbacks: object) -> bool:
    """Whether anyone reads the tokens or the tool events of the calls under these callbacks."""
    return any(isinstance(handler, _STREAMERS) for handler in getattr(callbacks, "handlers", ()))


def rewrite_streams(
    manager: BaseCallbackManager,
    replies: Callable[[], RewriteReply] | None,
    tool_events: RewriteToolEvent | None = None,
) -> bool:
    """Rewrite what the calls under `manager` stream, in every mode and in `astream_events`.

    Each handler that streams gives way to a copy, which shares its books and has another outlet.
    Return whether there was any.
    """
    is_rewritten = False
    for handler in list(manager.handlers):
        twin: Any = copy.copy(handler) if isinstance(handler, _STREAMERS) else None
        if replies and isinstance(handler, StreamMessagesHandler):
            twin.stream = partial(_send_message, handler.stream, replies(), {})
        elif replies and isinstance(handler, _AstreamEventsCallbackHandler):
            twin._send = partial(_send_event, handler._send, replies())
        elif tool_events and isinstance(handler, StreamToolCallHandler):
            twin.stream = partial(_send_tool_event, handler.stream, tool_events)
        else:
            continue
        for handlers in (manager.handlers, manager.inheritable_handlers):
            handlers[:] = [twin if other is handler else other for other in handlers]
        is_rewritten = True
    return is_rewritten


def _send_message(send: Any, rewrite: RewriteReply, runs: dict[int, object], item: Any) -> None:
    namespace, mode, (part, metadata) = item
    runs[id(metadata)] = metadata  # Each run has its own. Holding it keeps the id from reuse.
    for rewritten in rewrite(id(metadata), part):
        send((namespace, mode, (rewritten, metadata)))


def _send_event(send: Any, rewrite: RewriteReply, event: Any, run_type: str) -> None:
    key = {"on_chat_model_stream": "chunk", "on_chat_model_end": "output"}.get(event["event"])
    if key is None or not event["data"][key]:
        send(event, run_type)
        return
    for part in rewrite((event["run_id"], key), event["data"][key]):
        send({**event, "data": {**event["data"], key: part}}, run_type)


def _send_tool_event(send: Any, rewrite: RewriteToolEvent, item: Any) -> None:
    namespace, mode, event = item
    for rewritten in rewrite(event):
        send((namespace, mode, rewritten))
