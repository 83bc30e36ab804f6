"""Decisions about the view that also ride on a reply, since a parent graph keeps only messages."""

from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AnyMessage

from langchain_middlewares._core.step import Step


def carrying(
    response: ModelResponse[Any], key: str, owner: str, decision: object
) -> ModelResponse[Any]:
    """Return `response` with `decision` in the `response_metadata` of its reply."""
    if not response.result:
        return response
    reply, *rest = response.result
    decisions = {**reply.response_metadata.get(key, {}), owner: decision}
    metadata = {**reply.response_metadata, key: decisions}
    return replace(
        response, result=[reply.model_copy(update={"response_metadata": metadata}), *rest]
    )


def carried(step: Step, key: str, owner: str) -> Any:
    """Return the last decision that a reply carried when this `invoke` began, or `None`."""
    find = partial(_last, step.state["messages"], key, owner)
    return step.invocation.note(find, (_last, key, owner))


def _last(history: list[AnyMessage], key: str, owner: str) -> Any:
    for message in reversed(history):
        decisions = message.response_metadata.get(key)
        if decisions and owner in decisions:
            return decisions[owner]
    return None
