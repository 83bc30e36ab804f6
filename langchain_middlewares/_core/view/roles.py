"""Order the roles for a provider that takes user text only after a reply."""

from langchain_core.messages import AIMessage, AnyMessage

from langchain_middlewares._core.record.history import is_user_message

NO_REPLY = "(No reply.)"


def alternating(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Join user text to user text, and a notice to the result before it."""
    ordered: list[AnyMessage] = []
    for message in messages:
        previous = ordered[-1].type if ordered else None
        if message.type != "human" or previous not in ("human", "tool"):
            ordered.append(message)
        elif previous == "tool" and is_user_message(message):
            # A person's words must not pass for a tool's.
            ordered += [AIMessage(NO_REPLY), message]
        else:
            ordered[-1] = _joined(ordered[-1], message)
    return ordered


def _joined(first: AnyMessage, second: AnyMessage) -> AnyMessage:
    if isinstance(first.content, str) and isinstance(second.content, str):
        return first.model_copy(update={"content": f"{first.content}\n\n{second.content}"})
    return first.model_copy(update={"content": _blocks(first) + _blocks(second)})


def _blocks(message: AnyMessage) -> list[object]:
    if isinstance(message.content, list):
        return list(message.content)
    return [{"type": "text", "text": message.content}] if message.content else []
