"""What a provider bills for a call."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NotRequired, cast

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import UsageMetadata, add_usage

from langchain_middlewares._core.memo import Memo
from langchain_middlewares._core.providers.errors import status_of

_refused: Memo[bool] = Memo()


class BilledUsage(UsageMetadata):
    """LangChain's usage, with what is billed by the piece."""

    web_searches: NotRequired[int]


@dataclass(frozen=True)
class Bill:
    """What one call is charged for."""

    model: str | None
    """The model that answered, if the reply says. An Azure deployment is asked by another name."""
    usage: BilledUsage | None
    """`None` if the provider reported nothing, so that it must be estimated."""


def bill_for(reply: BaseMessage | None, chunks: Sequence[BaseMessage] = ()) -> Bill:
    """Read a call's bill from its reply, and from its chunks if it was streamed.

    `reply` is `None` for a stream that was stopped. Only chunks that carry usage are needed.
    """
    model = reply.response_metadata.get("model_name") if reply else None
    reported = _streamed_usage(chunks) or getattr(reply, "usage_metadata", None)
    if not reported:
        return Bill(model, None)
    if dict(reported).get("total_cost") == 0:  # How LangChain marks a hit in its local cache.
        return Bill(model, BilledUsage(input_tokens=0, output_tokens=0, total_tokens=0))
    if not reported["total_tokens"]:
        return Bill(model, None)
    usage = cast("BilledUsage", dict(reported))
    # xAI, and Gemini behind an OpenAI API, count reasoning in the total alone.
    unlisted = usage["total_tokens"] - usage["input_tokens"] - usage["output_tokens"]
    usage["output_tokens"] += max(unlisted, 0)
    if isinstance(reply, AIMessage) and (searches := _web_searches(reply)):
        usage["web_searches"] = searches
    return Bill(model, usage)


def usage_fields(model: object) -> dict[str, Any]:
    """Return the fields to set on a copy of `model` so that its streams report usage.

    `ChatOpenAI` with a `base_url` leaves `stream_usage` unset. It cannot be passed to a call,
    because a call that is not streamed would send it on. A user's own choice stands.
    """
    if getattr(model, "stream_usage", False) is None and id(model) not in _refused:
        return {"stream_usage": True}
    return {}


def learn_refusal_of_usage(model: object, error: BaseException) -> bool:
    """Stop asking a server that refuses `usage_fields`, and return whether this one has."""
    if usage_fields(model) and status_of(error) in (400, 422) and "stream_options" in str(error):
        return _refused.put(model, True)
    return False


def _streamed_usage(chunks: Sequence[BaseMessage]) -> UsageMetadata | None:
    """Add up a stream's usage. vLLM, Perplexity and others send the total so far on each chunk."""
    reports = [c.usage_metadata for c in chunks if isinstance(c, AIMessage) and c.usage_metadata]
    if not reports:
        return None
    prompts = [report["input_tokens"] for report in reports[-2:]]
    if prompts[0] == prompts[-1] > 0:  # The prompt is counted again, so these are running totals.
        return reports[-1]
    return reduce(add_usage, reports)


def _web_searches(reply: AIMessage) -> int:
    metadata = reply.response_metadata
    counted = (metadata.get("usage") or {}).get("server_tool_use")  # Anthropic, not streamed.
    if counted:
        return int(counted.get("web_search_requests") or 0)
    queries = (metadata.get("grounding_metadata") or {}).get("web_search_queries")
    if queries:
        # Gemini's pricing page: from Gemini 3 each query is billed, and before it each prompt.
        return 1 if "gemini-2" in metadata.get("model_name", "") else len(queries)
    if isinstance(reply.content, str):
        return 0
    searches = 0
    for block in reply.content_blocks:
        if block["type"] == "server_tool_call" and block["name"] == "web_search":
            # OpenAI's tool also opens pages, which is free.
            searches += block.get("args", {}).get("type", "search") == "search"
    return searches
