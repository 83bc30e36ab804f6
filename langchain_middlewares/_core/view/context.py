"""How summaries, context edits, previews and the to-do list cooperate in any list order."""

import zlib
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AnyMessage, BaseMessage, HumanMessage

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import State

EDITED = "context_editing"
"""In `response_metadata`, as in LangChain: the request shows less than state holds."""
PLAN = "plan"
"""In `response_metadata`: the fingerprint of the to-do list that this message shows."""
CROWDED = 0.8
"""A request above this share of the window leaves little room for the next result."""
LOW_WATER = 0.75
"""A request at this share of its trigger has some steps to go before the next one."""


def edited[MessageT: BaseMessage](
    message: MessageT, marks: dict[str, Any], **changes: Any
) -> MessageT:
    """Return a changed copy of `message` that is marked as one."""
    metadata = message.response_metadata
    metadata = {**metadata, EDITED: {**metadata.get(EDITED, {}), **marks}}
    return message.model_copy(update={**changes, "response_metadata": metadata})


def fingerprint(text: str) -> str:
    """Return a short name for `text` that is the same in every process."""
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def is_worthwhile(before: float, after: float, trigger: float, ceiling: float | None) -> bool:
    """Whether shrinking a request buys enough steps to pay for a rewritten prompt prefix."""
    makes_it_fit = ceiling is not None and after <= ceiling < before
    return makes_it_fit or after <= max(LOW_WATER * trigger, before / 2)


class ContextEditor(StackMember):
    """A middleware that edits what the model is shown, and leaves state whole."""

    async def _edit(self, request: ModelRequest[Any], io: IO) -> ModelRequest[Any]:
        raise NotImplementedError

    def _has_run_early(self) -> bool:
        return self in current_step().early_editors


class ResultShaper(StackMember):
    """A middleware that decides how a tool's result is first shown."""

    async def _shape(self, messages: list[AnyMessage], io: IO) -> list[AnyMessage]:
        raise NotImplementedError


def with_messages(request: ModelRequest[Any], messages: list[AnyMessage]) -> ModelRequest[Any]:
    """Return a request with these messages. Most steps change none, and need no copy."""
    return request if messages is request.messages else request.override(messages=messages)


async def with_shaped_results(messages: list[AnyMessage], io: IO) -> list[AnyMessage]:
    """Shape the results now, wherever the shaper stands, to measure what will be sent."""
    for shaper in current_step().all(ResultShaper):
        messages = await shaper._shape(messages, io)
    return messages


async def with_inner_edits(
    outer: StackMember, request: ModelRequest[Any], io: IO
) -> ModelRequest[Any]:
    """Run the editors that stand inside `outer` now, so that it measures what will be sent."""
    editors: list[ContextEditor] = []
    for member in reversed(current_step().all(StackMember)):
        if member is outer:
            break
        if isinstance(member, ContextEditor):
            editors.insert(0, member)
    current_step().early_editors = editors
    request = with_messages(request, await with_shaped_results(request.messages, io))
    for editor in editors:
        request = await editor._edit(request, io)
    return request


class PlanKeeper(StackMember):
    """A middleware with a plan that the model must not lose sight of."""

    _shapes_requests = True

    def _reminder(self, state: State) -> HumanMessage | None:
        """Return the current plan as a message that is marked with `PLAN`."""
        raise NotImplementedError

    def _with_plan(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Add the reminder to a request that does not show the plan."""
        raise NotImplementedError
