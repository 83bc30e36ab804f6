"""The edit that replaces old tool results with a placeholder."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from langchain.agents.middleware.context_editing import TokenCounter
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolCall, ToolMessage

from langchain_middlewares._core.options import check_count, check_text
from langchain_middlewares._core.record.content import CALL_BLOCKS
from langchain_middlewares._core.record.stopping import STOPPED_BY
from langchain_middlewares._core.tool_names import names_option
from langchain_middlewares._core.view.context import EDITED, LOW_WATER, PLAN, edited
from langchain_middlewares._core.view.growing import folded

_NO_ARGUMENTS = {"input": {}, "args": {}, "arguments": "{}", "partial_json": "{}"}


class _Use(NamedTuple):
    call: ToolCall
    result: ToolMessage
    call_at: int
    result_at: int


@dataclass
class ClearToolUsesEdit:
    """Clears old tool results from a request that has grown past `trigger` tokens.

    It never clears a result that the model has yet to read, or the current to-do list.

    Args:
        trigger: The size of the request, in tokens, above which results are cleared.
        clear_at_least: If set, stop once this many tokens are freed and the request is down to
            three quarters of `trigger`. By default, clear all that may be cleared.
        keep: How many of the latest results stay.
        clear_tool_inputs: Also clear the arguments of each cleared call.
        exclude_tools: The names of tools whose results stay.
        placeholder: What the model sees in place of a result.
    """

    trigger: int = 100_000
    clear_at_least: int = 0
    keep: int = 3
    clear_tool_inputs: bool = False
    exclude_tools: Sequence[str] = ()
    placeholder: str = "[cleared]"

    def __post_init__(self) -> None:
        for name in ("trigger", "clear_at_least", "keep"):
            check_count(name, getattr(self, name))
        self.exclude_tools = tuple(names_option("exclude_tools", self.exclude_tools))
        check_text("placeholder", self.placeholder)

    def should_clear(self, call: ToolCall, result: ToolMessage) -> bool:
        """Whether this old result may be cleared. By default, unless its tool is excluded."""
        return (result.name or call["name"]) not in self.exclude_tools

    def apply(self, messages: list[AnyMessage], *, count_tokens: TokenCounter) -> None:
        """Put cleared copies in the list. The messages that were in it are not changed."""
        size = count_tokens(messages)
        if size <= self.trigger:
            return
        uses = self._clearable(messages)
        if self.clear_at_least:
            goal = min(size - self.clear_at_least, LOW_WATER * self.trigger)
            enough = bisect_left(
                range(len(uses)),
                True,
                key=lambda n: count_tokens(self._without(messages, uses[:n])) <= goal,
            )
            uses = uses[:enough]
        messages[:] = self._without(messages, uses)

    def _clearable(self, messages: list[AnyMessage]) -> list[_Use]:
        uses = list(_uses(messages))
        # A notice in the model's role, such as a limit's, does not mean that the model has read on.
        replies = [
            position
            for position, message in enumerate(messages)
            if message.type == "ai" and STOPPED_BY not in message.response_metadata
        ]
        read_up_to = max(replies, default=0)
        plan = max((u.result_at for u in uses if PLAN in u.result.response_metadata), default=None)
        return [
            use
            for use in uses[: max(0, len(uses) - self.keep)]
            if use.result_at < read_up_to
            and use.result_at != plan
            and not is_cleared(use.result)
            and self.should_clear(use.call, use.result)
        ]

    def _without(self, messages: list[AnyMessage], uses: list[_Use]) -> list[AnyMessage]:
        shown = list(messages)
        for use in uses:
            shown[use.result_at] = cleared_result(use.result, self.placeholder)
            if self.clear_tool_inputs:
                caller = cast(AIMessage, shown[use.call_at])
                shown[use.call_at] = cleared_input(caller, use.result.tool_call_id)
        return shown


def _uses(messages: list[AnyMessage]) -> Iterator[_Use]:
    calls: dict[str | None, ToolCall] = {}
    call_at = 0
    for position, message in enumerate(messages):
        if isinstance(message, AIMessage):
            calls, call_at = {call["id"]: call for call in message.tool_calls}, position
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            yield _Use(calls[message.tool_call_id], message, call_at, position)


def unclearable(edit: ClearToolUsesEdit, messages: list[AnyMessage]) -> list[AnyMessage]:
    """Return the messages that `edit` is sure to leave as they are, reading only the new ones."""
    return folded(messages, _Unclearable(edit.clear_tool_inputs, []), _add_unclearable).messages


class _Unclearable(NamedTuple):
    clears_inputs: bool
    messages: list[AnyMessage]


def _add_unclearable(earlier: _Unclearable, messages: list[AnyMessage]) -> _Unclearable:
    kept = list(earlier.messages)
    for message in messages:
        if message.type == "tool":
            may_change = not is_cleared(message)
        elif message.type == "ai" and earlier.clears_inputs:
            may_change = len(cleared_inputs(message)) < len(message.tool_calls)
        else:
            may_change = False
        if not may_change:
            kept.append(message)
    return _Unclearable(earlier.clears_inputs, kept)


def is_cleared(message: BaseMessage) -> bool:
    """Whether this is a placeholder for a result."""
    return bool(message.response_metadata.get(EDITED, {}).get("cleared"))


def cleared_inputs(message: BaseMessage) -> list[str]:
    """Return the ids of the calls in `message` whose arguments have been cleared."""
    return list(message.response_metadata.get(EDITED, {}).get("cleared_tool_inputs", ()))


def cleared_result(result: ToolMessage, placeholder: str) -> ToolMessage:
    """Return a copy of `result` that holds only the placeholder."""
    marks = {"cleared": True, "strategy": "clear_tool_uses"}
    return edited(result, marks, content=placeholder, artifact=None)


def cleared_input(message: AIMessage, call_id: str) -> AIMessage:
    """Return a copy of `message` in which one call has no arguments."""

    def blank(item: Any) -> Any:
        if (
            isinstance(item, dict)
            and item.get("type", "tool_call") in CALL_BLOCKS
            and call_id in (item.get("id"), item.get("call_id"))
        ):
            return {key: _NO_ARGUMENTS.get(key, value) for key, value in item.items()}
        return item

    content = message.content
    return edited(
        message,
        {"cleared_tool_inputs": sorted({*cleared_inputs(message), call_id})},
        tool_calls=list(map(blank, message.tool_calls)),
        content=content if isinstance(content, str) else list(map(blank, content)),
    )
