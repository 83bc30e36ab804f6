"""Clean messages for one step, reading only those that have not been read before."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import BaseMessage

from langchain_middlewares._core import log
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.step import State
from langchain_middlewares.pii import reading
from langchain_middlewares.pii.content import (
    Change,
    in_data,
    in_message,
    without_edited_reasoning,
)
from langchain_middlewares.pii.errors import PIIScanError, blocked
from langchain_middlewares.pii.pseudonyms import Vault, label_of
from langchain_middlewares.pii.rewriting import Policy, Rewriter, edited

REFUSED = "pii_refused"
"""In the `response_metadata` of a withheld message, until the next turn: why the run must stop."""

_SURFACES = {"tool": "tool_results", "ai": "replies"}
_QUICK_CHARACTERS = 20_000


def refusal_in(message: BaseMessage) -> Exception | None:
    """Return the error that a withheld message still owes the caller."""
    if not (reason := message.response_metadata.get(REFUSED)):
        return None
    return PIIScanError(reason["error"]) if "error" in reason else blocked(**reason)


def acknowledged[MessageT: BaseMessage](message: MessageT) -> MessageT:
    """Keep a withheld message from stopping a run."""
    if REFUSED not in message.response_metadata:
        return message
    metadata = {key: value for key, value in message.response_metadata.items() if key != REFUSED}
    return message.model_copy(update={"response_metadata": metadata})


def _withheld[MessageT: BaseMessage](
    message: MessageT, error: PIIDetectionError | PIIScanError
) -> MessageT:
    update: dict[str, Any] = {
        "content": f"[This message was withheld. {error}]",
        "additional_kwargs": {},
    }
    if message.type == "tool":
        update |= {"status": "error", "artifact": None}
    elif message.type == "ai":
        calls = getattr(message, "tool_calls", [])
        update |= {"tool_calls": [{**call, "args": {}} for call in calls], "invalid_tool_calls": []}
    else:
        update["name"] = None
    reason: dict[str, Any] = {}
    if isinstance(error, PIIDetectionError):
        reason = {"pii_type": error.pii_type, "count": len(error.matches)}
    elif message.type not in _SURFACES:  # A model can work around a result that is too large.
        reason = {"error": str(error)}
    if reason:
        update["response_metadata"] = {**message.response_metadata, REFUSED: reason}
    return message.model_copy(update=update)


class Screen:
    """The policies of one agent, applied to one thread. With no state, nothing is pseudonymized."""

    def __init__(self, name: str, policies: Sequence[Policy], state: State | None) -> None:
        self._name, self._policies, self._state = name, policies, state or {}
        labels = [
            label_of(pii_type)
            for policy in policies
            if "pseudonyms" in policy.surfaces
            for pii_type in policy.strategies
        ]
        self.vault = Vault(state, [*labels, "PII"]) if labels and state is not None else None
        self._scope = hash((self.vault and self.vault.key, *[p.serial for p in policies]))
        self._counts: Counter[str] = Counter()
        self.has_withheld = False

    @property
    def stored(self) -> Sequence[BaseMessage]:
        """The thread's history."""
        messages: Sequence[BaseMessage] = self._state["messages"]
        return messages

    def covers(self, surface: str) -> bool:
        """Whether any policy applies to this surface."""
        return any(surface in policy.surfaces for policy in self._policies)

    def rewriter(self, surface: str, *, counted: bool = True, restores: bool = True) -> Rewriter:
        """Combine the policies that apply to a surface."""
        policies = [policy for policy in self._policies if surface in policy.surfaces]
        return Rewriter(
            policies, self.vault if restores else None, self._counts if counted else Counter()
        )

    def change(self, surface: str, *, may_block: bool = False) -> Change | None:
        """Return the function that cleans a text on this surface, if any policy covers it."""
        if not self.covers(surface):
            return None
        return partial(self.rewriter(surface).conceal, may_block=may_block)

    def clean[MessageT: BaseMessage](
        self, message: MessageT, *, may_block: bool = True
    ) -> MessageT:
        """Clean a message, or put a notice in its place. A model's own words are never blocked."""
        if reading.is_clean(self._scope, message):
            return message
        surface = _SURFACES.get(message.type, "input")
        change = self.change(surface, may_block=may_block and surface != "replies")
        try:
            clean = without_edited_reasoning(in_message(message, change) if change else message)
        except (PIIDetectionError, PIIScanError) as error:
            log.record(self._name, "withheld", logging.WARNING, role=message.type, reason=error)
            self.has_withheld = True
            return _withheld(message, error)
        reading.mark_clean(self._scope, clean)
        return clean

    async def clean_all[MessageT: BaseMessage](
        self, messages: Sequence[MessageT], io: IO
    ) -> list[MessageT]:
        """Clean some messages."""
        clean = list(messages)
        unread = [
            i for i, message in enumerate(clean) if not reading.is_clean(self._scope, message)
        ]

        def read() -> None:
            for position in unread:
                clean[position] = self.clean(clean[position])

        if unread:
            await self.run(io, read, [clean[position] for position in unread])
        return clean

    async def history[MessageT: BaseMessage](
        self, messages: list[MessageT], io: IO, reader: str
    ) -> list[MessageT]:
        """Clean a history, from where `reader` left it. One that is clean is returned as is."""
        bookmark = reading.Bookmark(self.stored, self._scope, reader)
        known = bookmark.recall(messages)
        clean = known.clean + await self.clean_all(messages[len(known.clean) :], io)
        if not (self.has_withheld or (self.vault and self.vault.has_additions)):
            bookmark.move(known, messages, clean)
        return messages if clean == messages else clean

    async def clean_prompt[MessageT: BaseMessage](self, prompt: MessageT, io: IO) -> MessageT:
        """Clean the system prompt, if that was asked for."""
        scope = self._scope + 1  # Other policies cover a system message in the history.
        change = self.change("system_prompt", may_block=True)
        if not change or reading.is_clean(scope, prompt):
            return prompt
        clean = await self.run(io, partial(in_message, prompt, change), [prompt])
        reading.mark_clean(scope, clean)
        self.finish("system prompt")
        return clean

    async def run[T](self, io: IO, work: Callable[[], T], messages: Sequence[BaseMessage]) -> T:
        """Do the work of reading `messages`, on a thread unless it is sure to be brief."""
        is_quick = all(p.detector.is_quick and not p.is_opaque for p in self._policies)
        if is_quick and _is_brief(messages):
            return work()
        return await io.offload(work)

    def reveal[T](self, value: T) -> T:
        """Put the real values in place of this thread's placeholders."""
        if not (vault := self.vault):
            return value

        def restore(text: str) -> str:
            found = vault.placeholders_in(text)
            return edited(text, [(start, end, real) for start, end, real in found if real])

        revealed: T = in_data(value, restore)
        return revealed

    def report(self, where: str) -> None:
        """Log what has been replaced since the last report."""
        if self._counts:
            log.record(self._name, "replaced", where=where, types=dict(self._counts))
            self._counts.clear()

    def finish(self, where: str) -> None:
        """Report, and store any new pseudonyms, from inside a wrap hook."""
        self.report(where)
        if self.vault:
            self.vault.save()


def _is_brief(messages: Sequence[BaseMessage]) -> bool:
    """Whether these hold little text. It stops counting once they do not."""
    left = _QUICK_CHARACTERS
    pending: list[Any] = [[m.content, getattr(m, "tool_calls", "")] for m in messages]
    while pending and left > 0:
        item = pending.pop()
        left -= len(item) if isinstance(item, str) else 100
        if isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
    return left > 0
