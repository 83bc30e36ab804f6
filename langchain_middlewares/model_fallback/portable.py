"""Readying a request for another provider, which may reject the first one's cache hints."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

_HINTS = ("cache_control", "prompt_cache_key", "x-session-affinity")
_HOLDERS = ("extras", "metadata", "extra_headers")


def for_model(request: ModelRequest[Any], model: BaseChatModel) -> ModelRequest[Any]:
    """Address `request` to `model`."""
    if type(model) is type(request.model):
        return request.override(model=model)
    return request.override(
        model=model,
        model_settings=_without_hints(request.model_settings),
        system_message=_without_hints(request.system_message),
        messages=_without_hints(request.messages),
        tools=_without_hints(request.tools),
    )


def _without_hints(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_hints(item) for item in value]
    if isinstance(value, dict):
        return {
            key: _without_hints(item) if key in _HOLDERS else item
            for key, item in value.items()
            if str(key).lower() not in _HINTS
        }
    if isinstance(value, BaseMessage) and isinstance(value.content, list):
        return value.model_copy(update={"content": _without_hints(value.content)})
    if isinstance(value, BaseTool) and value.extras:
        return value.model_copy(update={"extras": _without_hints(value.extras)})
    return value
