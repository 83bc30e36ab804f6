"""Apply a change to every text in a message or a piece of data. What is unchanged is not copied."""

import base64
import copy
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from ipaddress import IPv4Address, IPv6Address
from operator import is_
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import AnyUrl, BaseModel

from langchain_middlewares.pii.errors import MAX_DEPTH, PIIScanError
from langchain_middlewares.pii.finding.text import compiled

type Change = Callable[[str], str]

EDITED = "pii_edited"
"""On a signed reasoning block whose text we changed: its provider would now refuse it."""

ARGUMENT_KEYS = frozenset({"args", "arguments", "input", "partial_json"})
_PROTOCOL_KEYS = frozenset(
    {"type", "id", "index", "role", "status", "name", "cache_control", "lc_source", "source_type"}
    | {"mime_type", "media_type", "call_id", "tool_use_id", "tool_call_id", "file_id"}
)
_MEDIA = ("image", "image_url", "input_image", "audio", "input_audio", "video", "redacted_thinking")
_PAYLOAD_KEYS = ("base64", "data", "file_data", "url")
_TEXT_TYPE = r"text/|application/(?:[\w.-]+\+)?(?:json|xml|csv|x-ndjson|(?:x-)?yaml)\b|message/"


def is_protocol(key: Any) -> bool:
    """Whether this field of a content block is for the provider, and must stay as it is."""
    return key in _PROTOCOL_KEYS or "signature" in str(key) or str(key).startswith("encrypted_")


def _deeper(depth: int) -> int:
    if depth >= MAX_DEPTH:
        raise PIIScanError(f"Data nested over {MAX_DEPTH} levels deep cannot be checked for PII.")
    return depth + 1


def _same(old: Any, new: Any) -> bool:
    return all(map(is_, old, new, strict=False))


def in_data(value: Any, change: Change, depth: int = 0) -> Any:
    """Change the text in JSON-like data, its keys included, and in models and dataclasses."""
    if isinstance(value, str):
        return value if (text := change(value)) == value else text
    if isinstance(value, dict):
        depth = _deeper(depth)
        keys = [in_data(key, change, depth) for key in value]
        items = [in_data(item, change, depth) for item in value.values()]
        if _same(value, keys) and _same(value.values(), items):
            return value
        changed: dict[Any, Any] = {}
        for key, item in zip(keys, items, strict=True):  # Two keys may be redacted alike.
            changed[f"{key} ({len(changed) + 1})" if key in changed else key] = item
        return changed
    if isinstance(value, list | tuple | set | frozenset):
        items = [in_data(item, change, _deeper(depth)) for item in value]
        return value if _same(value, items) else getattr(value, "_make", type(value))(items)
    if isinstance(value, int | IPv4Address | IPv6Address | AnyUrl):
        if isinstance(value, int) and not 10**8 <= value < 10**19:
            return value
        return value if (text := change(str(value))) == str(value) else text
    if isinstance(value, BaseMessage):
        return in_message(value, change)
    if isinstance(value, BaseModel):
        update = _changed_fields(dict(value), change, depth)
        return value.model_copy(update=update) if update else value
    if is_dataclass(value) and not isinstance(value, type):
        held = {field.name: getattr(value, field.name) for field in fields(value)}
        if update := _changed_fields(held, change, depth):
            value = copy.copy(value)
            for name, item in update.items():
                object.__setattr__(value, name, item)
    return value


def _changed_fields(held: dict[str, Any], change: Change, depth: int) -> dict[str, Any]:
    changed = {name: in_data(item, change, _deeper(depth)) for name, item in held.items()}
    return {name: item for name, item in changed.items() if item is not held[name]}


