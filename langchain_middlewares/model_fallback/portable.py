"""Readying a request for another provider, which would refuse what was meant for the first."""

import inspect
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool

from langchain_middlewares._core.providers.dialects import client_of

_HINTS = ("cache_control", "prompt_cache_key", "x-session-affinity")
_HOLDERS = ("extras", "metadata", "extra_headers")


def for_model(request: ModelRequest[Any], model: BaseChatModel) -> ModelRequest[Any]:
    """Address `request` to `model`. The sender leaves out other models' reasoning."""
    first, spare = client_of(request.model), client_of(model)
    if _provider(first) == _provider(spare):
        return request.override(model=model)
    foreign = _settings_of(first) - _settings_of(spare)
    settings = {key: value for key, value in request.model_settings.items() if key not in foreign}
    tools = request.tools
    if _provider(first)[0] != _provider(spare)[0]:
        tools = [tool for tool in tools if _is_function(tool)]
    return request.override(
        model=model,
        model_settings=_without_hints(settings),
        system_message=_without_hints(request.system_message),
        messages=_without_hints(request.messages),
        tools=_without_hints(tools),
    )


def _provider(client: object) -> tuple[str, str, object]:
    """Bedrock's one client serves many makers' models, and names them in `provider`."""
    package = type(client).__module__.partition(".")[0]
    return package, type(client).__name__, getattr(client, "provider", None)


def _settings_of(client: object) -> set[str]:
    bind_tools = getattr(type(client), "bind_tools", lambda: None)
    names = set(inspect.signature(bind_tools).parameters)
    for name, field in getattr(type(client), "model_fields", {}).items():
        names |= {name, field.alias or name}
    return names


def _is_function(tool: BaseTool | dict[str, Any]) -> bool:
    """Whether any provider can offer this tool, as opposed to one such as its own web search."""
    if isinstance(tool, BaseTool) or "function" in tool or "title" in tool:
        return True
    return "name" in tool and tool.get("type", "function") == "function"


def _without_hints(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_hints(item) for item in value if not _is_cache_point(item)]
    if isinstance(value, dict):
        return {
            key: _without_hints(item) if key in _HOLDERS else item
            for key, item in value.items()
            if str(key).lower() not in _HINTS
        }
    if isinstance(value, BaseMessage) and isinstance(value.content, list):
        content = _without_hints(value.content)
        return value if content == value.content else value.model_copy(update={"content": content})
    if isinstance(value, BaseTool) and value.extras:
        return value.model_copy(update={"extras": _without_hints(value.extras)})
    return value


def _is_cache_point(block: object) -> bool:
    return isinstance(block, dict) and "cachePoint" in block
