"""Reading a message history, and keeping it valid: one result for each tool call."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast
from uuid import uuid4

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from langgraph.types import Command

NOT_RUN = "not_run"
"""In a result's `response_metadata`: the middleware that answered in place of the tool."""


def tool_error(call: ToolCall, text: str, **metadata: Any) -> ToolMessage:
    """Answer `call` with an error that the model can act on."""
    return ToolMessage(
        text, tool_call_id=call["id"], name=call["name"], status="error", response_metadata=metadata
    )


def not_run(call: ToolCall, text: str, by: str) -> ToolMessage:
    """Answer a call that was kept from running."""
    return tool_error(call, text, **{NOT_RUN: by})


def was_run(result: ToolMessage) -> bool:
    """Whether the tool may have run. Only a mark, ours or LangChain's reviewer's, says not."""
    reviewed = result.additional_kwargs.get("lc_source") == "hitl_interrupt_decision"
    return not reviewed and NOT_RUN not in result.response_metadata


def is_user_message(message: BaseMessage) -> bool:
    """Whether a person wrote this, as opposed to a summary or a notice in the user's role."""
    return message.type == "human" and "lc_source" not in message.additional_kwargs


def current_turn(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """Return what follows the user's last message."""
    for position in range(len(messages), 0, -1):
        if is_user_message(messages[position - 1]):
            return messages[position:]
    return messages


def rounds(messages: Sequence[BaseMessage]) -> Iterator[tuple[AIMessage, dict[Any, ToolMessage]]]:
    """Yield each AI message with its results by call id, newest first."""
    results: dict[Any, ToolMessage] = {}
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            results[message.tool_call_id] = message
        elif isinstance(message, AIMessage):
            yield message, results
            results = {}


def rounds_since(
    messages: Sequence[BaseMessage], message_id: str | None
) -> list[tuple[AIMessage, dict[Any, ToolMessage]]]:
    """Return the rounds from the newest back to that of one AI message, or all for `None`.

    If another middleware has removed or replaced that message, the newest round stands for it.
    """
    found = []
    for message, results in rounds(messages):
        found.append((message, results))
        if message_id and message.id == message_id:
            return found
    return found[:1] if message_id else found


def last_ai_id(messages: Sequence[BaseMessage]) -> str | None:
    """Return the id of the last AI message, giving it one if the graph has yet to."""
    for message, _ in rounds(messages):
        message.id = message.id or str(uuid4())
        return message.id
    return None


def open_calls(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    """Return the last AI message's calls that have no result yet."""
    for message, results in rounds(messages):
        return [call for call in message.tool_calls if call["id"] not in results]
    return []


def map_results[ResultT](result: ResultT, change: Callable[[ToolMessage], ToolMessage]) -> ResultT:
    """Apply `change` to each tool message in what a tool returned: a message, command or list."""
    changed: Any = result
    if isinstance(result, ToolMessage):
        changed = change(result)
    elif isinstance(result, list):
        changed = [map_results(item, change) for item in result]
    elif isinstance(result, Command) and isinstance(result.update, dict):
        update = result.update
        if "messages" not in update:
            return result
        messages = update["messages"]
        listed = convert_to_messages(messages if isinstance(messages, list) else [messages])
        changed = replace(result, update={**update, "messages": map_results(listed, change)})
    return cast(ResultT, changed)


def no_result(call: ToolCall) -> ToolMessage:
    """Answer a call that an earlier run left open."""
    text = "This call was not run, or its result was lost. Check before you repeat it."
    return tool_error(call, text)


def is_valid(messages: Sequence[Any]) -> bool:
    """Whether each tool call is directly followed by its one result."""
    waiting: list[str] = []
    for message in messages:
        kind = message.type
        if kind == "tool":
            if message.tool_call_id not in waiting:
                return False
            waiting.remove(message.tool_call_id)
        elif waiting:
            return False
        elif kind == "ai":
            for call in message.tool_calls:
                waiting.append(call["id"])
            for call in message.invalid_tool_calls:
                waiting.append(call["id"])
    return not waiting


def repaired(
    messages: list[AnyMessage], answer: Callable[[ToolCall], ToolMessage] = no_result
) -> list[AnyMessage]:
    """Give each call one result, right after it. A history that needs nothing is returned as is."""
    if is_valid(messages):
        return messages
    backwards: list[AnyMessage] = []
    later: list[AnyMessage] = []
    for message in reversed(messages):
        if not isinstance(message, AIMessage):
            later.append(message)
            continue
        ids = {call["id"] for call in (*message.tool_calls, *message.invalid_tool_calls)}
        results: dict[Any, ToolMessage] = {}
        others: list[AnyMessage] = []
        for item in reversed(later):
            if isinstance(item, ToolMessage) and item.tool_call_id in ids:
                results.setdefault(item.tool_call_id, item)
            else:
                others.append(item)
        missing = [answer(c) for c in message.tool_calls if c["id"] and c["id"] not in results]
        backwards += reversed([message, *results.values(), *missing, *others])
        later = []
    fixed = (backwards + later)[::-1]
    return messages if fixed == messages else fixed
