"""Visit every text in a message or a piece of data. What is unchanged is not copied."""

import copy
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from ipaddress import IPv4Address, IPv6Address
from operator import is_
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import AnyUrl, BaseModel

from langchain_middlewares.pii.attachments import PAYLOAD_KEYS, in_payload
from langchain_middlewares.pii.errors import MAX_DEPTH, PIIScanError
from langchain_middlewares.pii.finding.fields import lead_in

type Edit = tuple[int, int, str]

ARGUMENT_KEYS = frozenset({"args", "arguments", "input", "partial_json"})
_PROTOCOL_KEYS = frozenset(
    {"type", "id", "index", "role", "status", "name", "cache_control", "lc_source", "source_type"}
    | {"mime_type", "media_type", "call_id", "tool_use_id", "tool_call_id", "file_id"}
)
_MEDIA = ("image", "image_url", "input_image", "audio", "input_audio", "video", "redacted_thinking")
_REASONING = ("thinking", "reasoning", "reasoning_content")


class Walker:
    """A subclass says what becomes of each text, and may treat some parts in its own way."""

    def text(self, text: str, label: str = "") -> str:
        """Change one text. In structured data, `label` says under which key it stands."""
        raise NotImplementedError

    def number(self, number: int, label: str) -> int | str:
        """Change a whole number in structured data."""
        if not (label or number >= 10**8) or abs(number) >= 10**19:
            return number
        changed = self.text(str(number), label)
        return number if changed == str(number) else changed

    def arguments(self, args: Any, tool: str | None) -> Any:
        """Change the arguments of a tool call: a dict, or its JSON text."""
        return self.data(args)

    def signed(self, block: dict[str, Any]) -> dict[str, Any]:
        """Change a reasoning block that its provider has signed."""
        return self.block(block)

    def message[MessageT: BaseMessage](self, message: MessageT) -> MessageT:
        """Change all that a provider is sent of a message."""
        update: dict[str, Any] = {}
        if message.content:
            update["content"] = self.blocks(message.content)
        if message.additional_kwargs:
            update["additional_kwargs"] = self.blocks(message.additional_kwargs)
        if message.name and message.type == "human":
            update["name"] = self.data(message.name)
        if isinstance(message, AIMessage):
            update["tool_calls"] = self._calls(message.tool_calls)
            update["invalid_tool_calls"] = self._calls(message.invalid_tool_calls)
        if all(value is getattr(message, field) for field, value in update.items()):
            return message
        update["response_metadata"] = without_tokens(message.response_metadata)
        return message.model_copy(update=update)

    def data(self, value: Any, label: str = "", key: object = "", depth: int = 0) -> Any:
        """Change JSON-like data, its keys included, and the fields of models and dataclasses."""
        if isinstance(value, str):
            changed = self.text(value, label)
            return value if changed == value else changed
        if isinstance(value, dict):
            return self._dict(value, key, depth)
        if isinstance(value, list | tuple | set | frozenset):
            items = [self.data(item, label, key, _deeper(depth)) for item in value]
            return value if _same(value, items) else getattr(value, "_make", type(value))(items)
        if isinstance(value, int) and not isinstance(value, bool):
            return self.number(value, label)
        if isinstance(value, IPv4Address | IPv6Address | AnyUrl):
            changed = self.text(str(value), label)
            return value if changed == str(value) else changed
        if isinstance(value, BaseMessage):
            return self.message(value)
        if isinstance(value, BaseModel):
            update = self._changed_fields(dict(value), key, depth)
            return value.model_copy(update=update) if update else value
        if is_dataclass(value) and not isinstance(value, type):
            return self._dataclass(value, key, depth)
        return value

    def blocks(self, value: Any, depth: int = 0) -> Any:
        """Change a message's content, leaving media and the fields that are for the provider."""
        if isinstance(value, list):
            items = [self.blocks(item, _deeper(depth)) for item in value]
            return value if _same(value, items) else items
        if not isinstance(value, dict):
            return self.data(value, depth=depth)
        if value.get("type") in _MEDIA:
            return value
        return self.signed(value) if is_signed(value) else self.block(value, depth)

    def block(self, block: dict[str, Any], depth: int = 0) -> dict[str, Any]:
        """Change one content block."""
        changed, depth = dict(block), _deeper(depth)
        for key, item in block.items():
            if key in PAYLOAD_KEYS and isinstance(item, str | bytes):
                payload = in_payload(block, key, self.text)
                changed[key] = item if payload == item else payload
            elif key in ARGUMENT_KEYS:
                changed[key] = self.arguments(item, block.get("name"))
            elif key in ("json", "parsed", "data"):
                changed[key] = self.data(item, depth=depth)
            elif not is_protocol(key) and key != "audio":
                changed[key] = self.blocks(item, depth)
        return block if _same(block.values(), changed.values()) else changed

    def _calls(self, calls: list[Any]) -> list[Any]:
        before = [call["args"] for call in calls]
        after = [self.arguments(call["args"], call["name"]) for call in calls]
        if _same(before, after):
            return calls
        return [{**call, "args": args} for call, args in zip(calls, after, strict=True)]

    def _dict(self, value: dict[Any, Any], parent: object, depth: int) -> dict[Any, Any]:
        keys = [self.data(key, depth=_deeper(depth)) for key in value]
        update = self._changed_fields(value, parent, depth)
        if _same(value, keys) and not update:
            return value
        changed: dict[Any, Any] = {}
        for key, item in zip(keys, {**value, **update}.values(), strict=True):
            is_taken = key in changed  # Two keys may be redacted alike.
            changed[f"{key} ({len(changed) + 1})" if is_taken else key] = item
        return changed

    def _dataclass(self, value: Any, parent: object, depth: int) -> Any:
        held = {field.name: getattr(value, field.name) for field in fields(value)}
        update = self._changed_fields(held, parent, depth)
        changed = copy.copy(value) if update else value
        for name, item in update.items():
            object.__setattr__(changed, name, item)
        return changed

    def _changed_fields(self, held: dict[Any, Any], parent: object, depth: int) -> dict[Any, Any]:
        update = {}
        for key, item in held.items():
            changed = self.data(item, lead_in(key, held, parent), key, _deeper(depth))
            if changed is not item:
                update[key] = changed
        return update


