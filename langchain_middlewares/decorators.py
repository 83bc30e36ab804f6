"""Middleware from one function, sync or async, that runs under `invoke` and `ainvoke` alike."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol, TypedDict, Unpack, overload

from langchain.agents.middleware import (
    AgentState,
    ModelCallResult,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    hook_config,
)
from langchain.agents.middleware.types import JumpTo
from langchain_core.messages import SystemMessage
from langchain_core.tools import BaseTool
from langgraph.runtime import Runtime
from langgraph.types import Command

from langchain_middlewares._core.hooks.pairing import NODE_HOOKS, Hook
from langchain_middlewares.base import AgentMiddleware, ModelHandler, ToolHandler, ToolResult

__all__ = [
    "after_agent",
    "after_model",
    "before_agent",
    "before_model",
    "dynamic_prompt",
    "hook_config",
    "wrap_model_call",
    "wrap_tool_call",
]

type _Update = dict[str, Any] | Command[Any] | None
type _Prompt = str | SystemMessage | Awaitable[str | SystemMessage]
type _NodeHook = Callable[[Any, Runtime[Any]], _Update | Awaitable[_Update]]
type _PromptHook = Callable[[ModelRequest[Any]], _Prompt] | Callable[[Any, Runtime[Any]], _Prompt]
type _ModelHook = (
    Callable[
        [ModelRequest[Any], Callable[[ModelRequest[Any]], ModelResponse[Any]]], ModelCallResult[Any]
    ]
    | Callable[[ModelRequest[Any], ModelHandler], Awaitable[ModelCallResult[Any]]]
)
type _ToolHook = (
    Callable[[ToolCallRequest, Callable[[ToolCallRequest], ToolResult]], ToolResult]
    | Callable[[ToolCallRequest, ToolHandler], Awaitable[ToolResult]]
)
type _Middleware = AgentMiddleware[Any, Any, Any]


class _Options(TypedDict, total=False):
    state_schema: type[AgentState[Any]] | None
    tools: Sequence[BaseTool] | None
    name: str | None


class _Decorator[F](Protocol):
    @overload
    def __call__(self, func: F, **options: Unpack[_Options]) -> _Middleware: ...
    @overload
    def __call__(self, **options: Unpack[_Options]) -> Callable[[F], _Middleware]: ...


class _NodeDecorator(Protocol):
    @overload
    def __call__(
        self,
        func: _NodeHook,
        *,
        can_jump_to: list[JumpTo] | None = ...,
        **options: Unpack[_Options],
    ) -> _Middleware: ...
    @overload
    def __call__(
        self, *, can_jump_to: list[JumpTo] | None = ..., **options: Unpack[_Options]
    ) -> Callable[[_NodeHook], _Middleware]: ...


def _is_async(func: Hook) -> bool:
    return any(map(inspect.iscoroutinefunction, (func, type(func).__call__)))


def _takes(func: Hook, count: int) -> bool:
    try:
        inspect.signature(func).bind(*range(count))
    except TypeError:
        return False
    return True


def _hook_methods(hook: str, func: Hook) -> dict[str, Hook]:
    if not _takes(func, 2):
        parameters = "state, runtime" if hook in NODE_HOOKS else "request, handler"
        raise TypeError(f"@{hook} needs a function of ({parameters}).")

    # LangGraph passes `runtime` by name. A wrap hook's handler comes by position, in its place.
    def method(self: Any, given: Any, runtime: Any) -> Any:
        return func(given, runtime)

    async def amethod(self: Any, given: Any, runtime: Any) -> Any:
        return await func(given, runtime)

    return {f"a{hook}": amethod} if _is_async(func) else {hook: method}


def _prompt_methods(hook: str, func: Hook) -> dict[str, Hook]:
    second = list(inspect.signature(func).parameters)[1:2]
    takes_request = _takes(func, 1) and second != ["runtime"]
    if not (takes_request or _takes(func, 2)):
        raise TypeError(f"@{hook} needs a function of (request) or of (state, runtime).")

    def ask(request: ModelRequest[Any]) -> Any:
        return func(request) if takes_request else func(request.state, request.runtime)

    def prompted(self: Any, request: ModelRequest[Any], prompt: object) -> ModelRequest[Any]:
        if isinstance(prompt, str | list):
            prompt = SystemMessage(prompt)
        if not isinstance(prompt, SystemMessage):
            raise TypeError(
                f"{self.name} must return a str or a SystemMessage, got {type(prompt).__name__}."
            )
        return request.override(system_message=prompt)

    async def around(self: Any, request: Any, handler: Any, io: Any) -> Any:
        return await handler(prompted(self, request, ask(request)))

    async def awrap(self: Any, request: Any, handler: Any) -> Any:
        return await handler(prompted(self, request, await ask(request)))

    return {"awrap_model_call": awrap} if _is_async(func) else {"around_model": around}


def _decorator(hook: str, doc: str, methods_for: Hook = _hook_methods) -> Any:
    def decorator(
        func: Hook | None = None,
        *,
        state_schema: type[AgentState[Any]] | None = None,
        tools: Sequence[BaseTool] | None = None,
        can_jump_to: list[JumpTo] | None = None,
        name: str | None = None,
    ) -> Any:
        def build(func: Hook) -> _Middleware:
            if not callable(func):
                raise TypeError(f"@{hook} takes one function, and options by name, not {func!r}.")
            methods = methods_for(hook, func)
            if can_jump_to and hook not in NODE_HOOKS:
                raise TypeError(f"@{hook} cannot jump. Use @before_model or @after_model.")
            jumps = can_jump_to or getattr(func, "__can_jump_to__", None)
            if jumps:
                methods = {key: hook_config(can_jump_to=jumps)(m) for key, m in methods.items()}
            members = {
                "state_schema": state_schema or AgentState,
                "tools": list(tools or ()),
                "__doc__": func.__doc__,
                "__module__": func.__module__,
            }
            title = name or getattr(func, "__name__", type(func).__name__)
            middleware: _Middleware = type(str(title), (AgentMiddleware,), members | methods)()
            return middleware

        return build if func is None else build(func)

    decorator.__name__ = decorator.__qualname__ = hook
    decorator.__doc__ = f"""{doc}

    Args:
        func: The function, sync or async.
        state_schema: A subclass of `AgentState` with the keys that it reads or returns.
        tools: Tools to add to the agent.
        can_jump_to: For `before_*` and `after_*`: where `jump_to` may lead, besides `"end"`.
        name: The middleware's name, if not the function's.
    """
    return decorator


before_agent: _NodeDecorator = _decorator(
    "before_agent", "Run `func(state, runtime)` once, as a run starts."
)
before_model: _NodeDecorator = _decorator(
    "before_model", "Run `func(state, runtime)` before each model call."
)
after_model: _NodeDecorator = _decorator(
    "after_model", "Run `func(state, runtime)` after each model call."
)
after_agent: _NodeDecorator = _decorator(
    "after_agent", "Run `func(state, runtime)` once, as a run ends."
)
wrap_model_call: _Decorator[_ModelHook] = _decorator(
    "wrap_model_call", "Run `func(request, handler)` around each model call."
)
wrap_tool_call: _Decorator[_ToolHook] = _decorator(
    "wrap_tool_call", "Run `func(request, handler)` around each tool call."
)
dynamic_prompt: _Decorator[_PromptHook] = _decorator(
    "dynamic_prompt",
    "Set each model call's system prompt to `func(request)` or `func(state, runtime)`.",
    _prompt_methods,
)
