"""One thread's placeholders, and the values behind them.

A placeholder is a digest of its value under the thread's random key. So parallel tool calls agree
on it without seeing each other, and it means nothing in any other thread.
"""

import hmac
import os
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentState, PIIMatch
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables.config import ensure_config
from langgraph.config import get_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.graph.message import push_message

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.framework import configured
from langchain_middlewares._core.step import State
from langchain_middlewares.pii.finding.detector import identity, match_at
from langchain_middlewares.pii.finding.text import compiled

STATE_KEY = "pii_pseudonyms"

# Models drop brackets and change case, so the digest alone identifies a placeholder.
_PLACEHOLDER = r"(\[)?(?<![A-Za-z0-9])(?i:({names})_([0-9a-f]{{8,12}}))(?![0-9A-Za-z])(?(1)\])"
_SHAPE = r"\[?(?i:(?:{names})_[0-9a-f]{{8,12}})"


def _add(old: dict[str, Any], new: dict[str, Any] | BaseMessage) -> dict[str, Any]:
    added = new.additional_kwargs if isinstance(new, BaseMessage) else new
    merged = {**added, **old}
    for part in ("values", "literals"):
        merged[part] = {**added.get(part, {}), **old.get(part, {})}
    return merged


class PseudonymState(AgentState[Any]):
    """`key`; `values` by placeholder; and `literals`, the values that only context gives away."""

    pii_pseudonyms: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, _add]]


def label_of(pii_type: str) -> str:
    """Return the part of a placeholder that names its type."""
    return compiled(r"[^A-Z_]").sub("", pii_type.upper()) or "PII"


def _is_checkpointed() -> bool:
    return bool(ensure_config()["configurable"].get(CONFIG_KEY_CHECKPOINTER))


def _fresh_mapping(state: State) -> dict[str, Any]:
    """Begin a mapping. With no checkpointer, go on from the one that the history carries."""
    for message in () if _is_checkpointed() else reversed(state.get("messages", ())):
        if carried := message.response_metadata.get(STATE_KEY):
            return _add({}, carried)
    return {"key": os.urandom(16).hex(), "values": {}, "literals": {}}


class Vault:
    """The mapping as one step sees it: what the thread has stored, and what this step adds."""

    def __init__(self, state: State, labels: list[str]) -> None:
        self._stored: dict[str, Any] = state.get(STATE_KEY) or {}
        self._notes = current_step().note(dict[str, Any], STATE_KEY)
        if STATE_KEY not in self._notes:
            key = self._stored.get("key")
            self._notes[STATE_KEY] = _add({}, {"key": key}) if key else _fresh_mapping(state)
        self._added: dict[str, Any] = self._notes[STATE_KEY]
        self.key: str = self._added["key"]
        self._labels = labels
        names = "|".join(labels)
        self._pattern = compiled(_PLACEHOLDER.format(names=names))
        self.shape = _SHAPE.format(names=names)

    @property
    def has_additions(self) -> bool:
        """Whether this step has minted anything. It is lost if the step fails."""
        return bool(self._added["values"])

    def _value_of(self, name: str) -> str | None:
        value: str | None = self._stored.get("values", {}).get(name)
        return value or self._added["values"].get(name)

    def placeholder(self, match: PIIMatch, *, self_evident: bool) -> str:
        """Return the value's placeholder, minting it if it is new."""
        pii_type, value = match["type"], match["value"]
        same = identity(pii_type, value)
        digest = hmac.digest(self.key.encode(), same.encode(errors="replace"), "sha256").hex()
        label = label_of(pii_type) if label_of(pii_type) in self._labels else "PII"
        name = f"{label}_{digest[:8]}"
        if identity(pii_type, self._value_of(name) or value) != same:
            name = f"{label}_{digest[:12]}"
        if self._value_of(name) is None:
            self._added["values"][name] = value
        if not self_evident and value not in self._stored.get("literals", ()):
            self._added["literals"][value] = pii_type
            self._index(self._literals, value, pii_type)
        return f"[{name}]"

    def placeholders_in(self, text: str, start: int = 0) -> Iterator[tuple[int, int, str | None]]:
        """Yield the span of each placeholder, with its value if this thread has one."""
        if "_" in text:
            for match in self._pattern.finditer(text, start):
                value = self._value_of(f"{match[2].upper()}_{match[3].lower()}")
                if value is not None or match[1]:
                    yield *match.span(), value

    @cached_property
    def _literals(self) -> dict[str, dict[int, dict[str, str]]]:
        """Types by value, by length, by first two characters: a look-up costs the same for many."""
        index: dict[str, dict[int, dict[str, str]]] = {}
        for source in (self._stored, self._added):
            for value, pii_type in source.get("literals", {}).items():
                self._index(index, value, pii_type)
        return index

    @staticmethod
    def _index(index: dict[str, dict[int, dict[str, str]]], value: str, pii_type: str) -> None:
        index.setdefault(value[:2], {}).setdefault(len(value), {})[value] = pii_type

    def literals_in(self, text: str) -> Iterator[PIIMatch]:
        """Find known values again, where a tool or an answer repeats them without their context."""
        if not self._literals:
            return
        for word in compiled(r"[A-Za-z]+|[0-9]+|\S").finditer(text):
            start = word.start()
            for length, types in self._literals.get(text[start : start + 2], {}).items():
                end = start + length
                pii_type = types.get(text[start:end])
                if pii_type and not compiled(r"[A-Za-z]{2}|\d\d").match(text, end - 1):
                    yield match_at(text, pii_type, start, end)

    def carried_on[MessageT: BaseMessage](self, answer: MessageT) -> MessageT:
        """With no checkpointer, the caller keeps the history, so the mapping goes out in it."""
        if _is_checkpointed() or not (self._stored.get("values") or self.has_additions):
            return answer
        metadata = {**answer.response_metadata, STATE_KEY: _add(self._stored, self._added)}
        return answer.model_copy(update={"response_metadata": metadata})

    def update(self) -> dict[str, Any]:
        """Return the additions as a node's state update."""
        is_news = self._added["values"] or self._added["literals"] or not self._stored
        return {STATE_KEY: self._added} if is_news else {}

    def save(self) -> None:
        """Write the additions from inside a wrap hook.

        `push_message` is LangGraph's one public way to write state without returning a `Command`.
        One write serves the whole step, since its message shares the dicts that we add to.
        """
        if self.update() and not self._notes.get("pii_saved"):
            self._notes["pii_saved"] = True
            carrier = SystemMessage("", id=STATE_KEY, additional_kwargs=self._added)
            with configured({**get_config(), "callbacks": []}):
                push_message(carrier, state_key=STATE_KEY)
