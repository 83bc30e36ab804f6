"""Telling the model something that the record does not hold."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import HumanMessage, add_notification_metadata

_ANSWER_NOW = (
    "You have reached your limit and can call no more tools. Answer now from what you have, "
    "in the user's language, and say what is left undone."
)


def with_notice(request: ModelRequest[Any], text: str, source: str) -> ModelRequest[Any]:
    """Tell the model something in this request only, after the prefix that a provider caches."""
    notice = add_notification_metadata(HumanMessage(text), source=source)
    return request.override(messages=[*request.messages, notice])


def for_last_answer(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Ask for a final answer, and offer no tools."""
    return with_notice(request, _ANSWER_NOW, "limit").override(tools=[], tool_choice=None)
