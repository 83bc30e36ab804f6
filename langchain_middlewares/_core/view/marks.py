"""What we note on a reply about the request that it answered.

It rides in `response_metadata`, so any worker, and a parent graph too, rebuilds the same view.
"""

from typing import TypedDict, Unpack

from langchain_core.messages import AIMessage, BaseMessage

_KEY = "view"


class Marks(TypedDict, total=False):
    """A reply has only those that it needs."""

    notices: list[str]
    """What the model was told just before it."""
    maker: str
    """A digest of the model that made it. Only that one is sent its reasoning."""
    prefix: str
    """A digest of all that was sent before it."""
    restarts: int
    """How often a provider has refused this thread's earlier reasoning."""
    broken_calls: list[str]
    """The ids of its calls whose arguments could not be read."""


def marks_of(reply: BaseMessage) -> Marks:
    """Return the marks on `reply`."""
    marks: Marks = reply.response_metadata.get(_KEY, {})
    return marks


def marked(reply: AIMessage, **marks: Unpack[Marks]) -> AIMessage:
    """Return a copy of `reply` with more marks."""
    metadata = {**reply.response_metadata, _KEY: {**marks_of(reply), **marks}}
    return reply.model_copy(update={"response_metadata": metadata})