class _Collector(Walker):
    def __init__(self) -> None:
        self.texts: list[str] = []

    def text(self, text: str, label: str = "") -> str:
        self.texts.append(text)
        return text


def text_of(value: object) -> str:
    """Return all the texts in a message or in data, a line each. It stops at what is unreadable."""
    collector = _Collector()
    with suppress(PIIScanError):
        collector.data(value)
    return "\n".join(collector.texts)


def edited(text: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """Return `text[start:end]` with sorted edits made."""
    parts: list[str] = []
    for left, right, replacement in edits:
        if left >= start:
            parts += text[start:left], replacement
        start = max(start, right)
    return "".join([*parts, text[start:end]])


def is_protocol(key: object) -> bool:
    """Whether this field of a content block is for the provider, and must stay as it is."""
    return key in _PROTOCOL_KEYS or "signature" in str(key) or str(key).startswith("encrypted_")


def is_signed(block: object) -> bool:
    """Whether this is reasoning that its provider takes back only as it was written."""
    if not isinstance(block, dict) or block.get("type") not in _REASONING:
        return False
    holders = (block, block.get("extras"), block.get("reasoning_content"))
    return any(isinstance(holder, dict) and holder.get("signature") for holder in holders)


def without_tokens(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Drop log probabilities, which spell out the original text."""
    return {key: value for key, value in metadata.items() if key != "logprobs"}


def with_metadata[MessageT: BaseMessage](message: MessageT, key: str, value: object) -> MessageT:
    """Return a copy with an entry in its `response_metadata`, which no provider is sent."""
    metadata = {**message.response_metadata, key: value}
    return message.model_copy(update={"response_metadata": metadata})


def joined[MessageT: BaseMessage](message: MessageT) -> MessageT:
    """Join bare text blocks, which some models stream one to a token, cutting values in two."""
    blocks: list[Any] = []
    for block in message.content if isinstance(message.content, list) else ():
        if blocks and _is_bare_text(blocks[-1]) and _is_bare_text(block):
            blocks[-1] = {"type": "text", "text": blocks[-1]["text"] + block["text"]}  # type: ignore[index]
        else:
            blocks.append(block)
    is_joined = 0 < len(blocks) < len(message.content)
    return message.model_copy(update={"content": blocks}) if is_joined else message


def _is_bare_text(block: Any) -> bool:
    return isinstance(block, dict) and block.keys() == {"type", "text"} and block["type"] == "text"


def _deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise PIIScanError(f"Data nested over {MAX_DEPTH} levels deep cannot be checked for PII.")
    return depth + 1


def _same(old: Iterable[object], new: Iterable[object]) -> bool:
    return all(map(is_, old, new, strict=False))
