"""Choose the messages that a summary replaces."""

from bisect import bisect_left
from collections.abc import Callable

from langchain_core.messages import AnyMessage, BaseMessage

from langchain_middlewares._core.boundary.calls import SOURCE_KEY
from langchain_middlewares._core.record.history import is_user_message
from langchain_middlewares._core.step import State
from langchain_middlewares._core.view.marks import marks_of
from langchain_middlewares.summarization.compaction import Unit, joined, units_of

SOURCE = "summarization"


def is_summary(message: BaseMessage) -> bool:
    """Whether this is a summary, ours or LangChain's."""
    return message.additional_kwargs.get(SOURCE_KEY) == SOURCE


class Selection:
    """Splits a request at a unit: those before it go, unless they are pinned."""

    def __init__(
        self, state: State, messages: list[AnyMessage], must_keep: Callable[[AnyMessage], bool]
    ) -> None:
        self.units = units_of(messages)
        stored = {message.id for message in state["messages"]} - {None}
        # Another layer may add messages to the request alone: they are not ours to remove.
        own = [i for i, unit in enumerate(self.units) if unit[0].id in stored]
        request = max((i for i in own if is_user_message(self.units[i][0])), default=None)
        self._pinned = [
            i == request
            or unit[0].id not in stored
            or _is_being_patched(unit, stored)
            or any(map(must_keep, unit))
            for i, unit in enumerate(self.units)
        ]
        self.last = max(own, default=0)

    def removed(self, start: int) -> list[Unit]:
        """Return the units that go if the tail begins at `start`."""
        return [unit for i, unit in enumerate(self.units[:start]) if not self._pinned[i]]

    def kept(self, start: int) -> list[AnyMessage]:
        """Return the messages that stay, with the last summary standing in for the next."""
        return joined(
            unit
            for i, unit in enumerate(self.units)
            if i >= start or self._pinned[i] or is_summary(unit[0])
        )

    def tail(self, start: int) -> list[AnyMessage]:
        """Return the messages from unit `start` on."""
        return joined(self.units[start:])

    def first(self, is_small_enough: Callable[[int], bool]) -> int:
        """Return the earliest start that passes the test, or else that of the last unit."""
        return bisect_left(range(self.last), True, key=is_small_enough)


def _is_being_patched(unit: Unit, stored: set[str | None]) -> bool:
    """`create_agent` answers malformed calls itself, and stores those answers after this call."""
    malformed = marks_of(unit[0]).get("broken_calls", ())
    return any(
        m.type == "tool" and m.tool_call_id in malformed and m.id not in stored for m in unit
    )
