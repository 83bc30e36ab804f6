"""Clean messages for one step, reading only those that have not been read before."""

import logging
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import BaseMessage

from langchain_middlewares._core import log
from langchain_middlewares._core.io import IO
from langchain_middlewares._core.stack import State
from langchain_middlewares.pii import presidio
from langchain_middlewares.pii.content import (
    Change,
    MessageT,
    in_data,
    in_message,
    without_edited_reasoning,
)
from langchain_middlewares.pii.errors import PIIScanError, blocked
from langchain_middlewares.pii.pseudonyms import Vault, label_of
from langchain_middlewares.pii.rewriting import Policy, Rewriter, edited

T = TypeVar("T")

REFUSED = "pii_refused"
"""In the `response_metadata` of a withheld message, until the next turn: why the run must stop."""

_SURFACES = {"tool": "tool_results", "ai": "replies"}
_QUICK_CHARACTERS = 20_000
_MOST_CLEAN_TEXTS = 200_000

# Neither cache keeps a thread's data: one holds hashes, and the other's entries die with their
# messages. The second maps `id(message)` to (scope, content, clean copy or None, weak reference).
_clean_texts: set[int] = set()
_read_messages: dict[int, tuple[int, Any, Any, Any]] = {}


def refusal_in(message: BaseMessage) -> Exception | None:
    """Return the error that a withheld message still owes the caller."""
    if not (reason := message.response_metadata.get(REFUSED)):
        return None
    return PIIScanError(reason["error"]) if "error" in reason else blocked(**reason)


def acknowledged(message: MessageT) -> MessageT:
    """Keep a withheld message from stopping a run."""
    if REFUSED not in message.response_metadata:
        return message
    metadata = {key: value for key, value in message.response_metadata.items() if key != REFUSED}
    return message.model_copy(update={"response_metadata": metadata})


def _withheld(message: MessageT, error: PIIDetectionError | PIIScanError) -> MessageT:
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
        self._name, self._policies = name, policies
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
        self._changes: dict[tuple[str, bool], Change | None] = {}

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
        key = surface, may_block
        if key not in self._changes:
            conceal = partial(self.rewriter(surface).conceal, may_block=may_block)
            scope = hash((self._scope, *[surface in p.surfaces for p in self._policies]))
            self._changes[key] = partial(_cached, conceal, scope) if self.covers(surface) else None
        return self._changes[key]

    def clean(self, message: MessageT, *, may_block: bool = True) -> MessageT:
        """Clean a message, or put a notice in its place. A model's own words are never blocked."""
        surface = _SURFACES.get(message.type, "input")
        change = self.change(surface, may_block=may_block and surface != "replies")
        try:
            return without_edited_reasoning(in_message(message, change) if change else message)
        except (PIIDetectionError, PIIScanError) as error:
            log.record(self._name, "withheld", logging.WARNING, role=message.type, reason=error)
            self.has_withheld = True
            return _withheld(message, error)

    async def history(self, messages: Sequence[MessageT], io: IO) -> list[MessageT]:
        """Clean a whole history."""
        clean, unread = self.recall(messages)
        if unread:
            contents = [clean[position].content for position in unread]
            await self.run(io, partial(self.read, clean, unread), contents)
        return clean

    def recall(self, messages: Sequence[MessageT]) -> tuple[list[MessageT], list[int]]:
        """Return the history as cleaned in earlier steps, and the positions still to be read."""
        recalled, unread = list(messages), []
        scope, entry_for = self._scope, _read_messages.get
        for position, message in enumerate(messages):
            entry = entry_for(id(message))
            if entry is None or entry[1] is not message.content or entry[0] != scope:
                unread.append(position)
            elif entry[2] is not None:
                recalled[position] = entry[2]
        return recalled, unread

    def read(self, messages: list[MessageT], unread: list[int], *, may_block: bool = True) -> None:
        """Clean the messages at these positions, in the list."""
        newest_reply = next((i for i in reversed(unread) if messages[i].type == "ai"), None)
        for position in unread:
            message = messages[position]
            clean = messages[position] = self.clean(message, may_block=may_block)
            # Hooks edit the newest reply's calls, and lists of blocks, in place.
            if position == newest_reply or not (
                isinstance(message.content, str) or message.type == "ai"
            ):
                continue
            if clean is message:
                self._remember(message, None)
            elif (
                may_block
                and not refusal_in(clean)
                and not (self.vault and self.vault.has_additions)
            ):
                self._remember(message, clean)

    def _remember(self, message: BaseMessage, clean: BaseMessage | None) -> None:
        forget = weakref.ref(message, partial(_read_messages.pop, id(message)))
        _read_messages[id(message)] = self._scope, message.content, clean, forget

    async def run(self, io: IO, work: Callable[[], T], contents: Sequence[Any]) -> T:
        """Do the work of reading `contents`, on a thread unless it is sure to be brief."""
        size = sum(100 + len(c) if isinstance(c, str) else _QUICK_CHARACTERS for c in contents)
        if size < _QUICK_CHARACTERS and not any(map(_is_slow, self._policies)):
            return work()
        return await io.offload(work)

    def reveal(self, value: T) -> T:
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


def _is_slow(policy: Policy) -> bool:
    return policy.is_opaque or (policy.detector.uses_presidio and not presidio.is_loaded())


def _cached(conceal: Change, scope: int, text: str) -> str:
    if hash((scope, text)) in _clean_texts:
        return text
    clean = conceal(text)
    if len(_clean_texts) >= _MOST_CLEAN_TEXTS:
        _clean_texts.clear()
    _clean_texts.add(hash((scope, clean)))
    return clean
