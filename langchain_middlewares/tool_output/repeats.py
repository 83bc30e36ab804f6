"""Point to an earlier result in place of showing it again."""

from collections.abc import Callable
from typing import NamedTuple

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares._core.record.content import to_json
from langchain_middlewares._core.view.excerpts import with_text, word_start
from langchain_middlewares._core.view.growing import folded

type TextOf = Callable[[ToolMessage], str | None]
"""Gives the text by which to compare a result, or `None` if it is always to be shown."""

_SHORTEST = 400  # A pointer to a shorter result saves next to nothing.
_LONGEST_CALL = 120


class _Seen(NamedTuple):
    text_of: TextOf
    shown: list[AnyMessage]
    first_calls: dict[tuple[str, str], tuple[AIMessage, int]]
    """For each status and text, the reply whose call first gave it, and that call's position."""


def without_repeats(messages: list[AnyMessage], text_of: TextOf) -> list[AnyMessage]:
    """Replace each result that an earlier one in `messages` already shows."""
    return folded(messages, _Seen(text_of, [], {}), _extend).shown


def _extend(earlier: _Seen, messages: list[AnyMessage]) -> _Seen:
    shown, first_calls = list(earlier.shown), dict(earlier.first_calls)
    calls: dict[str | None, tuple[AIMessage, int]] = {}
    for message in messages:
        if message.type == "ai":
            calls = {call["id"]: (message, n) for n, call in enumerate(message.tool_calls)}
        elif message.type == "tool" and message.tool_call_id in calls:
            text = earlier.text_of(message) or ""
            key = message.status, text
            if key in first_calls:
                message = _pointer(message, *first_calls[key])
            elif len(text) >= _SHORTEST:
                first_calls[key] = calls[message.tool_call_id]
        shown.append(message)
    return _Seen(earlier.text_of, shown, first_calls)


def _pointer(result: ToolMessage, reply: AIMessage, position: int) -> ToolMessage:
    [safe] = conceal([reply])  # Only the whole reply knows where its placeholders stood.
    first = safe.tool_calls[position]
    arguments = to_json(first["args"])
    if len(arguments) > _LONGEST_CALL:
        arguments = arguments[: word_start(arguments, _LONGEST_CALL)] + "..."
    text = f"[The same as an earlier result, shown above: that of {first['name']}({arguments})]"
    return result.model_copy(update={"content": with_text(result, text)})
