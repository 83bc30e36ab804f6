"""Apply the one-way strategies to everything that the run streams."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import PIIMatch
from langchain_core.callbacks import BaseCallbackManager

from langchain_middlewares._core.framework.streams import is_streamed, rewrite_streams
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.step import Step
from langchain_middlewares.pii.content import edited
from langchain_middlewares.pii.errors import PIIScanError
from langchain_middlewares.pii.finding.detector import LONGEST_UNKNOWN_VALUE, undecided_from
from langchain_middlewares.pii.finding.glued import may_end_a_value, runs_on
from langchain_middlewares.pii.finding.text import Text
from langchain_middlewares.pii.policy import Surface, cleans
from langchain_middlewares.pii.replacing.text import Replacer, Rules, SparingArguments
from langchain_middlewares.pii.streams.parts import Field, Replies
from langchain_middlewares.pii.team import Team

_OPAQUE_STEP = 32  # A language model is too slow to run for every token.
_LONG_CONTEXT = 500
_LONG_WAIT = 512


async def clean_streams(team: Team, step: Step, config: Any, io: IO) -> None:
    """Apply the one-way rules to all that the rest of this step streams, sub-agents included."""
    manager = config.get("callbacks") if config else None
    cleaned: list[BaseCallbackManager] = step.note(list, clean_streams)
    if not (team.has_one_way and is_streamed(manager)) or manager in cleaned:
        return
    assert isinstance(manager, BaseCallbackManager)
    cleaned.append(manager)
    is_rewritten = False
    if step.is_tool_call and cleans(team.policies, Surface.TOOL_RESULTS):
        results = _ToolEvents(team.rules(Surface.TOOL_RESULTS), ("delta", "output", "message"))
        is_rewritten = rewrite_streams(manager, None, results)
    if cleans(team.policies, Surface.OUTPUT):
        rules = team.rules(Surface.OUTPUT)
        stream = _CleanedStream(rules, may_block=not step.is_tool_call)
        events = _ToolEvents(rules, ("input", "delta", "output", "message"))
        is_rewritten |= rewrite_streams(manager, partial(Replies, stream), events)
    for policy in team.policies:
        if is_rewritten and io.is_async and not policy.detector.is_quick:
            await io.offload(policy.detector.load)  # Tokens are rewritten on the event loop.


class _CleanedStream:
    """A `Rewriter` that replaces values. In a call's arguments it never blocks."""

    def __init__(self, rules: Rules, *, may_block: bool) -> None:
        self._strict = Replacer(rules, Counter(), may_block=may_block)
        self._lenient = Replacer(rules, Counter())
        self._check = SparingArguments(rules, Counter(), may_block=may_block)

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
        released = self._release(final=final)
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
        if start < ends[0] < len(text) and may_end_a_value(text, ends[0]):
            ends.append(undecided_from(self._detectors, text[: ends[0]], start))
        if ends[0] > start:
            ends.append(self._memory.undecided_from(text, start))
        if self._is_opaque:
            decided = len(text) - LONGEST_UNKNOWN_VALUE
            ends.append(decided if decided >= start + _OPAQUE_STEP else start)
        return min(ends)

    def _release(self, *, final: bool) -> str:
        text, start = self._text, self._sent
        end = len(text) if final else self._decided()
        if end <= start:
            return ""
        detected = self._rules.covered(text, self._detected())
        found = detected + self._recalled()
        if not found:
            self._sent = end
            return text[start:end]
        for match in () if final else found:
            if start < match["end"] < end and runs_on(text, match["end"]):  # Another may follow.
                end = min(end, undecided_from(self._detectors, text, match["end"]))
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


class _ToolEvents:
    """Cleans the events of `stream_mode="tools"`, which report a result before any hook can act."""

    def __init__(self, rules: Rules, keys: Sequence[str]) -> None:
        self._keys = keys
        self._replacer = Replacer(rules, Counter())
        self._stream = _CleanedStream(rules, may_block=False)
        self._outputs: dict[str, Field] = {}

    def __call__(self, event: dict[str, Any]) -> list[dict[str, Any]]:
        """Return what to send for an event."""
        call_id, delta = event["tool_call_id"], event.get("delta")
        if isinstance(delta, str):
            text = self._outputs.setdefault(call_id, self._stream.text()).feed(delta)
            return [{**event, "delta": text}] if text else []
        events = []
        if "delta" not in event and call_id in self._outputs:
            rest = self._outputs.pop(call_id).feed("", final=True)
            if rest:
                events.append(
                    {"event": "tool-output-delta", "tool_call_id": call_id, "delta": rest}
                )
        clean = {key: self._clean(event[key]) for key in self._keys if key in event}
        return [*events, event | clean]

    def _clean(self, value: Any) -> Any:
        try:
            return self._replacer.data(value)
        except PIIScanError as error:
            return f"[This was withheld. {error}]"
