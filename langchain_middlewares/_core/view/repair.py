"""Make the history that a model is sent valid: one result for each tool call, right after it."""

from typing import Any, NamedTuple, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.record.history import no_result
from langchain_middlewares._core.view.growing import folded
from langchain_middlewares._core.view.replies import all_calls, call_id, with_calls

_SHORTHANDS = frozenset({dict, tuple, list, str})


class _Repaired(NamedTuple):
    messages: list[AnyMessage]
    call_ids: set[str | None]


def with_valid_history(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Repair a request. One that needs nothing is returned as it is."""
    messages = request.messages
    last_repaired: list[AnyMessage] = current_step().note(list, with_valid_history)
    if messages == last_repaired:  # Several layers ask in each step.
        return request
    if not _SHORTHANDS.isdisjoint(map(type, messages)):  # A hook may add these.
        messages = cast("list[AnyMessage]", convert_to_messages(messages))
    repaired = folded(messages, _Repaired([], {None, ""}), _repair).messages
    last_repaired[:] = repaired
    if repaired == request.messages:
        return request
    return request.override(messages=repaired)


def _repair(earlier: _Repaired, messages: list[AnyMessage]) -> _Repaired:
    shown, taken = list(earlier.messages), set(earlier.call_ids)
    for reply, results, others in _rounds(messages):
        if reply:
            shown += _answered(reply, results, taken)
        shown += others
    return _Repaired(shown, taken)


type _Round = tuple[AIMessage | None, list[ToolMessage], list[AnyMessage]]


def _rounds(messages: list[AnyMessage]) -> list[_Round]:
    """Split `messages` at each reply, into the reply, the results after it and all else."""
    rounds: list[_Round] = [(None, [], [])]
    for message in messages:
        _, results, others = rounds[-1]
        if isinstance(message, AIMessage):
            rounds.append((message, [], []))
        elif isinstance(message, ToolMessage):
            results.append(message)
        else:
            others.append(message)
    return rounds


def _answered(
    reply: AIMessage, results: list[ToolMessage], taken: set[str | None]
) -> list[AnyMessage]:
    """Give each call an id that is not `taken`, and one result. Other results are left out."""
    waiting: dict[str | None, list[ToolCall]] = {}
    calls = all_calls(reply)
    renamed = []
    for call in calls:
        shown = call
        if call["id"] in taken:
            shown = {**call, "id": call_id(str(len(taken)))}
        taken.add(shown["id"])
        waiting.setdefault(call["id"], []).append(shown)
        renamed.append(shown)
    if renamed != reply.tool_calls:
        reply = with_calls(reply, renamed)
    answered: list[AnyMessage] = [reply]
    for result in results:
        if waiting.get(result.tool_call_id):
            answered.append(_answering(waiting[result.tool_call_id].pop(0), result))
    for unanswered in waiting.values():
        answered += map(no_result, unanswered)
    return answered


def _answering(call: ToolCall, result: ToolMessage) -> ToolMessage:
    if result.tool_call_id == call["id"]:
        return result
    return result.model_copy(update={"tool_call_id": call["id"]})
