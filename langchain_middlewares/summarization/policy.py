"""Decide, for one request, which results to shorten and which messages to summarize."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AnyMessage

from langchain_middlewares._core.view.context import CROWDED, is_worthwhile
from langchain_middlewares._core.view.gauge import Gauge
from langchain_middlewares._core.view.tokens import count_messages
from langchain_middlewares.summarization.compaction import Compaction, Unit
from langchain_middlewares.summarization.selection import Selection, is_summary
from langchain_middlewares.summarization.shortening import caps_to_fit
from langchain_middlewares.summarization.sizes import Size


@dataclass
class Policy:
    """The options, applied to one request. Apart from `is_quiet`, keep it off the event loop.

    `token_counter` measures `triggers` and `keep`. What fits `ceiling` is always our own count.
    """

    request: ModelRequest[Any]
    work: Compaction
    gauge: Gauge
    triggers: Sequence[Size]
    keep: Size
    window: int | None
    """What fractions are fractions of."""
    ceiling: int | None
    """The most that the model takes: its window, or less than a request that it has refused."""
    token_counter: Callable[[list[AnyMessage]], int] | None
    must_keep: Callable[[AnyMessage], bool]

    def view(self) -> list[AnyMessage]:
        """Return the messages to send."""
        return self.work.view(self.request.state, self.request.messages)

    def size(self) -> int:
        """Return the tokens in the request that would be sent now."""
        return self.gauge.count(self.view())

    def fits(self) -> bool:
        """Whether the request is within the ceiling, or there is none."""
        return self.ceiling is None or self.size() <= self.ceiling

    def is_quiet(self) -> bool:
        """Whether it is plain, with no tokenizer, that there is nothing to do."""
        bound = self.gauge.bound()
        if self.ceiling and bound > self.ceiling:
            return False
        return not self._reached(len(self.request.messages), None if self.token_counter else bound)

    def shorten(self) -> int:
        """Cap the results that no summary could make room for. Return how many."""
        if self.fits():
            return 0
        selection = self._selection()
        room = self._room(selection)
        whole = {message.id: message for message in self.request.messages}
        caps: dict[str, int] = {}
        for unit in selection.units:
            if len(unit) > 1 and count_messages(unit) > room:
                results = [whole[message.id] for message in unit[1:] if message.id]
                caps |= caps_to_fit(self.request.state, results, room / 2)
        if caps:
            saved = self.work.saved
            earlier = {key: cap for key, cap in saved.get("shortened", {}).items() if key in whole}
            self.work.saved = {**saved, "shortened": earlier | caps}
        return len(caps)

    def select(self, urgent: bool) -> list[Unit]:
        """Return the units to summarize now, if any."""
        view, size = self.view(), self.size()
        reached: list[Size] = []
        waiting = len(self.request.state["messages"]) < self.work.saved.get("retry_at", 0)
        if not self.work.summary and not waiting:
            reached = self._reached(len(view), self._tokens(view))
        if not reached and self.fits():
            return []
        selection = self._selection()
        start = self._start(selection)
        removed = selection.removed(start)
        if all(is_summary(unit[0]) for unit in removed):
            return []
        if urgent or not any(map(is_summary, view)):
            return removed
        kept = selection.kept(start)
        worthwhile = any(self._pays(trigger, view, kept) for trigger in reached)
        if self.ceiling and size > self.ceiling:
            worthwhile |= is_worthwhile(size, self.gauge.count(kept), self.ceiling, self.ceiling)
        return removed if worthwhile else []

    def _selection(self) -> Selection:
        return Selection(self.request.state, self.view(), self.must_keep)

    def _tokens(self, messages: list[AnyMessage]) -> int:
        return (self.token_counter or self.gauge.weigh)(messages)

    def _reached(self, messages: int, tokens: int | None) -> list[Size]:
        return [
            trigger
            for trigger in self.triggers
            if messages >= trigger.messages
            and (tokens is None or tokens >= trigger.in_tokens(self.window))
        ]

    def _pays(self, trigger: Size, view: list[AnyMessage], kept: list[AnyMessage]) -> bool:
        if not (limit := trigger.in_tokens(self.window)):
            return is_worthwhile(len(view), len(kept) - 1, trigger.messages, None)
        return is_worthwhile(self._tokens(view), self._tokens(kept), limit, None)

    def _room(self, selection: Selection) -> float:
        """Return the most that one unit may take, in our own tokens, beside what always stays."""
        assert self.ceiling is not None
        taken = self.gauge.count(selection.kept(len(selection.units)))
        # An inner layer may yet withdraw tools, so a request that seems full still gets some room.
        return max(CROWDED * self.ceiling - taken, self.ceiling / 8) / self.gauge.scale

    def _start(self, selection: Selection) -> int:
        """Return the unit at which the kept tail begins: by `keep`, if the ceiling allows."""
        if wanted := self.keep.messages:
            start = selection.first(lambda i: len(selection.tail(i + 1)) < wanted)
        else:
            count, limit = self.token_counter or count_messages, self.keep.in_tokens(self.window)
            start = selection.first(lambda i: count(selection.tail(i)) <= limit)
        if ceiling := self.ceiling:
            end = len(selection.units)
            least, with_last = (self.gauge.count(selection.kept(i)) for i in (end, selection.last))
            if least <= ceiling < with_last:
                return end  # The last unit is too long even when shortened: huge arguments, say.
            half = selection.first(lambda i: self.gauge.count(selection.kept(i)) <= ceiling / 2)
            start = max(start, half)
        return start
