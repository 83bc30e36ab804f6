"""Counting tool calls without a graph node.

A call is counted when the model makes it. What really happened is settled from the history later:
a rejected call is given back, and one that a hook injected or a reviewer renamed is charged.
"""

from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated, Any, NotRequired, Self

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolCall

from langchain_middlewares._core.boundary.approvals import as_reviewed, awaits_review
from langchain_middlewares._core.record.history import (
    current_turn,
    open_calls,
    rounds,
    rounds_since,
    was_run,
)
from langchain_middlewares._core.step import State, merge

_COUNTS = "thread_tool_call_count"
_LEDGERS = "tool_call_ledgers"
_ALL = "__all__"
_NOT_IN_LEDGER = ("tool_name", "thread")


class LedgerState(AgentState[Any]):
    """Both keys map a tool's name, or `"__all__"`, to what its limiter stores."""

    thread_tool_call_count: NotRequired[Annotated[dict[str, int], PrivateStateAttr, merge]]
    tool_call_ledgers: NotRequired[Annotated[dict[str, dict[str, Any]], PrivateStateAttr, merge]]


@dataclass
class Ledger:
    """One limiter's counts, up to and including the AI message `message_id`."""

    tool_name: str | None
    thread: int = 0
    run: int = 0
    refusals: int = 0
    """Replies in this run that had a call blocked."""
    stops: int = 0
    attempted: int = 1
    """The calls in the reply that ended the run."""
    message_id: str | None = None
    counted: list[Any] = field(default_factory=list)
    """That message's calls that are in the counts."""
    closed: list[Any] = field(default_factory=list)
    """That message's calls that need no settling, such as a structured output."""

    @classmethod
    def read(cls, state: State, tool_name: str | None) -> Self:
        """Load the counts, settled against the history."""
        ledger, stored = cls._load(state, tool_name)
        if stored:
            ledger._settle(state)
        else:
            ledger._adopt(state)
        return ledger

    @classmethod
    def for_new_turn(cls, state: State, tool_name: str | None) -> Self:
        """Close the last turn's counts and restart the run's. An imported history is free."""
        old, stored = cls._load(state, tool_name)
        messages = state["messages"]
        if stored:
            old._settle(state)
            old.add(
                -sum(
                    call["id"] in old.counted and awaits_review(state, call)
                    for call in open_calls(messages)
                )
            )
        ledger = cls(tool_name, old.thread)
        for message, _ in islice(rounds(messages), 1):
            ledger.message_id = message.id
            if message is not messages[-1]:
                ledger.closed = [call["id"] for call in message.tool_calls]
        return ledger

    @classmethod
    def _load(cls, state: State, tool_name: str | None) -> tuple[Self, bool]:
        key = tool_name or _ALL
        stored = state.get(_LEDGERS, {}).get(key, {})
        return cls(tool_name, state.get(_COUNTS, {}).get(key, 0), **stored), bool(stored)

    @property
    def key(self) -> str:
        """What it is stored under."""
        return self.tool_name or _ALL

    def stored_in(self, state: State) -> dict[str, Any]:
        """Return both keys whole: LangChain's limiter may share one, and give it no reducer."""
        rest = {name: value for name, value in vars(self).items() if name not in _NOT_IN_LEDGER}
        return {
            _COUNTS: {**state.get(_COUNTS, {}), self.key: self.thread},
            _LEDGERS: {**state.get(_LEDGERS, {}), self.key: rest},
        }

    def covers(self, call: ToolCall) -> bool:
        """Whether this limiter counts `call`."""
        return self.tool_name in (None, call["name"])

    def add(self, calls: int) -> None:
        """Charge calls, or give them back."""
        self.thread += calls
        self.run += calls

    def _settle(self, state: State) -> None:
        recent = rounds_since(state["messages"], self.message_id)
        for message, results in recent:
            known = self.message_id is not None and message is recent[-1][0]
            for call in message.tool_calls:
                if known and call["id"] in self.closed:
                    continue
                counted = known and call["id"] in self.counted
                result = results.get(call["id"])
                stands = counted if result is None else was_run(result)
                self.add((stands and self.covers(as_reviewed(state, call))) - counted)
        if len(recent) > 1:
            self.counted = []

    def _adopt(self, state: State) -> None:
        """Take over a turn that began without us, under LangChain's limiter for example."""

        def finished(messages: Any) -> int:
            return sum(
                result.status != "error" and self.tool_name in (None, result.name)
                for _, results in rounds(messages)
                for result in results.values()
            )

        messages = state["messages"]
        self.run = finished(current_turn(messages))
        waiting = sum(self.covers(call) for call in open_calls(messages))
        # The stored count may or may not include the calls that are waiting.
        self.thread = max(self.thread - waiting, finished(messages))
