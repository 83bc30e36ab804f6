"""What has been read before, so that the work of a step follows what is new in it.

Nothing here outlives a thread's messages but hashes.
"""

import copy
import marshal
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from langchain_middlewares._core.memo import Memo

_MOST_FINGERPRINTS = 200_000
_clean_fingerprints: set[int] = set()
_content = attrgetter("content")


def fingerprint(scope: int, message: BaseMessage) -> int | None:
    """Hash all that is cleaned of a message, so that it is known again after a checkpoint."""
    content, kind = message.content, message.type
    parts: Any = message.additional_kwargs
    if kind == "ai":
        parts = parts, message.tool_calls, message.invalid_tool_calls  # type: ignore[attr-defined]
    try:
        text = content if isinstance(content, str) else marshal.dumps(content, 2)
        return hash((scope, kind, message.name, text, marshal.dumps(parts, 2) if parts else None))
    except ValueError:  # It holds more than plain data.
        return None


def is_clean(scope: int, message: BaseMessage) -> bool:
    """Whether an equal message has been marked."""
    return fingerprint(scope, message) in _clean_fingerprints


def mark_clean(scope: int, message: BaseMessage) -> None:
    """Note that the policies of `scope` have nothing to change in this message."""
    if len(_clean_fingerprints) >= _MOST_FINGERPRINTS:
        _clean_fingerprints.clear()
    if (key := fingerprint(scope, message)) is not None:
        _clean_fingerprints.add(key)


class Prefix(NamedTuple):
    """The start of a history, what its messages held, and the same messages cleaned."""

    messages: list[Any]
    contents: list[Any]  # Hooks edit these in place.
    clean: list[Any]

    def starts(self, messages: list[Any]) -> bool:
        """Whether a history still starts like this. Lists compare by identity first, in C."""
        start = messages[: len(self.messages)]
        return start == self.messages and list(map(_content, start)) == self.contents

    def extended(self, messages: list[Any], clean: list[Any]) -> Prefix:
        """Return the prefix for these messages, which start with this one's."""
        added = map(_content, messages[len(self.messages) :])
        contents = [held if isinstance(held, str) else copy.deepcopy(held) for held in added]
        return Prefix(messages, self.contents + contents, clean)


class Bookmark:
    """The prefixes that have been read of one history, each with its scope, by reader.

    They hang on the newest reply and end before it, so they go when the history does.
    """

    _by_reply: Memo[dict[str, tuple[int, Prefix]]] = Memo()

    def __init__(self, stored: Sequence[BaseMessage], scope: int, reader: str) -> None:
        replies = (message for message in reversed(stored) if message.type == "ai")
        self._reply, self._scope, self._reader = next(replies, None), scope, reader
        prefixes = self._by_reply.get(id(self._reply))
        if prefixes is None and self._reply is not None:
            earlier = self._by_reply.pop(id(next(replies, None)), {})
            prefixes = self._by_reply.put(self._reply, earlier)
        self._prefixes = {} if prefixes is None else prefixes

    def recall(self, messages: list[Any]) -> Prefix:
        """Return the part of `messages` that needs no reading, trying this reader's own first."""
        entries = sorted(self._prefixes.copy().items(), key=lambda entry: entry[0] != self._reader)
        for _, (scope, prefix) in entries:
            if scope == self._scope and prefix.starts(messages):
                return prefix
        return Prefix([], [], [])

    def move(self, known: Prefix, messages: list[Any], clean: list[Any]) -> None:
        """Note that `messages` have been read, up to the newest reply, which hooks still edit."""
        if self._reply is None:
            return
        for end in reversed(range(len(known.messages), len(messages))):
            if messages[end].id == self._reply.id:
                prefix = known.extended(messages[:end], clean[:end])
                self._prefixes[self._reader] = self._scope, prefix
                return
