"""Remember something about a message, a tool or a history for as long as it lives."""

import weakref
from collections.abc import Callable, Sequence
from itertools import islice
from operator import is_

from langchain_core.messages import BaseMessage


class Memo[T](dict[int, T]):
    """A dict by `id(owner)`. It keeps no owner alive, and an entry goes when its owner does.

    Messages are unhashable, which rules out `WeakKeyDictionary`. A value must not hold its owner.
    """

    def __init__(self) -> None:
        self._watchers: dict[int, weakref.ref[object]] = {}

    def put(self, owner: object, value: T) -> T:
        """Store `value` under `id(owner)`, and return it."""
        key = id(owner)
        if key not in self._watchers:
            self._watchers[key] = weakref.ref(owner, lambda _: self._forget(key))
        self[key] = value
        return value

    def _forget(self, key: int) -> None:
        self.pop(key, None)
        self._watchers.pop(key, None)


class HistoryMemo[T]:
    """What was worked out about a history before its newest reply, for the next step to build on.

    An entry hangs on that reply and may hold only earlier messages. If one entry held later ones,
    two could keep each other's owners alive for ever.
    """

    def __init__(self) -> None:
        self._by_reply: Memo[tuple[Sequence[BaseMessage], T]] = Memo()

    def get(self, messages: Sequence[BaseMessage]) -> tuple[int, T | None]:
        """Return the length and value of the known start of `messages`, or `(0, None)`."""
        for position in _last_replies(messages):
            if known := self._by_reply.get(id(messages[position])):
                earlier, value = known
                if len(earlier) == position and all(map(is_, earlier, messages, strict=False)):
                    return position, value
        return 0, None

    def put(self, messages: Sequence[BaseMessage], value_for: Callable[[int], T]) -> None:
        """Store `value_for(length)` for the message objects before the newest reply."""
        if replies := _last_replies(messages):
            self._by_reply.pop(id(messages[replies[-1]]), None)
            newest = replies[0]
            self._by_reply.put(messages[newest], (messages[:newest], value_for(newest)))


def _last_replies(messages: Sequence[BaseMessage]) -> list[int]:
    backwards = reversed(range(len(messages)))
    return list(islice((i for i in backwards if messages[i].type == "ai"), 2))
