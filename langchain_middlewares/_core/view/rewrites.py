"""Find out what has changed since each reply was made, and deal with what that breaks.

Each reply is marked with its maker, and with a digest of all that was sent before it. So it does
not matter who changed the history, the tools, the system prompt or the model.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, AnyMessage

from langchain_middlewares._core.providers.dialects import (
    Dialect,
    address_of,
    dialect_of,
    origin_of,
)
from langchain_middlewares._core.record.content import to_json
from langchain_middlewares._core.view.growing import folded
from langchain_middlewares._core.view.marks import Marks, marked, marks_of
from langchain_middlewares._core.view.roles import NO_REPLY, alternating

_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


@dataclass(frozen=True)
class _Reader:
    """The model that a request is for."""

    dialect: Dialect
    maker: str
    restarts: int

    @property
    def minds_rewrites(self) -> bool:
        return self.dialect.binds_thinking or self.dialect.chains_responses


class Outgoing(NamedTuple):
    """Messages as one model is sent them."""

    reader: _Reader
    messages: list[AnyMessage]
    prefix: str

    def mark(self, reply: AIMessage) -> AIMessage:
        """Note on the model's reply what it was made from, if it holds more than text and calls."""
        is_plain = isinstance(reply.content, str) and not any(reply.additional_kwargs.values())
        if is_plain and not self.reader.dialect.chains_responses and not self.reader.restarts:
            return reply
        marks = Marks(maker=self.reader.maker)
        if self.reader.minds_rewrites:
            marks["prefix"] = self.prefix
        if self.reader.restarts:
            marks["restarts"] = self.reader.restarts
        return marked(reply, **marks)


def outgoing(bound: object, messages: list[AnyMessage], restarts: int) -> Outgoing:
    """Ready `messages` for a model that is `bound` to its tools.

    With one more of `restarts`, no earlier reply counts as this model's own.
    """
    reader = _Reader(dialect_of(bound), _digest(address_of(bound), restarts), restarts)
    system = [message for message in messages[:1] if message.type == "system"]
    prefix = ""
    if reader.minds_rewrites:
        tools = getattr(bound, "kwargs", {}).get("tools", [])
        prefix = _digest(reader.maker, _unmarked(tools), list(map(_essence, system)))
    history = folded(messages[len(system) :], Outgoing(reader, [], prefix), _extend)
    return history._replace(messages=[*system, *history.messages])


def _extend(earlier: Outgoing, messages: list[AnyMessage]) -> Outgoing:
    reader, shown, prefix = earlier.reader, list(earlier.messages), earlier.prefix
    for message in alternating(messages) if reader.dialect.alternates else messages:
        if isinstance(message, AIMessage):
            message = _as_read(message, reader, prefix, is_first=not shown)
            if reader.dialect.alternates and not message.content and not message.tool_calls:
                message = AIMessage(NO_REPLY)
        if reader.minds_rewrites:
            prefix = _digest(prefix, _essence(message))
        shown.append(message)
    return Outgoing(reader, shown, prefix)


def _as_read(reply: AIMessage, reader: _Reader, prefix: str, *, is_first: bool) -> AIMessage:
    dialect = reader.dialect
    is_current = marks_of(reply).get("prefix") == prefix
    if dialect.binds_thinking and is_current:
        return reply
    if dialect.binds_thinking and origin_of(reply) in (None, dialect.origin):
        return _without_thinking(reply)
    if not _is_own(reply, reader) or _is_only_thinking(reply):
        return AIMessage(reply.text, tool_calls=reply.tool_calls, id=reply.id, name=reply.name)
    # An app that sends nothing before a reply relies on its id for all that came before.
    if dialect.chains_responses and not is_current and not is_first:
        metadata = {key: value for key, value in reply.response_metadata.items() if key != "id"}
        return reply.model_copy(update={"response_metadata": metadata})
    return reply


def _is_own(reply: AIMessage, reader: _Reader) -> bool:
    marks = marks_of(reply)
    if "maker" in marks:
        return marks["maker"] == reader.maker
    origins = {origin_of(reply), reader.dialect.origin}
    return not reader.restarts and (None in origins or len(origins) == 1)


def _is_only_thinking(reply: AIMessage) -> bool:
    """OpenAI refuses reasoning that nothing follows, as in a reply that was cut off."""
    blocks = reply.content if isinstance(reply.content, list) else []
    return bool(blocks) and not reply.tool_calls and all(map(_is_thinking, blocks))


def _without_thinking(reply: AIMessage) -> AIMessage:
    if isinstance(reply.content, str):
        return reply
    kept = [block for block in reply.content if not _is_thinking(block)]
    return reply.model_copy(update={"content": kept or ""})


def _is_thinking(block: str | dict[str, Any]) -> bool:
    if isinstance(block, str):
        return False
    if block.get("type") == "non_standard":
        return _is_thinking(block["value"])
    return block.get("type") in _THINKING


def _essence(message: AnyMessage) -> list[object]:
    """Return what a provider compares of a message."""
    content = message.content
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    details = [getattr(message, name, None) for name in ("tool_calls", "tool_call_id", "status")]
    return [message.type, _unmarked(blocks), *details]


def _unmarked(blocks: list[Any]) -> list[Any]:
    """Leave out the marks for the prompt cache, which may move without changing a prefix."""
    kept = []
    for block in blocks:
        if not isinstance(block, dict):
            kept.append(block)
        elif "cachePoint" not in block:
            kept.append({key: value for key, value in block.items() if key != "cache_control"})
    return kept


def _digest(*values: object) -> str:
    return blake2b(to_json(values).encode(errors="replace"), digest_size=8).hexdigest()
