"""Read a streamed reply's tool calls as strictly as those of a reply that came whole.

LangChain closes the JSON of streamed arguments, and drops what follows it. So
`{"path": "build/` would run as a whole call, unless the server said that it was cut off.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.tracers.context import register_configure_hook


class StreamedCalls(BaseCallbackHandler):
    """Keeps the chunks that hold tool calls, as only they have the arguments as written."""

    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self._chunks: list[AIMessageChunk] = []

    def on_chat_model_start(self, *args: Any, **details: Any) -> None:
        """Start afresh. Of the models that one runnable tries, the last makes the reply."""
        self._chunks = []

    def on_llm_new_token(self, token: Any, **details: Any) -> None:
        """Keep a chunk if it holds part of a call."""
        chunk = getattr(details.get("chunk"), "message", None)
        if isinstance(chunk, AIMessageChunk) and chunk.tool_call_chunks:
            self._chunks.append(chunk)

    def checked(self, reply: AIMessage) -> AIMessage:
        """Return `reply` with each call whose arguments were not JSON among its invalid ones."""
        if not self._chunks:
            return reply
        written = (self._chunks[0] + self._chunks[1:]).tool_call_chunks
        broken_ids = {call["id"] for call in written if not _is_json(call["args"] or "{}")}
        if not broken_ids:
            return reply
        whole, broken = [], list(reply.invalid_tool_calls)
        for call in reply.tool_calls:
            if call["id"] in broken_ids:
                broken.append(invalid_tool_call(name=call["name"], id=call["id"]))
            else:
                whole.append(call)
        return reply.model_copy(update={"tool_calls": whole, "invalid_tool_calls": broken})


_listening: ContextVar[StreamedCalls | None] = ContextVar("streamed_calls", default=None)
register_configure_hook(_listening, inheritable=False)


@contextmanager
def streamed_calls() -> Iterator[StreamedCalls]:
    """Listen to the model call inside."""
    calls = StreamedCalls()
    token = _listening.set(calls)
    try:
        yield calls
    finally:
        _listening.reset(token)


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)  # As LangChain's clients read a whole reply.
    except ValueError:
        return False
    return True
