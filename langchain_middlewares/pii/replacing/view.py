"""Replace the values in a list of messages, reading only those that are new or have changed."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from langchain.agents.middleware import PIIDetectionError, PIIMatch
from langchain_core.messages import BaseMessage

from langchain_middlewares._core.log import emit
from langchain_middlewares.pii.content import is_signed
from langchain_middlewares.pii.errors import PIIScanError
from langchain_middlewares.pii.policy import Policies, Surface, pseudonymizes, surface_of
from langchain_middlewares.pii.replacing.history import History, Outlines, fingerprint, resize
from langchain_middlewares.pii.replacing.text import EDITED, Replacer, Rules, Scanner
from langchain_middlewares.pii.replacing.withholding import withheld
from langchain_middlewares.pii.restoring.reply import RESTORED, as_written
from langchain_middlewares.pii.thread.finder import Recent
from langchain_middlewares.pii.thread.state import Thread

_unchanged: Recent[list[int | None]] = Recent(200_000)
"""Fingerprints of the messages with nothing to replace, so that the next turn can skip them."""


class View:
    """One history under some policies. It is for one caller at a time.

    Args:
        name: Who reports what was withheld.
        for_record: Apply only the one-way strategies.
        may_block: Withhold a message that holds a blocked value, instead of redacting that.
        is_kept: Whether it is of the thread's own history, which the next turn reads again.
        input_surface: What the user's role counts as. A side call's holds more than input.
    """

    def __init__(
        self,
        name: str,
        thread: Thread,
        policies: Policies,
        *,
        for_record: bool = False,
        may_block: bool = False,
        is_kept: bool = False,
        input_surface: Surface = Surface.INPUT,
    ) -> None:
        self._name, self._thread = name, thread
        self._for_record, self._may_block, self._is_kept = for_record, may_block, is_kept
        self._rules = {s: Rules(thread, policies, s, one_way_only=for_record) for s in Surface}
        self._rules[Surface.INPUT] = self._rules[input_surface]
        self._scope = (for_record, input_surface, *(policy.serial for policy in policies))
        self._lessons = len(thread.finder.lessons)
        self._stored_under = self._key()
        self._from_last_turn = (is_kept and _unchanged.get(self._stored_under)) or []
        self.history = History()
        self._fingerprints: list[int | None] = []
        self._outlines = Outlines()
        self._is_like_record = not for_record and not pseudonymizes(policies)
        self._shown: list[Any] = []
        self.counts: Counter[str] = Counter()
        self.refused: list[int] = []
        """The positions of the messages that were last withheld."""

    def learn(self, messages: Iterable[BaseMessage], surface: Surface | None = None) -> None:
        """Remember the values in some messages, and give each its placeholder, in order."""
        found: list[PIIMatch] = []
        for message in messages:
            rules = self._rules[surface or surface_of(message)]
            if rules.policies and not self._is_cleaned(message):
                start = len(found)
                try:
                    Scanner(rules, found).message(self._as_sent(message))
                except PIIScanError:  # The message is withheld when it is shown.
                    del found[start:]
                self._name_values(rules, found[start:])
        if found:
            self._thread.finder.learn(found)

    def show(self, messages: Sequence[BaseMessage], unread: list[int] | None = None) -> list[Any]:
        """Return the messages with their values replaced, those learnt only later included."""
        unread = self.history.unread(messages) if unread is None else unread
        resize(self._fingerprints, len(messages))
        resize(self._shown, len(messages))
        self._outlines.forget_from(min(unread, default=len(messages)))
        for position in unread:
            self._fingerprints[position] = fingerprint(messages[position])
            self._shown[position] = messages[position]
        skipped, self._from_last_turn = set(self._from_last_turn) - {None}, []
        to_read = [
            position
            for position in unread
            if self._fingerprints[position] not in skipped
            and not self._is_cleaned(messages[position])
        ]
        self.learn(messages[position] for position in to_read)
        key, lessons, self.refused = self._key(), len(self._thread.finder.lessons), []
        for position in sorted({*to_read, *self._affected(messages, set(to_read))}):
            self._shown[position] = self._shown_at(position, messages[position])
            if self._for_record and messages[position].type == "tool":
                self._thread.cleaned[fingerprint(self._shown[position])] = lessons
        self.history.note(messages, unread)
        self.history.forget(self.refused)
        if self._is_kept and key == self._key():
            _unchanged.put(key, list(self._fingerprints), replacing=self._stored_under)
            self._stored_under = key
        return list(self._shown)

    def show_one[MessageT: BaseMessage](self, message: MessageT, surface: Surface) -> MessageT:
        """Replace the values in a message that has been learnt from, or raise a refusal."""
        rules = self._rules[surface]
        may_block = self._may_block and rules.surface is not Surface.REPLIES
        sent = shown = self._as_sent(message)
        if rules.policies:
            shown = Replacer(rules, self.counts, may_block=may_block).message(sent)
        if self._for_record or isinstance(shown.content, str):
            return shown
        return _with_valid_reasoning(shown, sent)

    def _shown_at(self, position: int, message: BaseMessage) -> BaseMessage:
        try:
            shown = self.show_one(message, surface_of(message))
        except (PIIDetectionError, PIIScanError) as error:
            emit(self._name, "withheld", logging.WARNING, role=message.type, reason=error)
            self.refused.append(position)
            shown = withheld(message, error)
        if shown is not message:
            self._fingerprints[position] = None
        return shown

    def _as_sent[MessageT: BaseMessage](self, message: MessageT) -> MessageT:
        return message if self._for_record else as_written(self._thread, message)

    def _name_values(self, rules: Rules, found: list[PIIMatch]) -> None:
        for match in {(match["type"], match["value"]): match for match in found}.values():
            owner = rules.owner(match["type"])
            if owner and not owner.is_one_way(match["type"]):
                self._thread.placeholder(match)

    def _is_cleaned(self, message: BaseMessage) -> bool:
        """Whether it is a result that was cleaned as it came, with all that this view knows."""
        if not self._is_like_record or message.type != "tool":
            return False
        key = fingerprint(message)
        return key is not None and self._thread.cleaned.get(key, -1) >= self._lessons

    def _affected(self, messages: Sequence[BaseMessage], to_read: set[int]) -> list[int]:
        """Return the positions of earlier messages that may hold a value learnt since."""
        lessons = self._thread.finder.lessons[self._lessons :]
        self._lessons += len(lessons)
        end = len(messages)
        while end - 1 in to_read:
            end -= 1
        if not lessons or not end:
            return []
        return self._outlines.holding(set[str]().union(*lessons), messages, end)

    def _key(self) -> int:
        return hash((self._scope, self._thread.finder.version))


def _with_valid_reasoning[MessageT: BaseMessage](shown: MessageT, sent: MessageT) -> MessageT:
    """Send signed reasoning as it came, if a model wrote it with no sight of real values.

    Other signed reasoning that had to be changed is left out, since its provider would refuse it.
    """
    is_safe = RESTORED in sent.response_metadata
    blocks = []
    for block, original in zip(shown.content, sent.content, strict=True):
        block = original if is_safe and is_signed(original) else block
        if not (isinstance(block, dict) and EDITED in block):
            blocks.append(block)
    return shown if blocks == shown.content else shown.model_copy(update={"content": blocks or ""})
