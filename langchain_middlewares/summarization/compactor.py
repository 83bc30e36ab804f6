"""Carry out the planner's choices for one request."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AnyMessage, HumanMessage

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import conceal, for_record, reveal
from langchain_middlewares._core.failures import must_propagate
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.providers.errors import is_too_many_bytes, stated_window
from langchain_middlewares._core.view.context import (
    EDITED,
    LOW_WATER,
    PlanKeeper,
    with_shaped_results,
)
from langchain_middlewares._core.view.growing import last_reply
from langchain_middlewares._core.view.tokens import count_messages, count_text
from langchain_middlewares.base import IO, ModelHandler
from langchain_middlewares.summarization.asking import UnusableSummaryError, ask_in_place
from langchain_middlewares.summarization.planner import Planner
from langchain_middlewares.summarization.summary import summary_message
from langchain_middlewares.summarization.units import Unit, joined, units_of
from langchain_middlewares.summarization.writer import Writer

_SHORT_SUMMARY = 300
"""A summary of up to this many tokens is kept even if it is longer than what it replaces."""
_ROOM_TO_WRITE = 2_000


@dataclass
class Compactor:
    """Makes a request smaller, and reports each step under `name`."""

    name: str
    request: ModelRequest[Any]
    planner: Planner
    writer: Writer
    io: IO

    async def compact(self, handler: ModelHandler | None = None, *, urgent: bool = False) -> None:
        """Shorten and summarize as need be. With a `handler`, the agent's own model writes."""

        def prepare() -> list[Unit]:
            self._shorten()
            return self.planner.select(urgent)

        units = await self.io.offload(prepare)
        if not units:
            return
        await self._summarize(units, handler)
        failure = self.planner.compaction.failure
        if failure is None:
            await self.io.offload(self._shorten)
        elif not await self.io.offload(self.planner.fits):
            raise ContextOverflowError(
                "The request is too long for the model, and the history could not be summarized: "
                f"{_cause(failure)}. Nothing was removed, and the next call will try again."
            ) from failure

    async def recover(self, overflow: Exception) -> None:
        """Make a request that the provider has refused for its size smaller."""
        planner = self.planner
        if is_too_many_bytes(overflow):
            dropped = await self.io.offload(planner.drop_media)
            if dropped:
                emit(self.name, "media left out", messages=dropped)
                return
        refused = await self.io.offload(planner.tokens)
        ceiling = int(LOW_WATER * min(refused, planner.ceiling or refused))
        planner.ceiling = max(1, min(ceiling, stated_window(overflow) or ceiling))
        await self.compact(urgent=True)

    def _shorten(self) -> None:
        results = self.planner.shorten()
        if results:
            emit(self.name, "shortened", results=results)

    async def _summarize(self, units: list[Unit], handler: ModelHandler | None) -> None:
        compaction = self.planner.compaction
        shown, whole = joined(units), self._whole(units)
        emit(self.name, "summarizing", messages=len(whole))
        text = None
        try:
            # A cleared result is no longer in what the provider has cached.
            if handler and whole == shown:
                text = await self._write_in_place(shown, handler)
            if text is None:
                whole = await with_shaped_results(whole, self.io)
                safe = await self.io.offload(partial(conceal, whole))
                text = await self.writer.write(self.request, safe, self.io)
            summary = await self.io.offload(partial(self._as_message, text, whole))
        except Exception as error:
            if must_propagate(error):
                raise
            emit(self.name, "summary failed", logging.WARNING, cause=_cause(error))
            compaction.fail(error)
            return
        compaction.replace(shown, summary)
        emit(self.name, "summarized", messages=len(whole))

    async def _write_in_place(self, shown: list[AnyMessage], handler: ModelHandler) -> str | None:
        """Return `None` where a transcript may do better."""
        planner, view = self.planner, self.planner.view()
        replaced = {message.id for message in shown}
        end = max(position for position, m in enumerate(view, 1) if m.id in replaced)
        while end < len(view) and view[end].type == "tool":
            end += 1
        # The last request is the one that is surely still cached.
        prefix = view[: max(end, last_reply(view))]
        size = await self.io.offload(partial(planner.size.count, prefix))
        if planner.ceiling and size + min(_ROOM_TO_WRITE, planner.ceiling / 8) > planner.ceiling:
            return None
        try:
            return await ask_in_place(self.request.override(messages=prefix), handler)
        except Exception as error:
            if must_propagate(error):
                raise
            emit(self.name, "summary asked again", cause=_cause(error))
            return None

    def _whole(self, units: list[Unit]) -> list[AnyMessage]:
        """Return `units` as state holds them, where the request shows only a part."""
        history = self.planner.compaction.history
        stored = {message.id: message for message in history}
        results = {unit[0].id: unit[1:] for unit in units_of(history)}
        whole: list[AnyMessage] = []
        for unit in units:
            for message in unit:
                is_edited = EDITED in message.response_metadata
                whole.append(stored.get(message.id, message) if is_edited else message)
            shown = {message.id for message in unit}
            whole += [hidden for hidden in results.get(unit[0].id, ()) if hidden.id not in shown]
        return whole

    def _as_message(self, text: str, replaced: list[AnyMessage]) -> HumanMessage:
        size = count_text(text) if len(text.encode(errors="replace")) > _SHORT_SUMMARY else 0
        if size > _SHORT_SUMMARY and size > count_messages(replaced):
            raise UnusableSummaryError("the summary was longer than all that it would replace")
        summary = summary_message(text)
        # In the summary, the plan is part of a prefix that stays the same until the next one.
        for keeper in current_step().all(PlanKeeper):
            reminder = keeper._reminder(self.request.state)
            if reminder:
                summary.content = f"{summary.text}\n\n{reminder.text}"
                summary.response_metadata.update(reminder.response_metadata)
        return reveal(for_record(summary))


def _cause(error: Exception) -> str:
    """Name a failure without a provider's message, which may quote the conversation."""
    return str(error) if isinstance(error, UnusableSummaryError) else type(error).__name__