def _in_blocks(value: Any, change: Change, arguments: bool, depth: int = 0) -> Any:
    if isinstance(value, list):
        items = [_in_blocks(item, change, arguments, _deeper(depth)) for item in value]
        return value if _same(value, items) else items
    if not isinstance(value, dict):
        return in_data(value, change, depth)
    if value.get("type") in _MEDIA:
        return value
    block, depth = dict(value), _deeper(depth)
    for key, item in value.items():
        if key in _PAYLOAD_KEYS and isinstance(item, str):
            block[key] = _in_payload(value, key, change)
        elif key in ARGUMENT_KEYS:
            block[key] = in_data(item, change, depth) if arguments else item
        elif key in ("json", "parsed", "data"):
            block[key] = in_data(item, change, depth)
        elif not is_protocol(key) and key != "audio":
            block[key] = _in_blocks(item, change, arguments, depth)
    if _same(value.values(), block.values()):
        return value
    return {**block, EDITED: True} if _is_signed_reasoning(block) else block


def _is_signed_reasoning(block: dict[str, Any]) -> bool:
    holders = (block, block.get("extras"), block.get("reasoning_content"))
    return block.get("type") in ("thinking", "reasoning", "reasoning_content") and any(
        isinstance(holder, dict) and holder.get("signature") for holder in holders
    )


def _in_payload(block: dict[str, Any], key: str, change: Change) -> Any:
    """Look inside an attached text file. Other files, and the links to them, are left alone."""
    payload, header = block[key], ""
    kinds = (block.get("type"), block.get("source_type"))
    media_type = block.get("mime_type") or block.get("media_type") or ""
    if data_url := compiled(r"data:([^,]{0,200});base64,").match(payload):
        header, media_type = data_url[0], data_url[1]
    elif key == "url":
        return payload if "file" in kinds or "url" in kinds else in_data(payload, change)
    elif key == "data" and "base64" not in kinds and ("text" in kinds or not media_type):
        return in_data(payload, change)
    if not compiled(_TEXT_TYPE).match(media_type):
        return payload
    try:
        text = base64.b64decode(payload[len(header) :]).decode(errors="surrogateescape")
    except ValueError:
        raise PIIScanError("An attached text file is not valid base64.") from None
    if "\0" in text:
        raise PIIScanError("An attached text file is not UTF-8, so it cannot be checked for PII.")
    if (changed := change(text)) == text:
        return payload
    return header + base64.b64encode(changed.encode(errors="surrogateescape")).decode()


def in_message[MessageT: BaseMessage](
    message: MessageT, change: Change, *, arguments: bool = True
) -> MessageT:
    """Change all that a provider is sent of a message, with or without tool-call arguments."""
    update: dict[str, Any] = {}
    if message.content:
        update["content"] = _in_blocks(message.content, change, arguments)
    if message.additional_kwargs:
        update["additional_kwargs"] = _in_blocks(message.additional_kwargs, change, arguments)
    if message.name and message.type == "human":
        update["name"] = in_data(message.name, change)
    if arguments and isinstance(message, AIMessage):
        for field in ("tool_calls", "invalid_tool_calls"):
            if calls := getattr(message, field):
                args = [in_data(call["args"], change) for call in calls]
                if not _same([call["args"] for call in calls], args):
                    update[field] = [{**c, "args": a} for c, a in zip(calls, args, strict=True)]
    if all(value is getattr(message, field) for field, value in update.items()):
        return message
    update["response_metadata"] = without_tokens(message.response_metadata)
    return message.model_copy(update=update)


def without_tokens(metadata: dict[str, Any]) -> dict[str, Any]:
    """Drop log probabilities, which spell out the original text."""
    return {key: value for key, value in metadata.items() if key != "logprobs"}


def without_edited_reasoning[MessageT: BaseMessage](message: MessageT) -> MessageT:
    """Leave out the reasoning blocks whose signatures no longer hold."""
    if isinstance(message.content, str):
        return message
    kept = [b for b in message.content if not (isinstance(b, dict) and EDITED in b)]
    same = len(kept) == len(message.content)
    return message if same else message.model_copy(update={"content": kept or ""})
