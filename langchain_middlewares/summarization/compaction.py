"""What one model call does to the history, both as a request and as a state update."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypedDict

from langchain_core.messages import AnyMessage, HumanMessage, RemoveMessage

from langchain_middlewares._core.step import State
from langchain_middlewares._core.view.context import EDITED
from langchain_middlewares.summarization.shortening import shortened

KEY = "summarization"

type Unit = list[AnyMessage]
"""A message with the tool results that follow it. They are kept or removed together."""


def units_of(messages: Iterable[AnyMessage]) -> list[Unit]:
    """Group `messages` into units."""
    units: list[Unit] = []
    for message in messages:
        if message.type == "tool" and units:
            units[-1].append(message)
        else:
            units.append([message])
    return units


def joined(units: Iterable[Unit]) -> list[AnyMessage]:
    """Undo `units_of`."""
    return [message for unit in units for message in unit]


class Saved(TypedDict, total=False):
    """What a thread's checkpoints hold beside the summary."""

    shortened: dict[str, int]
    """For each message id, how many characters of that result the model is shown."""
    failures: int
    """Summaries that have failed in a row."""
    retry_at: int
    """The length of the history at which to try again."""


def saved_by(owner: str, state: State) -> Saved:
    """Return what one middleware has saved in this thread."""
    saved: Saved = state.get(KEY, {}).get(owner, {})
    return saved


@dataclass
class Compaction:
    """It lives in the call's notes, so a summary is paid for once however often a call is tried."""

    saved: Saved
    summary: HumanMessage | None = None
    removed: set[str] = field(default_factory=set)
    failure: Exception | None = None

    def view(self, state: State, messages: list[AnyMessage]) -> list[AnyMessage]:
        """Return `messages` as the model is to see them."""
        if summary := self.summary:
            messages = joined(
                [summary] if unit[0].id == summary.id else unit
                for unit in units_of(messages)
                if unit[0].id == summary.id or unit[0].id not in self.removed
            )
        if caps := self.saved.get("shortened"):
            messages = [
                shortened(state, m, caps[m.id]) if m.id in caps and m.type == "tool" else m
                for m in messages
            ]
        return messages

    def behind(self, state: State, units: list[Unit]) -> list[AnyMessage]:
        """Return what leaves state with `units`, whole, where the request shows only a part."""
        stored = {message.id: message for message in state["messages"]}
        results = {unit[0].id: unit[1:] for unit in units_of(state["messages"])}
        shown = {message.id for message in joined(units)} | self.removed
        whole: list[AnyMessage] = []
        for unit in units:
            whole += [stored.get(m.id, m) if EDITED in m.response_metadata else m for m in unit]
            whole += [hidden for hidden in results[unit[0].id] if hidden.id not in shown]
        return whole

    def replace(self, state: State, messages: list[AnyMessage], summary: HumanMessage) -> None:
        """Put `summary` in place of `messages`. Taking the first one's id gives it that place."""
        stored = {message.id for message in state["messages"]}
        self.removed.update(m.id for m in messages if m.id and m.id in stored)
        self.summary = summary.model_copy(update={"id": messages[0].id})
        caps = self.saved.get("shortened", {})
        kept = {key: cap for key, cap in caps.items() if key in stored and key not in self.removed}
        self.saved, self.failure = {"shortened": kept} if kept else {}, None

    def fail(self, state: State, failure: Exception) -> None:
        """Wait twice as long after each failure, so that a broken summarizer costs little."""
        failures = self.saved.get("failures", 0) + 1
        retry_at = len(state["messages"]) + min(2**failures, 64)
        self.saved = {**self.saved, "failures": failures, "retry_at": retry_at}
        self.failure = failure

    def update(self, state: State, owner: str) -> dict[str, Any]:
        """Return the state update. It names messages by id, to leave other layers' work alone."""
        update: dict[str, Any] = {}
        if summary := self.summary:
            gone = sorted(self.removed - {summary.id})
            update["messages"] = [*(RemoveMessage(id=key) for key in gone), summary]
        if self.saved != saved_by(owner, state):
            update[KEY] = {owner: self.saved}
        return update
