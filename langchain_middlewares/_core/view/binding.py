"""Bind a model to its tools in a form that its provider accepts."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from langchain_middlewares._core.providers.dialects import dialect_of
from langchain_middlewares._core.record.content import snapshot

# OpenAI refuses each of these in a request with no tools, and an empty list of tools too.
_TOOL_SETTINGS = ("tools", "tool_choice", "parallel_tool_calls")


def bind_tools(model: BaseChatModel, tools: Sequence[Any], **settings: Any) -> Runnable[Any, Any]:
    """Bind as `create_agent` would, but send no setting for tools without any."""
    if tools:
        return model.bind_tools(tools, **settings)
    model, settings = _without_own_settings(model), _without_tool_settings(settings)
    if "response_format" not in settings:
        return model.bind(**settings)
    bound = model.bind_tools([], **settings)  # It puts the schema in the provider's form.
    getattr(bound, "kwargs", {}).pop("tools", None)
    return bound


class LastBinding:
    """Binding converts the schema of every tool, and most steps offer what the last one did."""

    def __init__(self) -> None:
        self._last: tuple[object, Runnable[Any, Any]] | None = None

    def bind(
        self, chosen: object, model: BaseChatModel, tools: Sequence[Any], **settings: Any
    ) -> Runnable[Any, Any]:
        """Bind `model`, which is `chosen` or a copy, unless nothing has changed, even in place."""
        inputs = [id(chosen), chosen, _fields_of(model), settings]
        inputs += [[id(tool), tool, _fields_of(tool)] for tool in tools]
        last = self._last
        if last and last[0] == inputs:
            return last[1]
        bound = bind_tools(model, tools, **settings)
        if bound is not model:  # One that binds itself in place must do so each time.
            self._last = snapshot(inputs), bound
        return bound


def _fields_of(item: object) -> dict[str, Any]:
    return vars(item) if isinstance(item, BaseModel) else {}


def bind_for_last_answer(
    offered: int, model: BaseChatModel, tools: Sequence[Any], **settings: Any
) -> Runnable[Any, Any]:
    """Bind so that none of the first `offered` tools can be called.

    Where the provider can forbid their use they stay, which keeps its prompt cache.
    """
    structured_output = tools[offered:]
    forbid_calls = dialect_of(model).forbid_calls
    if structured_output or not forbid_calls:
        return bind_tools(model, structured_output, **settings)
    return bind_tools(model, tools, **_without_tool_settings(settings), tool_choice=forbid_calls)


def _without_tool_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in _TOOL_SETTINGS}


def _without_own_settings(model: BaseChatModel) -> BaseChatModel:
    own = getattr(model, "model_kwargs", None) or {}
    if "parallel_tool_calls" not in own or not isinstance(model, BaseChatModel):
        return model
    return model.model_copy(update={"model_kwargs": _without_tool_settings(own)})
