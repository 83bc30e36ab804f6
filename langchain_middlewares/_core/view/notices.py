"""Telling the model something that the record does not hold.

A notice stays in the view where it was given, so word it to be true in later turns too.
"""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from langchain_middlewares._core.boundary.calls import SOURCE_KEY
from langchain_middlewares._core.view.growing import folded, last_reply
from langchain_middlewares._core.view.marks import marked, marks_of

_NOTICE = "notice"
_LAST_ANSWER = "limit"
_ANSWER_NOW = (
    "You have reached your limit, and can call no more tools until the user's next message. "
    "Answer now from what you have, in the user's language, and say what is left undone."
)


def with_notice(
    request: ModelRequest[Any], text: str, source: str, **metadata: Any
) -> ModelRequest[Any]:
    """Tell the model something at the end of this request. Its reply takes over `metadata`."""
    return request.override(messages=[*request.messages, _notice(text, source, metadata)])


def for_last_answer(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Ask for a final answer. The sender sees to it that no tool can be called."""
    return with_notice(request, _ANSWER_NOW, _LAST_ANSWER)


def is_last_answer(request: ModelRequest[Any]) -> bool:
    """Whether `for_last_answer` made this request."""
    sources = [notice.additional_kwargs[SOURCE_KEY] for notice in _new_notices(request.messages)]
    return _LAST_ANSWER in sources


def keeping_notices(reply: AIMessage, messages: list[AnyMessage]) -> AIMessage:
    """Note on `reply` the notices at the end of the `messages` that it answers."""
    notices = _new_notices(messages)
    if not notices:
        return reply
    reply = marked(reply, notices=[notice.text for notice in notices])
    for notice in notices:
        reply.response_metadata.update(notice.response_metadata[_NOTICE])
    return reply


def with_earlier_notices(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Put each notice back in front of the reply that answered it."""
    return folded(messages, [], _put_back)


def _put_back(earlier: list[AnyMessage], messages: list[AnyMessage]) -> list[AnyMessage]:
    shown = list(earlier)
    for message in messages:
        if isinstance(message, AIMessage):
            shown += [_notice(text, _NOTICE, {}) for text in marks_of(message).get("notices", ())]
        shown.append(message)
    return shown


def _notice(text: str, source: str, metadata: dict[str, Any]) -> HumanMessage:
    return HumanMessage(
        text,
        additional_kwargs={SOURCE_KEY: source},
        response_metadata={**metadata, _NOTICE: metadata},
    )


def _new_notices(messages: list[AnyMessage]) -> list[AnyMessage]:
    recent = messages[last_reply(messages) :]
    return [message for message in recent if _NOTICE in message.response_metadata]
