"""Remember something about a message or a tool for as long as it lives."""

import weakref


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
