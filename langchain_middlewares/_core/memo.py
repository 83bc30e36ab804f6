"""Remember something about a message, a tool or a history for as long as it lives."""

import weakref
from collections.abc import Sequence
from operator import is_
from typing import Generic, TypeVar

T = TypeVar("T")


class Memo(dict[int, T]):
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


class HistoryMemo(Generic[T]):
    """What was worked out about a history, so that the next step need only read what is new.

    An entry goes when the history's first message does, so a value must not hold that message.
    """

    def __init__(self) -> None:
        self._last: Memo[tuple[Sequence[object], T]] = Memo()

    def get(self, messages: Sequence[object]) -> tuple[int, T | None]:
        """Return the length and value of the history that `messages` continue, or `(0, None)`."""
        if messages and (known := self._last.get(id(messages[0]))):
            rest, value = known
            if len(rest) < len(messages) and all(map(is_, rest, messages[1:])):
                return len(rest) + 1, value
        return 0, None

    def put(self, messages: Sequence[object], value: T) -> None:
        """Store `value` for exactly these message objects."""
        if messages:
            self._last.put(messages[0], (messages[1:], value))
