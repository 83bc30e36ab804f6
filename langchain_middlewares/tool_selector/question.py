"""What the selecting model is asked, and how its answer is read."""

import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage

from langchain_middlewares._core.view.roles import alternating

_DESCRIPTION_CHARS = 200
_EARLIER_MESSAGE_CHARS = 2000
_LARGEST_ENUM = 250  # Providers refuse schemas with much longer ones.


def opening(description: str) -> str:
    """Return the first sentences of a description. The rest mostly tells how to call the tool."""
    text = " ".join(description.split())
    if len(text) <= _DESCRIPTION_CHARS:
        return text
    sentence_end = text.rfind(". ", _DESCRIPTION_CHARS // 4, _DESCRIPTION_CHARS)
    return text[: sentence_end + 1 if sentence_end > 0 else _DESCRIPTION_CHARS]


def instructions(prompt: str, descriptions: Mapping[str, str], limit: int | None) -> SystemMessage:
    """Follow `prompt` with the limit and the list of tools."""
    at_most = "" if limit is None else f" Name at most {limit}."
    listing = "\n".join(f"- {name}: {text}" for name, text in descriptions.items())
    return SystemMessage(
        f"{prompt}\n\nPut the most useful tool first.{at_most}\n\nTools:\n{listing}"
    )


def dialogue(messages: list[AnyMessage]) -> list[AnyMessage]:
    """Keep the last message whole. Earlier ones become short text, with no tool calls to answer."""
    half = _EARLIER_MESSAGE_CHARS // 2
    earlier: list[AnyMessage] = []
    for message in messages[:-1]:
        text: str = message.text
        text = text if len(text) <= 2 * half else f"{text[:half]} [...] {text[-half:]}"
        if message.type != "ai":
            earlier.append(HumanMessage(text or "[attachment]"))
        elif earlier:  # Some providers want the user to speak first.
            earlier.append(AIMessage(text))
    return alternating([*earlier, messages[-1]])


def answer_schema(names: list[str]) -> dict[str, Any]:
    """Return the form of an answer."""
    name = {"type": "string", "enum": names} if len(names) <= _LARGEST_ENUM else {"type": "string"}
    return {
        "title": "ToolSelectionResponse",
        "description": "The names of the chosen tools.",
        "type": "object",
        "properties": {"tools": {"type": "array", "items": name}},
        "required": ["tools"],
    }


def valid_names(answer: object, tools: Collection[str]) -> list[str] | None:
    """Return the real tools that an answer names, or None if it is of no use."""
    named = answer.get("tools") if isinstance(answer, dict) else None
    if not isinstance(named, list):
        return None
    known = {_loosely(name): name for name in tools}
    found = (n if n in tools else known.get(_loosely(n)) for n in map(str, named))
    valid = list(dict.fromkeys(filter(None, found)))
    return valid if valid or not named else None


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
