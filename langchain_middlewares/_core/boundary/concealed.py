"""Give someone else's model the protection of the run that it is called in."""

from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any, cast

from langchain.agents.middleware import ModelRequest
from langchain_core.decisions import BaseDecisionModel
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.config import get_config
from pydantic import BaseModel

from langchain_middlewares._core.boundary.calls import as_prompt, guarded, resolve_model
from langchain_middlewares._core.boundary.current import enclosing_step
from langchain_middlewares._core.boundary.privacy import privacy_guards
from langchain_middlewares._core.framework.config import configured
from langchain_middlewares._core.hooks.io import BLOCKING, IO, SUSPENDING, run_sync

_SHARED = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")


def concealed[M: BaseChatModel | BaseDecisionModel](model: M | str) -> M:
    """Return `model` under the PII rules of whichever agent's run it is called in.

    Use it for the model of a sub-agent, a tool or a hook. It is sent placeholders, and its reply
    holds the real values again. Outside such a run it behaves as `model` does.

    Args:
        model: A chat model, its name, or a decision model. Bind tools to the result.
    """
    if isinstance(model, str):
        return concealed(cast("M", resolve_model(model)))
    if not isinstance(model, BaseChatModel | BaseDecisionModel):
        raise TypeError(
            f"concealed takes a chat model or a decision model, got {type(model).__name__}. "
            "Wrap the model first, as in concealed(model).bind_tools(...)."
        )
    kind: type = type(model)
    return model if is_concealed(model) else _as_instance_of(_subclass(kind), model)


def is_concealed(model: object) -> bool:
    """Whether `model` came from `concealed`."""
    return isinstance(model, _Concealing)


def unconcealed[M](model: M) -> M:
    """Undo `concealed`."""
    original: M = getattr(model, "_original", model) if is_concealed(model) else model
    return original


def _as_instance_of[M: BaseModel](kind: type, model: M) -> M:
    """Share the model's fields, so that `isinstance` checks and its own state work as before."""
    twin: M = object.__new__(kind)
    for name in _SHARED:
        object.__setattr__(twin, name, getattr(model, name))
    object.__setattr__(twin, "_original", model)
    return twin


@cache
def _subclass(kind: type) -> type:
    mixin = _ConcealingChat if issubclass(kind, BaseChatModel) else _Concealing
    attributes = {"__module__": kind.__module__, "__slots__": ("_original",)}
    return type(kind.__name__, (mixin, kind), attributes)


class _Concealing:
    __slots__ = ()

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return run_sync(self._guarded(input, config, options, BLOCKING))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        return await self._guarded(input, config, options, SUSPENDING)

    async def _guarded(
        self, prompt: Any, config: RunnableConfig | None, options: dict[str, Any], io: IO
    ) -> Any:
        async def call(prompt: Any, config: RunnableConfig | None) -> Any:
            if io.is_async:
                return await self._real().ainvoke(prompt, config, **options)
            return self._real().invoke(prompt, config, **options)

        async def call_with_guards_callbacks(prompt: Any) -> Any:
            return await call(prompt, {**(config or {}), "callbacks": get_config()["callbacks"]})

        step = enclosing_step(config)
        if step is None:
            return await call(prompt, config)
        request: ModelRequest[Any] | None = None
        if isinstance(self, BaseChatModel):
            prompt = as_prompt(prompt)
            request = ModelRequest(
                model=self,
                messages=prompt,
                tools=options.get("tools"),
                response_format=options.get("response_format"),
            )
        with configured(ensure_config(config)):
            return await guarded(
                step, unconcealed(self), prompt, call_with_guards_callbacks, io, request=request
            )

    def _real(self) -> Runnable[Any, Any]:
        return cast("Runnable[Any, Any]", super())


class _ConcealingChat(_Concealing):
    """Under PII rules a reply comes as one chunk. The agent's stream still gets each token."""

    __slots__ = ()

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        if _is_covered(config):
            yield _as_chunk(self.invoke(input, config, **options))
        else:
            yield from self._real().stream(input, config, **options)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        if _is_covered(config):
            yield _as_chunk(await self.ainvoke(input, config, **options))
        else:
            async for chunk in self._real().astream(input, config, **options):
                yield chunk


def _is_covered(config: RunnableConfig | None) -> bool:
    step = enclosing_step(config)
    return step is not None and bool(privacy_guards(step))


def _as_chunk(reply: AIMessage) -> AIMessageChunk:
    fields = reply.model_dump(exclude={"type", "tool_call_chunks", "chunk_position"})
    return AIMessageChunk(**fields, chunk_position="last")
