"""Rewrite what LangGraph and LangChain stream, a token at a time, whichever way it is read."""

from collections.abc import Callable
from typing import Any, Protocol

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks

from langchain_middlewares.pii.content import ARGUMENT_KEYS, is_protocol, without_tokens

type Path = tuple[Any, ...]
type Wrap = Callable[[Any], Any]

_PARTS = ("content", "additional_kwargs", "tool_call_chunks")
_GROWING_KEYS = ARGUMENT_KEYS | {"content", "text", "refusal", "transcript"}
_GROWING_KEYS |= {"thinking", "reasoning", "reasoning_content"}
_DELTA_KEYS = {"text-delta": "text", "reasoning-delta": "reasoning", "tool-call-delta": "args"}


class Field(Protocol):
    """One text that arrives in pieces."""

    def feed(self, piece: str, *, final: bool = False) -> str:
        """Return what can be sent now. Unless it is `final`, the start of a value is held back."""


class Rewriter(Protocol):
    """What to make of the parts of a stream."""

    def text(self) -> Field:
        """Begin a text."""

    def arguments(self, tool: str | None) -> Field:
        """Begin the JSON of a tool call's arguments."""

    def whole(self, value: Any) -> Any:
        """Rewrite a message or data that comes in one piece."""


class Replies:
    """The streams of any number of model calls. A retry is another call, and starts afresh."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._replies: dict[object, _Reply | None] = {}

    def __call__(self, run: object, part: Any) -> list[Any]:
        """Return what to send for a chunk, a whole message, or an event of `version="v3"`."""
        if run not in self._replies:
            self._replies[run] = _Reply(self._rewriter)
        reply = self._replies[run]
        if reply is None:
            return []
        try:
            if isinstance(part, AIMessageChunk):
                return reply.chunk(part)
            if isinstance(part, BaseMessage):
                return [self._rewriter.whole(part)]
            return reply.event(part)
        except PIIDetectionError:  # Fall silent. The finished reply is refused outside any retry.
            self._replies[run] = None
            return []


class _Reply:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._fields: dict[Path, tuple[Field, Wrap]] = {}
        self._tools: dict[Path, str] = {}

    def event(self, event: dict[str, Any]) -> list[dict[str, Any]]:
        kind, path = event.get("event"), (event.get("index"),)
        if kind == "content-block-delta":
            return self._delta(event, path)
        if kind not in ("content-block-start", "content-block-finish"):
            return [event]
        self._tools[path] = event["content"].get("name")
        [block] = self._rewriter.whole(AIMessage([event["content"]])).content
        return [*self._rests([path] if path in self._fields else []), {**event, "content": block}]

    def _delta(self, event: dict[str, Any], path: Path) -> list[dict[str, Any]]:
        delta = event["delta"]
        key = _DELTA_KEYS.get(delta.get("type"))
        if key is None:  # Binary data, or a block so far, which its finish repeats in whole.
            return [event] if delta.get("type") == "data-delta" else []

        def wrap(text: str) -> dict[str, Any]:
            return {**event, "delta": {**delta, key: text}}

        text = self._field(path, key, self._tools.get(path), wrap).feed(delta[key])
        return [wrap(text)] if text else []

    def chunk(self, chunk: AIMessageChunk) -> list[AIMessageChunk]:
        has_more = chunk.additional_kwargs or chunk.tool_call_chunks or chunk.chunk_position
        if isinstance(chunk.content, str) and ("content",) in self._fields and not has_more:
            field, _ = self._fields["content",]  # Most chunks only go on with the text.
            metadata = without_tokens(chunk.response_metadata)
            update = {"content": field.feed(chunk.content), "response_metadata": metadata}
            return [chunk.model_copy(update=update)]
        earlier = self._rests(self._blocks_before(chunk.content))
        parts = {name: getattr(chunk, name) for name in _PARTS if getattr(chunk, name)}

        def wrap(fields: dict[str, Any]) -> AIMessageChunk:
            return AIMessageChunk(**{"content": "", **fields}, id=chunk.id)

        rewritten = AIMessageChunk(
            **{"content": chunk.content, **self._visit(parts, (), wrap)},
            id=chunk.id,
            name=chunk.name,
            usage_metadata=chunk.usage_metadata,
            response_metadata=without_tokens(chunk.response_metadata),
        )
        if chunk.chunk_position == "last":
            last = AIMessageChunk(content="", id=chunk.id, chunk_position="last")
            rewritten = add_ai_message_chunks(rewritten, *self._rests(list(self._fields)), last)
        return [*earlier, rewritten]

    def _blocks_before(self, content: str | list[Any]) -> list[Path]:
        """Return the content blocks that must end before this chunk's begins."""
        block = content[0] if content else None
        if not isinstance(block, dict) or not isinstance(block.get("index"), int):
            return []
        blocks = [path for path in self._fields if path[0] == "content" and path[1:]]
        return [path for path in blocks if isinstance(path[1], int) and path[1] < block["index"]]

    def _field(self, path: Path, key: str, tool: str | None, wrap: Wrap) -> Field:
        if path not in self._fields:
            is_call = key in ARGUMENT_KEYS
            field = self._rewriter.arguments(tool) if is_call else self._rewriter.text()
            self._fields[path] = field, wrap
        return self._fields[path][0]

    def _rests(self, paths: list[Path]) -> list[Any]:
        rests = []
        for field, wrap in map(self._fields.pop, paths):
            rest = field.feed("", final=True)
            if rest:
                rests.append(wrap(rest))
        return rests

    def _visit(self, node: Any, path: Path, wrap: Wrap) -> Any:
        """Rewrite a part of a chunk. `wrap` builds a chunk that carries more of that part."""
        key = next((step for step in reversed(path) if isinstance(step, str)), "")
        if is_protocol(key) or key in ("base64", "data") or not node:
            return node
        if isinstance(node, list):
            return [
                self._visit(item, (*path, *_place_of(item)), lambda rest: wrap([rest]))
                for item in node
            ]
        if isinstance(node, dict) and key != "parsed" and key not in ARGUMENT_KEYS:
            return self._visit_fields(node, path, wrap)
        if isinstance(node, str) and key in _GROWING_KEYS:
            return self._field(path, key, self._tools.get(path[:-1]), wrap).feed(node)
        return self._rewriter.whole(node)

    def _visit_fields(self, node: dict[str, Any], path: Path, wrap: Wrap) -> dict[str, Any]:
        if node.get("name"):
            self._tools[path] = node["name"]
        head = {name: node[name] for name in ("type", "index") if name in node}

        def within(name: str) -> Wrap:
            return lambda rest: wrap({**head, name: rest})

        return {name: self._visit(item, (*path, name), within(name)) for name, item in node.items()}


def _place_of(item: Any) -> Path:
    if not isinstance(item, dict):
        return ()
    is_lone_call = item.get("index") is None and "args" in item  # It is never continued.
    return ((item.get("id"),),) if is_lone_call else (item.get("index"),)
