"""Find values in one thread: by each policy's detector, and by the memory of those found before."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sized
from functools import partial
from itertools import islice

from langchain.agents.middleware import PIIMatch

from langchain_middlewares.pii.finding.detector import match_at
from langchain_middlewares.pii.finding.memory import Memory
from langchain_middlewares.pii.policy import Policy


class Recent[T: Sized]:
    """A cache for the whole process. It is for hashes and positions, and never for a value."""

    def __init__(self, most_items: int) -> None:
        self._entries: OrderedDict[int, T] = OrderedDict()
        self._room = most_items
        self._lock = threading.Lock()
        self.get = self._entries.get

    def put(self, key: int, value: T, replacing: int = 0) -> None:
        """Store a value, and let the oldest go if there is no room."""
        with self._lock:
            self._drop(key)
            self._drop(replacing)
            self._entries[key] = value
            self._room -= len(value) + 1
            while self._room < 0 and len(self._entries) > 1:
                self._drop(next(iter(self._entries)))

    def _drop(self, key: int) -> None:
        if key in self._entries:
            self._room += len(self._entries.pop(key)) + 1


_spans: Recent[tuple[tuple[str, int, int], ...]] = Recent(200_000)


def newest[T](entries: dict[str, T], known: int) -> dict[str, T]:
    """Return what was added to a dict after its first `known` entries."""
    return dict(islice(reversed(entries.items()), len(entries) - known))


class Finder:
    """Tool calls that run side by side share it. `digests` is what `Memory` stores."""

    def __init__(self, key: bytes, digests: dict[str, str], *, inside_ids: bool) -> None:
        self._inside_ids = inside_ids
        self.digests = digests
        self.memory = Memory(key, digests)
        self._learnt: set[tuple[str, str]] = set()
        self.version = hash((key, inside_ids)) + sum(map(hash, digests))
        """The same for the same memory, in whatever order it was learnt."""
        self.lessons: list[set[str]] = []
        """The outlines learnt each time that the memory grew. Earlier texts may hold them."""
        self.lock = threading.RLock()

    def detect(self, policy: Policy, text: str, label: str) -> list[PIIMatch]:
        """Return what a policy's detector finds."""
        return _cached((policy.serial, label), text, lambda: policy.find(text, label))

    def recall(self, text: str) -> list[PIIMatch]:
        """Return the values that the thread has seen before."""
        if not self.digests:
            return []
        find = partial(self.memory.find, text, inside_ids=self._inside_ids)
        return _cached(self.version, text, find)

    def learn(self, matches: Iterable[PIIMatch]) -> None:
        """Remember what a detector found."""
        with self.lock:
            new = [m for m in matches if (m["type"], m["value"]) not in self._learnt]
            self._learnt.update((match["type"], match["value"]) for match in new)
            known = len(self.digests)
            lesson = self.memory.learn(new)
            if lesson:
                self.version += sum(map(hash, newest(self.digests, known)))
                self.lessons.append(lesson)


def _cached(scope: object, text: str, find: Callable[[], list[PIIMatch]]) -> list[PIIMatch]:
    key = hash((scope, text, len(text)))
    spans = _spans.get(key)
    if spans is not None:
        return [match_at(text, *span) for span in spans]
    matches = find()
    _spans.put(key, tuple((match["type"], match["start"], match["end"]) for match in matches))
    return matches
