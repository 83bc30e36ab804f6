"""What a model gets of a request, and what the user gets of its response."""

from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage

from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares.pii.content import in_data, in_message
from langchain_middlewares.pii.screen import Screen, refusal_in


async def cleaned(
    screen: Screen, request: ModelRequest[Any], io: IO, reader: str
) -> ModelRequest[Any]:
    """Return the request with no raw value in it, or raise the refusal that this turn is owed."""
    for message in reversed(request.state["messages"]):
        if message.type == "ai":
            break
        if error := refusal_in(message):
            raise error
    request = with_valid_history(request)
    messages = await clean_messages(screen, request.messages, io, reader)
    prompt = request.system_message and await screen.clean_prompt(request.system_message, io)
    is_same = messages is request.messages and prompt is request.system_message
    return request if is_same else request.override(messages=messages, system_message=prompt)


async def clean_messages(screen: Screen, messages: list[Any], io: IO, reader: str) -> list[Any]:
    """Clean a request's messages, or refuse one that a hook added for this call."""
    messages = await screen.history(messages, io, reader)
    if screen.has_withheld:
        ids = {message.id for message in screen.stored}  # These would refuse every later turn.
        for message in messages:
            if message.id not in ids and (error := refusal_in(message)):
                raise error
    screen.finish("request")
    return messages


def presented(screen: Screen, response: ModelResponse[Any]) -> ModelResponse[Any]:
    """Apply the output rules, and restore the values in a final answer.

    A reply that calls tools keeps its placeholders: the loop goes on, and other hooks read it.
    """
    final = response.structured_response is not None or not any(
        isinstance(message, AIMessage) and message.tool_calls for message in response.result
    )
    rewriter = screen.rewriter("output", restores=final)

    def present(text: str) -> str:
        return rewriter.present(text)[0]

    # A call that comes with its result is structured output. Any other must run as written.
    answered = any(message.type == "tool" for message in response.result)

    def shown(message: BaseMessage) -> BaseMessage:
        message = in_message(_joined(message), present, arguments=answered)
        if not final and screen.vault:
            return in_message(message, screen.rewriter("pseudonyms").pseudonymize)
        return message

    result = [shown(message) for message in response.result]
    if final and result and screen.vault:
        result[-1] = screen.vault.carried_on(result[-1])
    return replace(
        response,
        result=result,
        structured_response=in_data(response.structured_response, present),
    )


def _joined(message: BaseMessage) -> BaseMessage:
    """Join bare text blocks, which some models stream one to a token, cutting values in two."""
    blocks: list[Any] = []
    for block in message.content if isinstance(message.content, list) else ():
        if blocks and _is_bare_text(blocks[-1]) and _is_bare_text(block):
            blocks[-1] = {"type": "text", "text": blocks[-1]["text"] + block["text"]}  # type: ignore[index]
        else:
            blocks.append(block)
    joined = 0 < len(blocks) < len(message.content)
    return message.model_copy(update={"content": blocks}) if joined else message


def _is_bare_text(block: Any) -> bool:
    return isinstance(block, dict) and block.keys() == {"type", "text"} and block["type"] == "text"
