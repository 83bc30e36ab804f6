"""The record of what has been cleared, which keeps the prompt's prefix the same between batches."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.memo import Memo
from langchain_middlewares._core.view.growing import folded
from langchain_middlewares._core.view.recall import can_recall, recall_hint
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
    shown: list[AnyMessage]


@dataclass
class _Index:
    batches: list[Batch] = field(default_factory=list)
    by_id: dict[str, Batch] = field(default_factory=dict)


_copies: Memo[ToolMessage] = Memo()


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


def replayed(batches: list[Batch], messages: list[AnyMessage]) -> list[AnyMessage]:
    """Clear what `batches` name."""
    if not batches:
        return messages
    return folded(messages, _Replay(list(batches), []), _replay).shown


def _replay(earlier: _Replay, messages: list[AnyMessage]) -> _Replay:
    shown = list(earlier.shown)
    batch_of = _batches_by_id(earlier.batches)
    call_at = None
    for message in messages:
        if message.type == "ai":
            call_at = len(shown)
        elif message.type == "tool" and message.id in batch_of:
            batch = batch_of[message.id]
            if batch["inputs"] and call_at is not None:
                caller = cast(AIMessage, shown[call_at])
                shown[call_at] = cleared_input(caller, message.tool_call_id)
            message = _cleared(message, batch["placeholder"])
        shown.append(message)
    return _Replay(earlier.batches, shown)


def _batches_by_id(batches: list[Batch]) -> dict[str, Batch]:
    last = current_step().invocation.note(_Index)
    if last.batches != batches:
        last.batches = list(batches)
        last.by_id = {key: batch for batch in batches for key in batch["ids"]}
    return last.by_id


def _cleared(result: ToolMessage, placeholder: str) -> ToolMessage:
    """Each copy is made once, so that later steps know it again at a glance."""
    text = f"{placeholder} {recall_hint(result)}" if can_recall() else placeholder
    copy = _copies.get(id(result))
    if copy is None or copy.content != text:
        copy = _copies.put(result, cleared_result(result, text))
    return copy
