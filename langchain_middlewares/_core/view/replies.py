"""Mend a reply as it comes in, and keep the calls that are not whole from running."""

from hashlib import blake2b
from itertools import islice
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolCall

from langchain_middlewares._core.log import emit
from langchain_middlewares._core.providers.endings import why_unfinished
from langchain_middlewares._core.record.content import CALL_BLOCKS
from langchain_middlewares._core.record.history import current_turn, not_run, rounds
from langchain_middlewares._core.view.marks import marked, marks_of

REPLY_CHECK = "reply_check"
"""Who answers such a call, and who ends a run that gets no other kind."""
MOST_TRIES = 3

_CALL_BLOCKS = {*CALL_BLOCKS, "invalid_tool_call"}
_RAW_CALLS = ("tool_calls", "function_call")
_BROKEN = "This call was not run: its arguments were not valid JSON. Make the call again."
_UNFINISHED = {
    "cut off": (
        "This call was not run: your reply was cut off at the output limit, so its arguments may "
        "be incomplete. Make it again in a shorter reply, or split the work into smaller calls."
    ),
    "blocked": "This call was not run: the provider stopped your reply before it was complete.",
    "malformed": _BROKEN,
}


def call_id(seed: str) -> str:
    """Return an id that every provider accepts. Mistral asks for nine letters or digits."""
    return blake2b(seed.encode()).hexdigest()[:9]


def all_calls(reply: AIMessage) -> list[ToolCall]:
    """Return the calls of `reply`, with no arguments for those that could not be read."""
    broken = [
        ToolCall(name=call["name"] or "unknown", args={}, id=call["id"], type="tool_call")
        for call in reply.invalid_tool_calls
    ]
    return reply.tool_calls + broken


def with_calls(reply: AIMessage, calls: list[ToolCall]) -> AIMessage:
    """Return `reply` with `calls` for `all_calls`, and without the provider's copies of those."""
    content = reply.content
    if isinstance(content, list):
        content = [b for b in content if isinstance(b, str) or b.get("type") not in _CALL_BLOCKS]
    extras = {k: v for k, v in reply.additional_kwargs.items() if k not in _RAW_CALLS}
    changes = {"content": content or "", "additional_kwargs": extras, "invalid_tool_calls": []}
    broken = [str(call["id"]) for call in calls[len(reply.tool_calls) :]]
    # What is left is not as its maker signed or stored it.
    reply = marked(reply.model_copy(update={**changes, "tool_calls": calls}), maker="")
    return marked(reply, broken_calls=broken) if broken else reply


def mended(reply: AIMessage) -> AIMessage:
    """Give null and repeated ids new ones, and make calls of those with broken arguments.

    Only a reply with calls takes the agent back to the model, where it can try again.
    """
    calls: list[ToolCall] = []
    taken: set[str | None] = {None}
    for call in all_calls(reply):
        calls.append({**call, "id": call_id(uuid4().hex)} if call["id"] in taken else call)
        taken.add(call["id"])
    if calls != reply.tool_calls or (calls and why_unfinished(reply) in _UNFINISHED):
        return with_calls(reply, calls)
    return reply


def lost_its_call(reply: AIMessage) -> bool:
    """Whether the provider dropped a call that it could not read, as Gemini and Bedrock do."""
    return not reply.tool_calls and why_unfinished(reply) == "malformed"


def unusable_calls(reply: AIMessage) -> dict[str | None, str]:
    """Return what to tell the model of each call that must not run, by its id."""
    reason = _UNFINISHED.get(why_unfinished(reply) or "")
    if reason:
        return {call["id"]: reason for call in reply.tool_calls}
    return dict.fromkeys(marks_of(reply).get("broken_calls", ()), _BROKEN)


def is_stuck(reply: BaseMessage, earlier: list[AnyMessage]) -> bool:
    """Whether the model has now had all its tries at making a call that can run."""
    if not isinstance(reply, AIMessage):
        return False
    if lost_its_call(reply):
        return True  # The sender has already asked again.
    if not _is_wasted(reply):
        return False
    before = islice(rounds(current_turn(earlier)), MOST_TRIES - 1)
    return sum(_is_wasted(message) for message, _ in before) == MOST_TRIES - 1


def with_unusable_calls_answered(response: ModelResponse[Any]) -> ModelResponse[Any]:
    """Answer those calls. One that LangChain read as structured output does not count as it."""
    reply, *results = response.result
    if not isinstance(reply, AIMessage):
        return response
    reasons = unusable_calls(reply)
    if not reasons:
        return response
    emit(REPLY_CHECK, "calls not run", calls=len(reasons))
    kept = [result for result in results if getattr(result, "tool_call_id", None) not in reasons]
    answers = [
        not_run(call, reasons[call["id"]], REPLY_CHECK)
        for call in reply.tool_calls
        if call["id"] in reasons
    ]
    structured = response.structured_response if kept == results else None
    return ModelResponse([reply, *kept, *answers], structured)


def _is_wasted(reply: AIMessage) -> bool:
    return 0 < len(reply.tool_calls) == len(unusable_calls(reply))
