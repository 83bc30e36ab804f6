"""The size of a whole request, corrected by the usage that the provider last reported."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AnyMessage, BaseMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.memo import Memo
from langchain_middlewares._core.record.content import to_json
from langchain_middlewares._core.tool_names import Tool
from langchain_middlewares._core.view.growing import folded, last_reply
from langchain_middlewares._core.view.tokens import bound_messages, count_message, count_messages

# A larger gap is no matter of tokenizers: it is a file, a provider's tool or a trimmed history.
_MAX_SCALE = 2

_schemas: Memo[SystemMessage] = Memo()


def note_uncleared(request: ModelRequest[Any]) -> None:
    """Before clearing more, keep the history that the provider's last count was of."""
    step = current_step()
    step.uncleared = step.uncleared or request.messages


def _schema(tool: Tool) -> SystemMessage:
    if isinstance(tool, dict):
        return SystemMessage(to_json(tool))
    return _schemas.get(id(tool)) or _schemas.put(
        tool, SystemMessage(to_json(convert_to_openai_tool(tool)))
    )


def count_tools(tools: Iterable[Tool]) -> int:
    """Return the tokens in the schemas of `tools`."""
    return count_messages(map(_schema, tools))


class _Counted(Memo[int]):
    """The messages that this `invoke` has counted exactly."""

    times = 0
    """An exact count tightens a message's bound, so the bounds are then added up afresh."""


def _counted() -> _Counted:
    return current_step().invocation.note(_Counted)


def _add_bounds(earlier: tuple[int, int], messages: list[AnyMessage]) -> tuple[int, int]:
    recounts, total = earlier
    return recounts, total + bound_messages(messages)


class RequestSize:
    """Measures one request: system prompt, tool schemas and messages.

    Reported usage may show that an inner layer hides tools, unless `all_tools` is set. Otherwise
    it only raises a count, because some servers leave cached tokens out of it.
    Everything but `bound` may tokenize, so keep it off the event loop.
    """

    def __init__(self, request: ModelRequest[Any], *, all_tools: bool = False) -> None:
        self._tools, self._all_tools = list(map(_schema, request.tools)), all_tools
        self._prompt = [request.system_message] if request.system_message else []
        self._messages = request.messages
        self._history = current_step().uncleared or request.messages
        self._reported = self._sent = 0
        position = last_reply(self._history)
        usage = getattr(self._history[position], "usage_metadata", None) if self._history else None
        if usage:
            self._reported, self._sent = usage["input_tokens"], position

    def bound(self) -> int:
        """Return a quick upper bound on what the request weighs, with no tokenizer."""
        local = bound_messages([*self._tools, *self._prompt])
        local += folded(self._messages, (_counted().times, 0), _add_bounds)[1]
        if not self._reported:
            return local
        return max(local, self._reported + _MAX_SCALE * bound_messages(self._history[self._sent :]))

    def count(self, messages: Sequence[BaseMessage]) -> int:
        """Return the size that the request would have with these messages."""
        return round(self.scale * (self._tool_tokens + self._without_tools(messages)))

    def weigh(self, messages: Sequence[BaseMessage]) -> int:
        """Return `count`, plus a share of the reported tokens that `scale` does not explain.

        It is for triggers. They could be anywhere, so they are no reason to shorten a result.
        """
        size = self.count(messages)
        unexplained = self._reported - _MAX_SCALE * self._expected
        if unexplained > 0:
            size += unexplained * size // self.count(self._history)
        return size

    @cached_property
    def scale(self) -> float:
        """The provider's tokens for each one of ours."""
        return min(max(self._reported / self._expected, 1), _MAX_SCALE)

    @cached_property
    def _expected(self) -> int:
        return self._tool_tokens + self._without_tools(self._history[: self._sent]) or 1

    @cached_property
    def _tool_tokens(self) -> int:
        offered = sum(self._sizes[id(schema)] for schema in self._tools)
        if self._all_tools or not self._reported:
            return offered
        left = self._reported - self._without_tools(self._history[: self._sent])
        return left if 0 <= left < offered else offered

    @cached_property
    def _sizes(self) -> dict[int, int]:
        counted = _counted()
        counted.times += 1
        for message in (*self._tools, *self._prompt, *self._messages):
            if id(message) not in counted:
                counted.put(message, count_message(message))
        return counted

    def _without_tools(self, messages: Sequence[BaseMessage]) -> int:
        known = self._sizes.get
        return sum([known(id(m)) or count_message(m) for m in (*self._prompt, *messages)])
