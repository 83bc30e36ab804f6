"""A notice takes the place of a message that is blocked, or that cannot be checked."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import BaseMessage

from langchain_middlewares.pii.errors import PIIScanError, blocked

REFUSED = "pii_refused"
"""In the `response_metadata` of a withheld message, until the next turn: why the run must stop."""


def withheld[MessageT: BaseMessage](
    message: MessageT, error: PIIDetectionError | PIIScanError
) -> MessageT:
    """Return the notice, which keeps the history valid."""
    update: dict[str, Any] = {
        "content": f"[This message was withheld. {error}]",
        "additional_kwargs": {},
    }
    if message.type == "tool":
        update |= {"status": "error", "artifact": None}
    elif message.type == "ai":
        calls = getattr(message, "tool_calls", [])
        update |= {"tool_calls": [{**call, "args": {}} for call in calls], "invalid_tool_calls": []}
    else:
        update["name"] = None
    reason: dict[str, Any] = {}
    if isinstance(error, PIIDetectionError):
        reason = {"pii_type": error.pii_type, "count": len(error.matches)}
    elif message.type not in ("tool", "ai"):  # A model can work around a result that is too large.
        reason = {"error": str(error)}
    if reason:
        update["response_metadata"] = {**message.response_metadata, REFUSED: reason}
    return message.model_copy(update=update)


def raise_refusal(message: BaseMessage) -> BaseMessage:
    """Raise the error that a withheld message still owes the caller. Return any other."""
    reason = message.response_metadata.get(REFUSED)
    if reason:
        raise PIIScanError(reason["error"]) if "error" in reason else blocked(**reason)
    return message


def acknowledged[MessageT: BaseMessage](message: MessageT) -> MessageT:
    """Keep a withheld message from stopping a run."""
    if REFUSED not in message.response_metadata:
        return message
    metadata = {key: value for key, value in message.response_metadata.items() if key != REFUSED}
    return message.model_copy(update={"response_metadata": metadata})


def last_reply(messages: Sequence[BaseMessage]) -> int:
    """Return the position of the last AI message, or 0. No model has seen what follows it."""
    for position in reversed(range(len(messages))):
        if messages[position].type == "ai":
            return position
    return 0
