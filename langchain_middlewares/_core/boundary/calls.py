"""Make a model call that we can reach: admitted by every budget, and concealed by every rule."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import ModelRequest
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from langchain_middlewares._core.boundary.guards import Guard, PrivacyGuard
from langchain_middlewares._core.boundary.listeners import is_vetted, vetted
from langchain_middlewares._core.providers.usage import learn_refusal_of_usage, usage_fields
from langchain_middlewares._core.step import Step

if TYPE_CHECKING:
    from langchain_middlewares._core.hooks.io import IO

SOURCE_KEY = "lc_source"


def resolve_model(model: str | BaseChatModel) -> BaseChatModel:
    """Accept a model or a name such as `"openai:gpt-5"`."""
    if isinstance(model, str):
        return init_chat_model(model)
    if not isinstance(model, Runnable):
        raise TypeError(f"Expected a chat model or its name, got {type(model).__name__}.")
    return model


async def with_usage[M, T](step: Step, model: M, call: Callable[[M], Awaitable[T]]) -> T:
    """Make `call(model)`. Under a budget its streams report usage, unless its server refuses."""
    try:
        return await call(_reporting_usage(step, model))
    except Exception as error:
        if not learn_refusal_of_usage(model, error):
            raise
    return await call(model)


def _reporting_usage[T](step: Step, model: T) -> T:
    fields = usage_fields(model)
    if fields and isinstance(model, BaseModel) and type(model).model_fields.keys() >= fields.keys():
        for outer in step.chain():
            if any(guard._needs_usage for guard in outer.all(Guard)):
                return model.model_copy(update=fields)
    return model


def as_prompt(value: Any) -> Any:
    """Turn what a chat model accepts into messages."""
    if isinstance(value, PromptValue):
        return value.to_messages()
    return [HumanMessage(value)] if isinstance(value, str) else convert_to_messages(value)


async def guarded[T](
    step: Step,
    model: object,
    prompt: Any,
    call: Callable[[Any], Awaitable[T]],
    io: IO,
    *,
    is_own: bool = False,
    is_chain: bool = False,
    request: ModelRequest[Any] | None = None,
) -> T:
    """Make `call(prompt)` under the guards of `step`, and of the steps that it runs inside.

    A chain may send its models more than `prompt`, so their calls are still inspected.
    """
    if is_vetted():
        return await call(prompt)
    if not is_chain:
        call = partial(_uninspected, call)
    for outer in reversed(step.chain()):
        for guard in outer.all(Guard):
            await admit(guard, outer, io)
        privacy = outer.leader(PrivacyGuard)
        if privacy:
            own = is_own and outer is step
            call = partial(
                privacy._protect, outer, model, call=call, io=io, is_own=own, request=request
            )
    return await call(prompt)


async def admit(guard: Guard, step: Step, io: IO) -> None:
    """Raise if `guard` allows no more model calls."""
    if guard._may_block:
        await io.offload(partial(guard._admit, step))
    else:
        guard._admit(step)


async def _uninspected[T](call: Callable[[Any], Awaitable[T]], prompt: Any) -> T:
    with vetted():
        return await call(prompt)
