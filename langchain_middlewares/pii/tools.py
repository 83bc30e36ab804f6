"""Real values into a tool, and clean results out of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.constants import TAG_NOSTREAM
from langgraph.types import Command, Overwrite

from langchain_middlewares._core.boundary.approvals import as_reviewed
from langchain_middlewares._core.record.history import open_calls
from langchain_middlewares.pii.content import Change, in_data
from langchain_middlewares.pii.pseudonyms import Vault


def unknown_placeholders(vault: Vault, request: ToolCallRequest) -> list[str]:
    """Return the placeholders in a call that stand for nothing in this thread."""
    unknown: list[str] = []

    def collect(text: str) -> str:
        unknown.extend(text[a:b] for a, b, value in vault.placeholders_in(text) if value is None)
        return text

    in_data(as_reviewed(request.state, request.tool_call)["args"], collect)
    return unknown


def is_final_answer(request: ToolCallRequest) -> bool:
    """Whether this call's result goes to the user, and not back to the model."""
    direct = request.tool is not None and request.tool.return_direct
    return direct and len(open_calls(request.state["messages"])) == 1


def outside_tools_stream(request: ToolCallRequest) -> ToolCallRequest:
    """Keep a raw result out of `stream_mode="tools"`, which reports it before any hook can act."""
    handlers = getattr(request.runtime.config.get("callbacks"), "handlers", ())
    if request.tool and any(type(h).__name__ == "StreamToolCallHandler" for h in handlers):
        tags = [*(request.tool.tags or ()), TAG_NOSTREAM]
        return request.override(tool=request.tool.model_copy(update={"tags": tags}))
    return request


def clean_error(error: Exception, change: Change) -> None:
    """Clean what an exception prints, in place, so that it keeps its class and traceback."""
    extra = ("strerror", "filename", "filename2") if isinstance(error, OSError) else ()
    for name in ("args", *extra):
        held = getattr(error, name)
        if (clean := in_data(held, change)) is not held:
            setattr(error, name, clean)


def in_update(value: Any, change: Callable[[BaseMessage], BaseMessage]) -> Any:
    """Change each message, of any role, in a tool's result or an agent's input."""
    if isinstance(value, Command):
        return replace(value, update=in_update(value.update, change)) if value.update else value
    if isinstance(value, dict) and "messages" in value:
        return {**value, "messages": _in_messages(value["messages"], change)}
    if isinstance(value, tuple) and len(value) == 2 and value[0] == "messages":
        return "messages", _in_messages(value[1], change)
    if isinstance(value, list):
        return [in_update(item, change) for item in value]
    return change(value) if isinstance(value, BaseMessage) else value


def _in_messages(written: Any, change: Callable[[BaseMessage], BaseMessage]) -> Any:
    """Change what is written to the `messages` key, in any form that its reducer takes."""
    if isinstance(written, Overwrite):
        return Overwrite(_in_messages(written.value, change))
    if not written:
        return written
    listed = convert_to_messages(written if isinstance(written, list) else [written])
    return [change(message) for message in listed]
