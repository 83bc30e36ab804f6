"""Decide, for one request, which results to shorten and which messages to summarize."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from langchain_core.messages import AnyMessage

from langchain_middlewares._core.view.context import CROWDED, is_worthwhile
from langchain_middlewares._core.view.size import RequestSize
from langchain_middlewares._core.view.tokens import count_messages
from langchain_middlewares.summarization.compaction import Compaction
from langchain_middlewares.summarization.shortening import caps_to_fit, oldest_media
from langchain_middlewares.summarization.sizes import Size
from langchain_middlewares.summarization.split import Split
from langchain_middlewares.summarization.summary import is_summary
from langchain_middlewares.summarization.units import Unit, joined


@dataclass
class Planner:
    """The options, applied to one request. Apart from `is_quiet`, keep it off the event loop.

    `token_counter` measures `triggers` and `keep`. What fits `ceiling` is always our own count.
    """

    messages: list[AnyMessage]
    compaction: Compaction
    size: RequestSize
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
        return self.compaction.view(self.compaction.saved, self.messages)

    def tokens(self) -> int:
        """Return the tokens in the request that would be sent now."""
        return self.size.count(self.view())

    def fits(self) -> bool:
        """Whether the request is within the ceiling, or there is none."""
        return self.ceiling is None or self.tokens() <= self.ceiling

    def is_quiet(self) -> bool:
        """Whether it is plain, with no tokenizer, that there is nothing to do."""
        bound = self.size.bound()
        if self.ceiling and bound > self.ceiling:
            return False
        return not self._reached(len(self.messages), None if self.token_counter else bound)

    def shorten(self) -> int:
        """Cap the results that no summary could make room for. Return how many."""
        if self.fits():
            return 0
        split = self._split()
        room = self._room(split)
        whole = {message.id: message for message in self.messages}
        caps: dict[str, int] = {}
        for unit in split.units:
            if len(unit) > 1 and count_messages(unit) > room:
                results = [whole[message.id] for message in unit[1:] if message.id]
                caps |= caps_to_fit(results, room / 2)
        if caps:
            saved = self.compaction.saved
            earlier = {key: cap for key, cap in saved.get("shortened", {}).items() if key in whole}
            self.compaction.saved = {**saved, "shortened": earlier | caps}
        return len(caps)

    def drop_media(self) -> int:
        """Leave out the older images and files, but not the current request's. Return how many."""
        split = self._split()
        others = joined(unit for i, unit in enumerate(split.units) if i != split.request)
        chosen = oldest_media(others, self.tokens())
        if chosen:
            saved = self.compaction.saved
            bare = [*saved.get("without_media", ()), *chosen]
            self.compaction.saved = {**saved, "without_media": bare}
        return len(chosen)

    def select(self, urgent: bool) -> list[Unit]:
        """Return the units to summarize now, if any."""
        view, compaction = self.view(), self.compaction
        reached: list[Size] = []
        is_waiting = len(compaction.history) < compaction.saved.get("retry_at", 0)
        if not compaction.has_new_summary and not is_waiting:
            reached = self._reached(len(view), self._weigh(view))
        if not reached and self.fits():
            return []
        split = self._split()
        start = self._start(split)
        replaced = split.replaced(start)
        if all(is_summary(unit[0]) for unit in replaced):
            return []
        if urgent or not any(map(is_summary, view)):
            return replaced
        kept = split.kept(start)
        pays = any(self._pays(trigger, view, kept) for trigger in reached)
        if self.ceiling and not self.fits():
            pays |= is_worthwhile(self.tokens(), self.size.count(kept), self.ceiling, self.ceiling)
        return replaced if pays else []

    @cached_property
    def _stored_ids(self) -> set[str | None]:
        return {message.id for message in self.compaction.history} - {None}

    def _split(self) -> Split:
        cut = self.compaction.cut(self.compaction.saved)
        if cut:
            self._stored_ids.add(cut.message.id)
        return Split(self.view(), self._stored_ids, self.must_keep)

    def _weigh(self, messages: list[AnyMessage]) -> int:
        return (self.token_counter or self.size.weigh)(messages)

    def _reached(self, messages: int, tokens: int | None) -> list[Size]:
        return [
            trigger
            for trigger in self.triggers
            if messages >= trigger.messages
            and (tokens is None or tokens >= trigger.in_tokens(self.window))
        ]

    def _pays(self, trigger: Size, view: list[AnyMessage], kept: list[AnyMessage]) -> bool:
        limit = trigger.in_tokens(self.window)
        if not limit:
            return is_worthwhile(len(view), len(kept) - 1, trigger.messages, None)
        return is_worthwhile(self._weigh(view), self._weigh(kept), limit, None)

    def _room(self, split: Split) -> float:
        """Return the most that one unit may take, in our own tokens, beside what always stays."""
        assert self.ceiling is not None
        taken = self.size.count(split.kept(len(split.units)))
        # An inner layer may yet withdraw tools, so a request that seems full still gets some room.
        return max(CROWDED * self.ceiling - taken, self.ceiling / 8) / self.size.scale

    def _start(self, split: Split) -> int:
        """Return the unit at which the kept tail begins: by `keep`, if the ceiling allows."""
        if self.keep.messages:
            start = split.first(lambda i: len(split.tail(i + 1)) < self.keep.messages)
        else:
            count, limit = self.token_counter or count_messages, self.keep.in_tokens(self.window)
            start = split.first(lambda i: count(split.tail(i)) <= limit)
        ceiling = self.ceiling
        if ceiling is None:
            return start

        def size_from(unit: int) -> int:
            return self.size.count(split.kept(unit))

        end = len(split.units)
        if size_from(end) <= ceiling < size_from(split.last):
            return end  # The last unit is too long even when shortened: huge arguments, say.
        return max(start, split.first(lambda i: size_from(i) <= ceiling / 2))
