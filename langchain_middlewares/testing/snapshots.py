"""Plain copies of live values, so that they can be compared later."""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from langchain.agents.middleware import ModelRequest, ToolCallRequest
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from pydantic import BaseModel

_MAX_DEPTH = 12
_IDS_AND_TIMINGS = r"[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}|\d+\.\d+(e-\d+)?|\d+ ?ms\b"


def snapshot(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """Copy the data in `value`. A live object, such as a client, stands for itself."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, BaseTool):
        return (value.name, value.description)
    if depth and not isinstance(value, Runnable):
        if isinstance(value, BaseModel):
            return snapshot(vars(value), depth)
        if isinstance(value, Mapping):
            return {key: snapshot(item, depth - 1) for key, item in list(value.items())}
        if isinstance(value, list | tuple):
            return [snapshot(item, depth - 1) for item in value]
        if isinstance(value, set):
            return set(value)
    return id(value)


def inputs_of(given: Any) -> dict[str, Any]:
    """Copy what a hook was given, under the names that its author uses."""
    if not isinstance(given, ModelRequest | ToolCallRequest):
        return {f"state[{key!r}]": snapshot(value) for key, value in given.items()}
    parts = {part.name: getattr(given, part.name) for part in fields(given)}
    state = {f"request.{name}": value for name, value in inputs_of(parts.pop("state")).items()}
    return {f"request.{name}": snapshot(value) for name, value in parts.items()} | state


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """Return the keys whose values differ, or that only one side has."""
    return [
        key
        for key in {**one, **other}
        if key not in one or key not in other or [one[key]] != [other[key]]  # Lists: NaN is NaN.
    ]


def gist(value: Any) -> str:
    """Describe `value`, less the ids and timings that differ between any two runs."""
    return re.sub(_IDS_AND_TIMINGS, "#", repr(_essence(value, _MAX_DEPTH)))


def _essence(value: Any, depth: int) -> Any:
    if not depth:
        return ...
    if isinstance(value, BaseMessage):
        calls = [(call["name"], call["args"]) for call in getattr(value, "tool_calls", ())]
        failed = ["error"] if getattr(value, "status", None) == "error" else []
        return (value.type, value.content, *calls, *failed)
    if isinstance(value, Mapping):
        return {key: _essence(value[key], depth - 1) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [_essence(item, depth - 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    is_data = isinstance(value, str | int | float | BaseModel | None) or is_dataclass(value)
    return value if is_data else type(value).__name__
