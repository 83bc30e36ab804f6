"""Hide a model's own token stream, and send rewritten tokens in its place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol
from uuid import UUID

from langchain.agents.middleware import PIIDetectionError
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.messages import AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph.message import push_message

from langchain_middlewares._core.boundary.calls import SOURCE_KEY
from langchain_middlewares._core.framework import configured
from langchain_middlewares.pii.content import ARGUMENT_KEYS, in_data, is_protocol, without_tokens
from langchain_middlewares.pii.finding.text import Text

_LONG_CONTEXT = 500
_LONG_WAIT = 512
_PARTS = ("content", "additional_kwargs", "tool_call_chunks")
_GROWING_KEYS = ARGUMENT_KEYS | {
    "content",
    "text",
    "thinking",
    "reasoning",
    "reasoning_content",
    "refusal",
    "transcript",
}


class Presenter(Protocol):
    """Rewrites a text from `start`, and says how far it got."""

    def __call__(self, text: str, start: int = 0, *, final: bool = True) -> tuple[str, int]:
        """Unless the text is `final`, stop before what may be the start of a value."""


class _Field:
    """One text that arrives in pieces. `wrap` builds the chunk fields that carry more of it."""

    def __init__(self, present: Presenter, wrap: Callable[[Any], Any]) -> None:
        self._present, self.wrap = present, wrap
        self._text, self._sent, self._kept, self._wait = "", 0, 0, 0

    def feed(self, piece: str, *, final: bool = False) -> str:
        self._text += piece
        self._wait -= len(piece)
        if self._wait > 0 and not final:
            return ""
        released, self._sent = self._present(self._text, self._sent, final=final)
        if self._sent > self._kept + _LONG_CONTEXT:
            context = Text(self._text[: self._sent]).context()
            self._text = context + self._text[self._sent :]
            self._sent = self._kept = len(context)
        # Rereading a long value for each of its tokens would be quadratic.
        held = len(self._text) - self._sent
        self._wait = held // 4 if held > _LONG_WAIT else 0
        return released


class _Reply:
    """The stream of one model call. A retry or a fallback is another call, and starts afresh."""

    def __init__(self, present: Presenter, arguments: bool, config: RunnableConfig) -> None:
        self._present, self._arguments, self._config = present, arguments, config
        self._fields: dict[tuple[Any, ...], _Field] = {}
        self._id: str | None = None

    def relay(self, chunk: AIMessageChunk) -> None:
        self._id = chunk.id
        if isinstance(chunk.content, list):
            self._close_blocks_before(chunk.content)
        parts = {name: part for name in _PARTS if (part := getattr(chunk, name))}
        rewritten = AIMessageChunk(
            **{"content": chunk.content, **self._visit(parts, (), lambda fields: fields)},
            id=chunk.id,
            name=chunk.name,
            usage_metadata=chunk.usage_metadata,
            response_metadata=without_tokens(chunk.response_metadata),
        )
        if chunk.chunk_position == "last":
            last = AIMessageChunk(content="", id=chunk.id, chunk_position="last")
            rewritten = add_ai_message_chunks(rewritten, *self._rests(list(self._fields)), last)
        self._push(rewritten)

    def close(self) -> None:
        for rest in self._rests(list(self._fields)):
            self._push(rest)

    def _close_blocks_before(self, blocks: list[Any]) -> None:
        """Send the end of one content block before the next begins."""
        first = blocks[0].get("index") if blocks and isinstance(blocks[0], dict) else None
        if isinstance(first, int):
            open_blocks = [path for path in self._fields if path[0] == "content" and path[1:]]
            done = [path for path in open_blocks if isinstance(path[1], int) and path[1] < first]
            for rest in self._rests(done):
                self._push(rest)

    def _rests(self, paths: list[tuple[Any, ...]]) -> list[AIMessageChunk]:
        fields = [self._fields.pop(path) for path in paths]
        return [
            AIMessageChunk(**{"content": "", **field.wrap(rest)}, id=self._id)
            for field in fields
            if (rest := field.feed("", final=True))
        ]

    def _visit(self, node: Any, path: tuple[Any, ...], wrap: Callable[[Any], Any]) -> Any:
        key = next((step for step in reversed(path) if isinstance(step, str)), None)
        if is_protocol(key) or (key in ARGUMENT_KEYS and not self._arguments):
            return node
        if isinstance(node, list):
            return [
                self._visit(item, (*path, *_place_of(item)), lambda rest: wrap([rest]))
                for item in node
            ]
        if isinstance(node, dict) and key != "parsed":
            head = {name: node[name] for name in ("type", "index") if name in node}

            def within(name: str) -> Callable[[Any], Any]:
                return lambda rest: wrap({**head, name: rest})

            return {
                name: self._visit(item, (*path, name), within(name)) for name, item in node.items()
            }
        if isinstance(node, str) and node and key in _GROWING_KEYS:
            if path not in self._fields:
                self._fields[path] = _Field(self._present, wrap)
            return self._fields[path].feed(node)
        if key in ("base64", "data") or not node:
            return node
        return in_data(node, lambda text: self._present(text)[0])

    def _push(self, chunk: AIMessageChunk) -> None:
        with configured(self._config):
            push_message(chunk, state_key=None)


def _place_of(item: Any) -> tuple[Any, ...]:
    return (item.get("index"),) if isinstance(item, dict) else ()


class _OurTag(str):
    """Equal to LangGraph's tag, but told apart from one that a call was given by someone else."""


class _Relay(BaseCallbackHandler):
    run_inline = True
    raise_error = True

    def __init__(self, present: Presenter, arguments: bool, config: RunnableConfig) -> None:
        self._present, self._arguments, self._config = present, arguments, config
        self._replies: dict[UUID, _Reply] = {}

    def on_chat_model_start(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        metadata = kwargs.get("metadata") or {}
        hidden = any(t == TAG_NOSTREAM and type(t) is str for t in kwargs.get("tags") or ())
        if not hidden and SOURCE_KEY not in metadata:
            config: RunnableConfig = {**self._config, "metadata": metadata}
            self._replies[run_id] = _Reply(self._present, self._arguments, config)

    def on_llm_new_token(self, *args: Any, run_id: UUID, chunk: Any = None, **kwargs: Any) -> None:
        if run_id in self._replies and isinstance(getattr(chunk, "message", None), AIMessageChunk):
            self._step(run_id, lambda reply: reply.relay(chunk.message))

    def on_llm_end(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        if run_id in self._replies:
            self._step(run_id, _Reply.close)

    def _step(self, run_id: UUID, step: Callable[[_Reply], None]) -> None:
        try:
            step(self._replies[run_id])
        except PIIDetectionError:  # Fall silent. The finished reply is refused outside any retry.
            del self._replies[run_id]


@contextmanager
def relayed(present: Presenter, *, arguments: bool) -> Iterator[None]:
    """Rewrite the stream of every model called inside, whichever layer picks the model."""
    config = ensure_config()
    manager = CallbackManager.configure(config.get("callbacks"))
    if TAG_NOSTREAM not in manager.inheritable_tags:
        manager.add_tags([_OurTag(TAG_NOSTREAM)])
        manager.add_handler(_Relay(present, arguments, config))
    with configured({**config, "callbacks": manager}):
        yield
