"""Why a reply ended before the model had finished it."""

from typing import Literal

from langchain_core.messages import BaseMessage

type Unfinished = Literal["cut off", "blocked", "paused", "malformed"]

# Most clients set the first. Ollama's sets only `done_reason`, and older ones only their own key.
_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason")
_REASONS: dict[str, Unfinished] = {
    # `FinishReason` in langchain-protocol.
    "length": "cut off",
    "context_exceeded": "cut off",
    "content_filter": "blocked",
    "refusal": "blocked",
    # The providers' own words, from the `_FINISH_REASONS` of their clients.
    "max_tokens": "cut off",
    "model_length": "cut off",
    "model_context_window_exceeded": "cut off",
    "incomplete": "cut off",
    "safety": "blocked",
    "guardrail_intervened": "blocked",
    "content_filtered": "blocked",
    "pause_turn": "paused",
    "malformed_function_call": "malformed",
    "malformed_response": "malformed",
    "malformed_tool_use": "malformed",
    "malformed_model_output": "malformed",
}


def why_unfinished(reply: BaseMessage) -> Unfinished | None:
    """Return why the provider ended `reply` early, or `None` if it is whole."""
    for key in _KEYS:
        stated = str(reply.response_metadata.get(key)).lower()
        if stated in _REASONS:
            return _REASONS[stated]
    if reply.response_metadata.get("normalized_finish_reason") == "error":
        return "cut off"
    return None
