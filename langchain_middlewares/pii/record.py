"""What the one-way strategies do to the stored history, to replies, and to what tools give."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ModelResponse, PIIMatch
from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.types import Command, Overwrite

from langchain_middlewares.pii.content import joined
from langchain_middlewares.pii.policy import Surface
from langchain_middlewares.pii.replacing.text import Replacer, Rules, Scanner, SparingArguments
from langchain_middlewares.pii.replacing.view import View
from langchain_middlewares.pii.replacing.withholding import acknowledged, last_reply
from langchain_middlewares.pii.team import Team


def replacements(view: View, stored: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Return the messages that change as a turn begins. Only a new one may stop this run."""
    answered = last_reply(stored)
    clean = view.show([*stored[:answered], *map(acknowledged, stored[answered:])])
    clean[:answered] = map(acknowledged, clean[:answered])
    return [new for old, new in zip(stored, clean, strict=True) if new is not old and new != old]


def cleaned_response(
    rules: Rules, response: ModelResponse[Any], counts: Counter[str]
) -> ModelResponse[Any]:
    """Clean a response. A call must run as written, unless it is only the structured output."""
    is_answered = any(message.type == "tool" for message in response.result)
    kind = Replacer if is_answered else SparingArguments
    replacer = kind(rules, counts, may_block=True)
    replies = [joined(message) for message in response.result]
    result = replacer.data(replies)
    structured = replacer.data(response.structured_response)
    found: list[PIIMatch] = []
    Scanner(rules, found).data(replies)
    rules.thread.finder.learn(found)  # Only now, so that the stream had the same to go by.
    return replace(response, result=result, structured_response=structured)


def cleaned_update(view: View, update: Any) -> Any:
    """Clean the messages in a tool's result or an agent's input."""
    messages: list[BaseMessage] = []

    def collect(message: BaseMessage) -> BaseMessage:
        messages.append(message)
        return message

    update = in_update(update, collect)
    clean = iter(view.show(messages))
    return in_update(update, lambda _: next(clean))


def clean_error(team: Team, error: Exception) -> None:
    """Clean what an exception prints, in place, so that it keeps its class and traceback."""
    rules = team.rules(Surface.TOOL_RESULTS)
    extra = ("strerror", "filename", "filename2") if isinstance(error, OSError) else ()
    for name in ("args", *extra) if rules.policies else ():
        held = getattr(error, name)
        clean = team.replace(team.record(), rules, held, "tool error")
        if clean is not held:
            setattr(error, name, clean)


def in_update(value: Any, change: Callable[[BaseMessage], BaseMessage]) -> Any:
    """Change each message, of any role, in a tool's result or an agent's input."""
    if isinstance(value, Command):
        return replace(value, update=in_update(value.update, change)) if value.update else value
    if isinstance(value, dict) and "messages" in value:
        return {**value, "messages": _in_messages(value["messages"], change)}
    if isinstance(value, tuple) and len(value) == 2 and value[0] == "messages":
        return "messages", _in_messages(value[1], change)
    if isinstance(value, list):
        return [in_update(item, change) for item in value]
    return change(value) if isinstance(value, BaseMessage) else value


def _in_messages(written: Any, change: Callable[[BaseMessage], BaseMessage]) -> Any:
    """Change what is written to the `messages` key, in any form that its reducer takes."""
    if isinstance(written, Overwrite):
        return Overwrite(_in_messages(written.value, change))
    if not written:
        return written
    listed = convert_to_messages(written if isinstance(written, list) else [written])
    return [change(message) for message in listed]
