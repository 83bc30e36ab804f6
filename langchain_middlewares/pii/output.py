"""Apply `apply_to_output`: to a model's reply, and to everything that the run streams."""

from collections import Counter
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ModelResponse, PIIMatch

from langchain_middlewares.pii.content import edited, joined
from langchain_middlewares.pii.finding.detector import LONGEST_UNKNOWN_VALUE, undecided_from
from langchain_middlewares.pii.finding.text import Text
from langchain_middlewares.pii.replacing import Replacer, Rules, Scanner

_OPAQUE_STEP = 32  # A language model is too slow to run for every token.
_LONG_CONTEXT = 500
_LONG_WAIT = 512


class _WithoutArguments(Replacer):
    def arguments(self, args: Any, tool: str | None) -> Any:
        return args


def cleaned(rules: Rules, response: ModelResponse[Any], counts: Counter[str]) -> ModelResponse[Any]:
    """Clean a response. A call must run as written, unless it is only the structured output."""
    is_answered = any(message.type == "tool" for message in response.result)
    kind = Replacer if is_answered else _WithoutArguments
    replacer = kind(rules, counts, may_block=True)
    replies = [joined(message) for message in response.result]
    result = replacer.data(replies)
    structured = replacer.data(response.structured_response)
    found: list[PIIMatch] = []
    Scanner(rules, found).data(replies)
    rules.thread.finder.learn(found)  # Only now, so that the stream had the same to go by.
    return replace(response, result=result, structured_response=structured)


class CleanedStream:
    """A `stream.Rewriter` that replaces values. In a call's arguments it never blocks."""

    def __init__(self, rules: Rules, *, may_block: bool) -> None:
        self._strict = Replacer(rules, Counter(), may_block=may_block)
        self._lenient = Replacer(rules, Counter())
        self._check = _WithoutArguments(rules, Counter(), may_block=may_block)

    def text(self) -> _Text:
        """Begin a text."""
        return _Text(self._strict)

    def arguments(self, tool: str | None) -> _Text:
        """Begin a tool call's arguments."""
        return _Text(self._lenient)

    def whole(self, value: Any) -> Any:
        """Clean a message or data."""
        return self._lenient.data(self._check.data(value))


class _Text:
    def __init__(self, replacer: Replacer) -> None:
        self._replacer, self._rules = replacer, replacer.rules
        self._is_opaque = any(policy.is_opaque for policy in self._rules.policies)
        self._detectors = [policy.detector for policy in self._rules.policies]
        self._memory = self._rules.thread.finder.memory
        self._text, self._sent, self._kept, self._wait = "", 0, 0, 0

    def feed(self, piece: str, *, final: bool = False) -> str:
        self._text += piece
        self._wait -= len(piece)
        if self._wait > 0 and not final:
            return ""
        released = self._release(len(self._text) if final else self._decided())
        if self._sent > self._kept + _LONG_CONTEXT:
            context = Text(self._text[: self._sent]).context()
            self._text = context + self._text[self._sent :]
            self._sent = self._kept = len(context)
        # Rereading a long value for each of its tokens would be quadratic.
        held = len(self._text) - self._sent
        self._wait = held // 4 if held > _LONG_WAIT else 0
        return released

    def _decided(self) -> int:
        text, start = self._text, self._sent
        ends = [undecided_from(self._detectors, text, start)]
        if ends[0] > start:
            ends.append(self._memory.undecided_from(text, start))
        if self._is_opaque:
            decided = len(text) - LONGEST_UNKNOWN_VALUE
            ends.append(decided if decided >= start + _OPAQUE_STEP else start)
        return min(ends)

    def _release(self, end: int) -> str:
        text, start = self._text, self._sent
        if end <= start:
            return ""
        detected = self._rules.covered(text, self._detected())
        found = detected + self._recalled()
        if not found:
            self._sent = end
            return text[start:end]
        for match in sorted(found, key=lambda match: -match["start"]):
            if match["start"] < end < match["end"]:
                end = max(start, match["start"])
        self._replacer.check([match for match in detected if start < match["end"] <= end])
        edits = self._replacer.edits(text, [m for m in found if start < m["end"] <= end])
        self._sent = end
        return edited(text, edits, start, end)

    def _recalled(self) -> list[PIIMatch]:
        if not self._memory.may_find(self._text[self._sent :]):
            return []
        found = self._rules.covered(self._text, self._memory.find(self._text))
        return self._rules.not_allowed(found)

    def _detected(self) -> list[PIIMatch]:
        found, rest = [], self._text[self._sent :]
        for policy in self._rules.policies:
            if policy.is_opaque or policy.detector.may_find(rest):
                found += policy.find(self._text, "")
        return found
