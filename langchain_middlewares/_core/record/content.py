"""What a model reads in a message: its texts and its media."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

_MEDIA = {"image", "image_url", "input_image", "image_generation_call", "audio", "input_audio"}
_MEDIA |= {"video", "file", "input_file", "document", "media"}
CALL_BLOCKS = {"tool_use", "tool_call", "function_call", "custom_tool_call"}
"""Blocks in which some providers repeat a message's `tool_calls`."""
_UNREAD_KEYS = {"type", "id", "index", "extras", "cache_control", "signature", "encrypted_content"}
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)


class Media(NamedTuple):
    """An image, a sound or a file. `url` is empty when the data is inline."""

    kind: str
    url: str


def to_json(value: Any) -> str:
    """Write `value` as a model would read it: compact, with no escapes for other scripts."""
    return _JSON.encode(value)


def parts(message: BaseMessage) -> Iterator[str | Media]:
    """Yield the content of `message`, and then its tool calls."""
    yield from _read(message.content)
    if isinstance(message, AIMessage):
        for call in (*message.tool_calls, *message.invalid_tool_calls):
            yield f"{call['name']}({to_json(call['args'])})"


def plain_text(message: BaseMessage) -> str:
    """Return all of `message` as text, with a short tag in place of each media block."""
    return "\n".join(
        part if isinstance(part, str) else f"[{part.kind} {part.url}".rstrip() + "]"
        for part in parts(message)
    )


def media_blocks(message: BaseMessage) -> list[Any]:
    """Return the blocks of `message` that hold media."""
    blocks = message.content if isinstance(message.content, list) else []
    return [block for block in blocks if any(isinstance(part, Media) for part in _read(block))]


def _read(value: Any) -> Iterator[str | Media]:
    if isinstance(value, str):
        if value:
            yield value
    elif isinstance(value, list):
        for item in value:
            yield from _read(item)
    elif isinstance(value, dict):
        yield from _read_block(value)


def _read_block(block: dict[str, Any]) -> Iterator[str | Media]:
    kind = str(block.get("type"))
    source = block.get("source") or block.get("image_url") or block
    if not isinstance(source, dict):
        source = {"url": source}
    if kind in CALL_BLOCKS or kind == "redacted_thinking":
        return
    if isinstance(block.get("text"), str):
        yield block["text"]
    elif kind == "document" and source.get("type") in ("text", "content"):
        yield from _read(source.get("data") or source.get("content"))
    elif kind in _MEDIA or "base64" in block:
        url = str(source.get("url", ""))
        yield Media(kind.removesuffix("_url"), "" if url.startswith("data:") else url)
    elif kind == "None" and (keys := _MEDIA.intersection(block)):  # Bedrock's form.
        yield Media(min(keys), "")
    elif kind in ("json", "None"):  # A tool's own data, where the keys and numbers matter.
        yield to_json(block)
    else:
        yield from _read([value for key, value in block.items() if key not in _UNREAD_KEYS])


def snapshot(value: Any, depth: int = 0) -> Any:
    """Copy the lists and dicts, and share all else, so that `==` soon finds an edit in place."""
    if isinstance(value, list) and depth < 200:
        return [snapshot(item, depth + 1) for item in value]
    if isinstance(value, dict) and depth < 200:
        return {key: snapshot(item, depth + 1) for key, item in value.items()}
    return value
