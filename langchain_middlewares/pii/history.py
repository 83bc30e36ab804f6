"""Tell which messages of a history have been read before, without reading them again."""

import marshal
from collections.abc import Iterable, Sequence
from itertools import compress, count
from operator import ne
from typing import Any

from langchain_core.messages import BaseMessage

_SENT_FIELDS = ("content", "additional_kwargs", "tool_calls", "invalid_tool_calls")


class History:
    """What some messages held when they were last read."""

    def __init__(self) -> None:
        self._snapshots: list[dict[str, Any] | None] = []

    def unread(self, messages: Sequence[BaseMessage]) -> list[int]:
        """Return the positions of the messages that are new, or that a hook has edited in place."""
        changed = compress(count(), map(ne, map(vars, messages), self._snapshots, strict=False))
        return [*changed, *range(len(self._snapshots), len(messages))]

    def note(self, messages: Sequence[BaseMessage], read: Iterable[int]) -> None:
        """Note the messages at some positions as read."""
        resize(self._snapshots, len(messages))
        for position in read:
            self._snapshots[position] = _snapshot(messages[position])

    def forget(self, positions: Iterable[int]) -> None:
        """Have some messages read again."""
        for position in positions:
            self._snapshots[position] = None

    def copy(self) -> History:
        """Return one that can go on by itself."""
        twin = History()
        twin._snapshots = list(self._snapshots)
        return twin


def resize(items: list[Any], length: int) -> None:
    """Cut a list, or fill it up with `None`."""
    del items[length:]
    items += [None] * (length - len(items))


def _snapshot(message: BaseMessage) -> dict[str, Any]:
    snapshot = dict(vars(message))
    for name in _SENT_FIELDS:
        if name in snapshot:
            snapshot[name] = _copied(snapshot[name])
    return snapshot


def _copied(value: Any, depth: int = 0) -> Any:
    """Copy the containers, and share the texts, which then compare by identity."""
    if isinstance(value, list) and depth < 200:
        return [_copied(item, depth + 1) for item in value]
    if isinstance(value, dict) and depth < 200:
        return {key: _copied(item, depth + 1) for key, item in value.items()}
    return value


def fingerprint(message: BaseMessage) -> int | None:
    """Hash all that a model is sent of a message, so that it is known again after a checkpoint."""
    fields = vars(message)
    parts = [fields.get(name) for name in _SENT_FIELDS]
    try:
        return hash((message.type, message.name, marshal.dumps(parts, 2)))
    except ValueError:  # It holds more than plain data.
        return None
