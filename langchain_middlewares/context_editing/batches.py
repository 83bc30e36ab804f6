"""The record of what has been cleared, which keeps the prompt's prefix the same between batches."""

from collections import defaultdict
from typing import Any, NamedTuple, TypedDict, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from langchain_middlewares._core.memo import HistoryMemo, Memo
from langchain_middlewares._core.view.context import recall_hint
from langchain_middlewares.context_editing.clearing import (
    cleared_input,
    cleared_inputs,
    cleared_result,
    is_cleared,
)


class Batch(TypedDict):
    """Results that were cleared together, as checkpoints hold them."""

    ids: list[str]
    placeholder: str
    inputs: bool


class _Replay(NamedTuple):
    batches: list[Batch]
    recall: bool
    batch_of: dict[str | None, Batch]
    shown: list[AnyMessage]


_replays: HistoryMemo[_Replay] = HistoryMemo()
_results: Memo[tuple[str, bool, ToolMessage]] = Memo()
_callers: Memo[tuple[str, AIMessage]] = Memo()


def new_batches(request: ModelRequest[Any], after: list[AnyMessage]) -> list[Batch]:
    """Describe the results that an edit has cleared. Only those in state have lasting ids."""
    whole = {message.id for message in request.messages if not is_cleared(message)}
    whole &= {message.id for message in request.state["messages"]}
    groups: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    inputs: list[str] = []
    for message in after:
        if message.type == "ai":
            inputs = cleared_inputs(message)
        elif message.type == "tool" and message.id and message.id in whole and is_cleared(message):
            groups[str(message.text), message.tool_call_id in inputs].append(message.id)
    return [Batch(ids=ids, placeholder=text, inputs=both) for (text, both), ids in groups.items()]


def pruned(batches: list[Batch], history: list[AnyMessage]) -> list[Batch]:
    """Forget the results that have left the history."""
    present = {message.id for message in history}
    kept: list[Batch] = [{**b, "ids": [i for i in b["ids"] if i in present]} for b in batches]
    return [batch for batch in kept if batch["ids"]]


def replayed(batches: list[Batch], messages: list[AnyMessage], recall: bool) -> list[AnyMessage]:
    """Clear what `batches` name. Each copy is made once, and serves later steps too."""
    start, last = _replays.get(messages)
    if last and last.batches == batches and last.recall == recall:
        batch_of, shown = last.batch_of, [*last.shown, *messages[start:]]
    else:
        batch_of = {key: batch for batch in batches for key in batch["ids"]}
        start, shown = 0, list(messages)
    call_at = None
    for position, message in enumerate(messages[start:], start):
        if message.type == "ai":
            call_at = position
        elif message.type == "tool" and (found := batch_of.get(message.id)):
            shown[position] = _result(message, found["placeholder"], recall)
            if found["inputs"] and call_at is not None:
                shown[call_at] = _caller(cast(AIMessage, shown[call_at]), message.tool_call_id)
    _replays.put(messages, lambda length: _Replay(batches, recall, batch_of, shown[:length]))
    return shown


def _result(result: ToolMessage, placeholder: str, recall: bool) -> ToolMessage:
    known = _results.get(id(result))
    if not known or known[0] != placeholder or known[1] != recall:
        text = f"{placeholder} {recall_hint(result)}" if recall else placeholder
        known = _results.put(result, (placeholder, recall, cleared_result(result, text)))
    return known[2]


def _caller(message: AIMessage, call_id: str) -> AIMessage:
    known = _callers.get(id(message))
    if not known or known[0] != call_id:
        known = _callers.put(message, (call_id, cleared_input(message, call_id)))
    return known[1]
