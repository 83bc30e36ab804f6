"""Make the history that a model is sent valid: one result for each tool call, right after it."""

from dataclasses import dataclass, field
from typing import Any, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AnyMessage, convert_to_messages

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.record.history import is_valid, repaired

_SHORTHANDS = frozenset({dict, tuple, list, str})


@dataclass
class _LastValid:
    messages: list[AnyMessage] = field(default_factory=list)


def with_valid_history(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Repair a request, reading only what has been added since the last valid one."""
    last = current_step().invocation.note(_LastValid)
    messages, known = request.messages, len(last.messages)
    if messages[:known] != last.messages:
        known = 0
    if not _SHORTHANDS.isdisjoint(map(type, messages[known:])):  # A hook may add these.
        messages = cast("list[AnyMessage]", convert_to_messages(messages))
    if is_valid(messages[known:]):
        last.messages = list(messages)
    else:
        messages = repaired(messages)
    return request if messages is request.messages else request.override(messages=messages)
