"""Choose the messages that a summary replaces."""

from bisect import bisect_left
from collections.abc import Callable

from langchain_core.messages import AnyMessage

from langchain_middlewares._core.record.history import is_user_message
from langchain_middlewares.summarization.summary import is_summary
from langchain_middlewares.summarization.units import Unit, joined, units_of


class Split:
    """Splits a request at a unit: those before it go, unless they are pinned."""

    def __init__(
        self,
        messages: list[AnyMessage],
        stored: set[str | None],
        must_keep: Callable[[AnyMessage], bool],
    ) -> None:
        self.units = units_of(messages)
        # Another layer may add messages to the request alone: they are not ours to replace.
        own = [i for i, unit in enumerate(self.units) if unit[0].id in stored]
        self.last = max(own, default=0)
        self.request = max((i for i in own if is_user_message(self.units[i][0])), default=None)
        self._pinned = [
            i == self.request or unit[0].id not in stored or any(map(must_keep, unit))
            for i, unit in enumerate(self.units)
        ]

    def replaced(self, start: int) -> list[Unit]:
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
