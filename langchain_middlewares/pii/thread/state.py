"""What a thread remembers, and how that is kept in its state.

The state holds a random key and a few pages of JSON, one for each step that found something new.
They are read once an `invoke`, so a step costs the same however many values are known.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentState, PIIMatch
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import BaseMessage

from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.step import State, merge
from langchain_middlewares.pii.finding.detector import builtin_name, match_at
from langchain_middlewares.pii.policy import Policies, Policy
from langchain_middlewares.pii.thread.finder import Finder, newest
from langchain_middlewares.pii.thread.pseudonyms import Pseudonyms

STATE_KEY = "pii_memory"
"""In state. A reply's `response_metadata` has under the same name what must outlive the state."""
_MAPPING_KEY = "pii_pseudonyms"


def _merge_mappings(old: dict[str, Any], new: dict[str, Any] | BaseMessage) -> dict[str, Any]:
    added = new.additional_kwargs if isinstance(new, BaseMessage) else new
    return {**added, **old, "values": {**added.get("values", {}), **old.get("values", {})}}


class PIIState(AgentState[Any]):
    """`pii_pseudonyms` is only read: it is where release 0.1.0 kept a thread's placeholders."""

    pii_memory: NotRequired[Annotated[dict[str, str], PrivateStateAttr, merge]]
    pii_pseudonyms: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, _merge_mappings]]


class Pages:
    """Cuts what some growing dicts have gained into pages."""

    def __init__(self, **parts: dict[str, str]) -> None:
        self._parts = parts
        self._sizes = {name: len(part) for name, part in parts.items()}

    def cut(self) -> dict[str, str]:
        """Return a page under a new name, or nothing if nothing has been added."""
        page = {}
        for name, part in self._parts.items():
            if len(part) > self._sizes[name]:
                page[name] = newest(part, self._sizes[name])
                self._sizes[name] = len(part)
        return {os.urandom(4).hex(): json.dumps(page, separators=(",", ":"))} if page else {}


class Thread:
    """All steps of one `invoke` share it, and each one saves what the state still lacks.

    `outer` has the threads of the agents that this one runs inside, nearest first.
    """

    def __init__(
        self, policies: Policies, state: State, context: object = None, outer: Sequence[Thread] = ()
    ) -> None:
        self.policies, self.outer = policies, outer
        stored: dict[str, str] = state.get(STATE_KEY) or {}
        self.is_new = not stored
        """Whether the history has yet to be read from its start."""
        mapping: dict[str, Any] = {}
        if self.is_new:
            stored = carried_by(state.get("messages", ()))
            mapping = state.get(_MAPPING_KEY) or _carried_mapping(state.get("messages", ()))
        self.key: str = stored.get("key") or mapping.get("key") or os.urandom(16).hex()
        parts = _read(stored)
        self._markers = parts["markers"]
        self._marker_shapes = set(map(_shape_of, self._markers))
        types = [name for p in policies for name in p.strategies if not p.is_one_way(name)]
        values = parts["values"] | mapping.get("values", {})
        self.pseudonyms = Pseudonyms(self.key, values, parts["firsts"], types)
        secret = b"".join([self.key.encode(), *sorted(p.hash_key or b"" for p in policies)])
        inside_ids = "person" in map(builtin_name, types)
        self.finder = Finder(secret, parts["digests"], inside_ids=inside_ids)
        self.cleaned: dict[int | None, int] = {}
        """By fingerprint, the messages cleaned for the record, and how many lessons that knew."""
        self._unsaved = {"key": self.key, **stored} if self.is_new else {}
        self._pages = Pages(
            digests=self.finder.digests, markers=self._markers, values=self.pseudonyms.values
        )
        self._pages_to_carry = Pages(
            digests=self.finder.digests, markers=self._markers, firsts=parts["firsts"]
        )
        if mapping:
            self._unsaved["mapping"] = json.dumps({"values": mapping["values"]})
            self.finder.learn(_mapped(mapping["values"], types))
        for policy in policies:
            self.finder.learn(_known_values(policy, context))

    def placeholder(self, match: PIIMatch) -> str:
        """Return a value's placeholder, which is made if it is new."""
        for thread in self.outer:  # It is restored in what they read, perhaps with no label.
            thread.finder.learn([match])
        with self.finder.lock:
            return self.pseudonyms.placeholder(match["type"], match["value"])

    def add_marker(self, marker: str) -> None:
        """Note what has been put in a tool result, in place of a value that is now gone."""
        with self.finder.lock:
            self._markers[marker] = ""
            self._marker_shapes.add(_shape_of(marker))

    def marker_in(self, text: str) -> str | None:
        """Return such a marker if the text holds one. A hash has one for each value."""
        for head, length in list(self._marker_shapes):
            start = text.find(head)
            while start >= 0:
                if text[start : start + length] in self._markers:
                    return text[start : start + length]
                start = text.find(head, start + 1)
        return None

    def unsaved(self, state: State) -> dict[str, str]:
        """Return the pages that `state` lacks, those of steps that failed included."""
        stored = state.get(STATE_KEY) or {}
        with self.finder.lock:
            pages = self._unsaved | self._pages.cut()
            self._unsaved = {name: page for name, page in pages.items() if name not in stored}
            return self._unsaved

    def digests_to_carry(self) -> dict[str, str]:
        """Return a page of what has been learnt since the last, with no value in it."""
        with self.finder.lock:
            return self._pages_to_carry.cut()


def _shape_of(marker: str) -> tuple[str, int]:
    return marker[:2], len(marker)


def _read(stored: Mapping[str, str]) -> dict[str, dict[str, str]]:
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    for name, page in stored.items():
        if name != "key":
            for part, entries in json.loads(page).items():
                parts[part].update(entries)
    return parts


def carried_by(messages: Sequence[BaseMessage]) -> dict[str, str]:
    """Gather what the replies carry, since a parent graph or a caller keeps only messages."""
    stored: dict[str, str] = {}
    for message in messages:
        carried = message.response_metadata.get(STATE_KEY)
        if carried and carried["key"] == stored.get("key", carried["key"]):
            stored |= carried
    return stored


def _carried_mapping(messages: Sequence[BaseMessage]) -> dict[str, Any]:
    mappings = (message.response_metadata.get(_MAPPING_KEY) for message in reversed(messages))
    return next(filter(None, mappings), {})


def _mapped(values: Mapping[str, str], types: Sequence[str]) -> Iterator[PIIMatch]:
    by_label = {pii_type.upper(): pii_type for pii_type in types}
    for name, value in values.items():
        label = name.rpartition("_")[0]
        yield match_at(value, by_label.get(label, label.lower()), 0, len(value))


def _known_values(policy: Policy, context: object) -> Iterator[PIIMatch]:
    if policy.known_values is None or context is None:
        return
    known = policy.known_values(context) or {}
    if not isinstance(known, Mapping):
        raise MisconfiguredError(
            "known_values must return a dict from types to values, such as "
            f'{{"person": name}}, got {type(known).__name__}.'
        )
    for pii_type, values in known.items():
        listed = values if isinstance(values, list | tuple | set | frozenset) else [values]
        for value in map(str, filter(None, listed)):
            yield match_at(value, pii_type, 0, len(value))
