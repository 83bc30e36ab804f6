"""The usage of a call for which the provider reported none, as when a stream is stopped."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import UsageMetadata

from langchain_middlewares._core.boundary.guards import ModelCall
from langchain_middlewares._core.record.content import plain_text
from langchain_middlewares._core.view.tokens import count_messages, count_text


def estimated_usage(call: ModelCall) -> UsageMetadata:
    """Count the prompt, and as much of the reply as came."""
    sent = count_messages(call.prompt)
    if call.reply:
        written = count_messages([call.reply])
    else:
        written = count_text(_streamed_text(call.chunks))
    return UsageMetadata(input_tokens=sent, output_tokens=written, total_tokens=sent + written)


def _streamed_text(chunks: Sequence[BaseMessage]) -> str:
    pieces = []
    for chunk in chunks:
        pieces.append(plain_text(AIMessage(chunk.content)))
        pieces += [call["args"] or "" for call in getattr(chunk, "tool_call_chunks", ())]
    return "".join(pieces)
