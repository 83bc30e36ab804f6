"""Give each hook that a class defines its missing sync or async form."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, wraps
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langgraph.types import Command

from langchain_middlewares._core.framework.tracing import LightHook
from langchain_middlewares._core.hooks.bridge import await_sync_hook, run_async_hook
from langchain_middlewares._core.hooks.io import IO, Blocking, Suspending, run_sync

Hook = Callable[..., Any]

NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
WRAP_HOOKS = {"wrap_model_call": "around_model", "wrap_tool_call": "around_tool"}
JUMPS = ("model", "tools", "end")


def complete_hooks(cls: type, base: type) -> None:
    """Set both forms of every hook that `cls`, or a mixin of it, defines below `base`."""
    for name in NODE_HOOKS:
        found = _newest(cls, base, name)
        if found:
            _install(cls, name, *_node_pair(cls, name, *found[:2]))
    for name, body_name in WRAP_HOOKS.items():
        found = _newest(cls, base, name, body_name)
        if found:
            _complete_wrap_hook(cls, base, name, *found)
    # Only with a tool hook does an agent with `response_format` and no tools end on `io.stop`.
    is_ours = cls.__module__.startswith("langchain_middlewares.")
    if "around_model" in vars(cls) and not is_ours and not _has_tool_hook(cls):
        _install(cls, "wrap_tool_call", LightHook(pass_on), LightHook(apass_on))


def pass_on(self: object, request: object, handler: Hook) -> Any:
    """Be a wrap hook that does nothing."""
    return handler(request)


async def apass_on(self: object, request: object, handler: Hook) -> Any:
    """Be an async wrap hook that does nothing."""
    return await handler(request)


def _has_tool_hook(cls: Any) -> bool:
    return cls.wrap_tool_call is not AgentMiddleware.wrap_tool_call


def _complete_wrap_hook(cls: Any, base: Any, name: str, sync: Any, async_: Any, body: Any) -> None:
    if not sync and not async_:
        _install(cls, name, *map(LightHook, _from_body(body)))
        return
    pair = _bridged(sync, async_)
    if not body:
        setattr(cls, WRAP_HOOKS[name], _body_of(*pair))
    if cls._enter is not base._enter:  # It has a step to enter, whichever form is called.
        pair = _from_body(_body_of(*pair))
    _install(cls, name, *pair)


def _newest(cls: type, base: type, name: str, body_name: str = "") -> tuple[Any, Any, Any] | None:
    """Return the (sync, async, shared) forms from the nearest class that has yet to pair them."""
    for owner in cls.__mro__:
        if owner in (base, AgentMiddleware):
            continue
        sync, async_, body = (_method(owner, key) for key in (name, f"a{name}", body_name))
        if sync or async_ or body:
            if owner is not cls and issubclass(owner, base):
                return None
            if inspect.iscoroutinefunction(sync):  # `async def` under the sync name
                return None, async_ or sync, body
            return sync, async_, body
    return None


def _method(owner: type, key: str) -> Any:
    """Return what `owner` itself defines as `key`, as a function that takes `self`."""
    form = vars(owner).get(key)
    if not isinstance(form, staticmethod | classmethod):
        return form

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return form.__get__(self, type(self))(*args, **kwargs)

    async def amethod(self: Any, *args: Any, **kwargs: Any) -> Any:
        return await method(self, *args, **kwargs)

    bound = getattr(owner, key)
    adapted: Any = wraps(bound)(amethod if inspect.iscoroutinefunction(bound) else method)
    # LangGraph reads the signature to learn whether to pass `runtime`.
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    adapted.__signature__ = inspect.Signature(
        [first, *inspect.signature(bound).parameters.values()]
    )
    return adapted


def _install(cls: type, name: str, sync: object, async_: object) -> None:
    setattr(cls, name, sync)
    setattr(cls, f"a{name}", async_)


def _from_body(body: Hook) -> tuple[Hook, Hook]:
    # Each form calls this class's function, not `self`'s, so that `super()` cannot recurse.
    def sync(self: Any, request: Any, handler: Any) -> Any:
        return run_sync(self._enter(body, request, handler, Blocking(self)))

    async def async_(self: Any, request: Any, handler: Any) -> Any:
        return await self._enter(body, request, handler, Suspending(self))

    return sync, async_


def _bridged(sync: Hook | None, async_: Hook | None) -> tuple[Hook, Hook]:
    def from_async(self: Any, request: Any, handler: Any) -> Any:
        assert async_ is not None
        return run_async_hook(partial(async_, self, request), handler)

    async def from_sync(self: Any, request: Any, handler: Any) -> Any:
        assert sync is not None
        return await await_sync_hook(partial(sync, self, request), handler)

    return sync or from_async, async_ or from_sync


def _body_of(sync: Hook, async_: Hook) -> Hook:
    """Let a subclass's `super().around_*` reach the wrap hooks that its parent defines."""

    async def body(self: Any, request: Any, handler: Any, io: IO) -> Any:
        if not io.is_async:
            return sync(self, request, lambda inner: run_sync(handler(inner)))
        return await async_(self, request, handler)

    return body


def _node_pair(cls: type, name: str, sync: Any, async_: Any) -> tuple[Hook, Hook]:
    jumps = _declared_jumps(cls, name)

    @wraps(sync or async_)
    def hook(self: Any, *args: Any, **kwargs: Any) -> Any:
        if sync:
            update = sync(self, *args, **kwargs)
        else:
            update = run_async_hook(lambda _: async_(self, *args, **kwargs))
        return _checked(self, name, update)

    @wraps(async_ or sync)
    async def ahook(self: Any, *args: Any, **kwargs: Any) -> Any:
        update = await async_(self, *args, **kwargs) if async_ else sync(self, *args, **kwargs)
        return _checked(self, name, update)

    for form in (hook, ahook):
        vars(form)["__can_jump_to__"] = jumps
    return hook, ahook


def _declared_jumps(cls: type, name: str) -> list[str]:
    """Any hook may end the run, and an override may jump wherever its parents could."""
    forms = [_method(owner, key) for owner in cls.__mro__ for key in (name, f"a{name}")]
    jumps = {"end"}
    for declared in (getattr(form, "__can_jump_to__", ()) for form in forms):
        if not set(declared) <= set(JUMPS):
            raise ValueError(
                f"{cls.__name__}.{name}: can_jump_to takes a list of {JUMPS}, got {declared!r}"
            )
        jumps.update(declared)
    # LangChain routes "end" to the after_agent hooks, which would then run for ever.
    return sorted(jumps - {"end"} if name == "after_agent" else jumps)


def _checked(middleware: Any, name: str, result: Any) -> Any:
    update: Any = result.update if isinstance(result, Command) else result
    target = update.get("jump_to") if isinstance(update, Mapping) else None
    if target is None or target in getattr(type(middleware), name).__can_jump_to__:
        return result
    if target == "end":  # From after_agent, where the run is ending anyway.
        rest = {key: value for key, value in update.items() if key != "jump_to"}
        return replace(result, update=rest) if isinstance(result, Command) else rest
    raise ValueError(
        f"{middleware.name}.{name} returned an undeclared jump to {target!r}. "
        + jump_advice(name, target)
    )


def jump_advice(hook: str, target: object) -> str:
    """Say how to make a jump to `target` work."""
    if target not in JUMPS:
        return "can_jump_to and jump_to take 'model', 'tools' or 'end'."
    return (
        f"Declare it: @hook_config(can_jump_to=[{target!r}]) on a method, "
        f"or @{hook}(can_jump_to=[{target!r}]) on a function."
    )
