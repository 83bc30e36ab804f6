"""Tell which messages of a history have been read before, without reading them again."""

import marshal
from collections.abc import Iterable, Sequence
from itertools import compress, count
from operator import ne
from typing import Any

from langchain_core.messages import BaseMessage

from langchain_middlewares._core.record.content import snapshot
from langchain_middlewares.pii.content import text_of
from langchain_middlewares.pii.finding.memory import outline

_BLOCK = 64
_MOST_SEARCHES = 500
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


class Outlines:
    """Finds the messages that may hold a newly learnt value, without reading them again."""

    def __init__(self) -> None:
        self._outlines: list[str] = []
        self._blocks: list[str] = []

    def forget_from(self, position: int) -> None:
        """Note that the history has changed from a position on."""
        del self._outlines[position:]
        del self._blocks[position // _BLOCK :]

    def holding(self, learnt: set[str], messages: Sequence[BaseMessage], end: int) -> list[int]:
        """Return the positions before `end` whose outlines hold any of these."""
        if len(learnt) > _MOST_SEARCHES:
            return list(range(end))
        known = len(self._outlines)
        self._outlines += [outline(text_of(message)) for message in messages[known:end]]
        del self._blocks[known // _BLOCK :]
        for start in range(len(self._blocks) * _BLOCK, len(self._outlines), _BLOCK):
            self._blocks.append(" ".join(self._outlines[start : start + _BLOCK]))
        positions = []
        for number, block in enumerate(self._blocks):
            for letters in filter(block.__contains__, learnt):
                inside = range(number * _BLOCK, min(end, (number + 1) * _BLOCK))
                positions += [at for at in inside if letters in self._outlines[at]]
        return positions


def resize(items: list[Any], length: int) -> None:
    """Cut a list, or fill it up with `None`."""
    del items[length:]
    items += [None] * (length - len(items))


def _snapshot(message: BaseMessage) -> dict[str, Any]:
    fields = dict(vars(message))
    for name in _SENT_FIELDS:
        if name in fields:
            fields[name] = snapshot(fields[name])
    return fields


def fingerprint(message: BaseMessage) -> int | None:
    """Hash all that a model is sent of a message, so that it is known again after a checkpoint."""
    fields = vars(message)
    parts = [fields.get(name) for name in _SENT_FIELDS]
    try:
        return hash((message.type, message.name, marshal.dumps(parts, 2)))
    except ValueError:  # It holds more than plain data.
        return None
