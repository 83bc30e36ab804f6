"""How `create_agent` calls a model, and how models describe themselves."""

from collections.abc import Callable
from functools import partial
from types import CellType, SimpleNamespace
from typing import Any, cast

from langchain_core.decisions import BaseDecisionModel

from langchain_middlewares._core.framework.closures import factory_cell


def is_model_call(handler: object) -> bool:
    """Whether a wrap hook's handler calls the model, with no other hook in between."""
    return getattr(handler, "__qualname__", "").startswith("create_agent.<locals>._execute_model")


def model_call_behind(handler: object) -> CellType | None:
    """Return where a wrap hook's handler keeps the function that finally calls the model.

    `create_agent` makes it anew for each call, so another function can be put in its place.
    """
    return factory_cell(handler, "handler")


class InterceptedModel:
    """Passes for `model` in `create_agent`, which binds it, invokes it, and parses the reply.

    `bind` takes the model, the tools (any for structured output last) and the settings. `invoke`
    takes what that returns and the messages. It gives the reply, or an awaitable of it.
    """

    def __init__(
        self, model: Any, bind: Callable[..., object], invoke: Callable[[Any, Any], Any]
    ) -> None:
        self._model, self._bind, self._invoke = model, bind, invoke

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return cast("type", self._model.__class__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def bind(self, **settings: Any) -> SimpleNamespace:
        """Bind the real model."""
        return self.bind_tools([], **settings)

    def bind_tools(self, tools: list[Any], **settings: Any) -> SimpleNamespace:
        """Bind the real model to tools."""
        invoke = partial(self._invoke, self._bind(self._model, tools, **settings))
        return SimpleNamespace(invoke=invoke, ainvoke=invoke)


def description_of(model: object) -> object:
    """Return the object by which callbacks are told of this very model, if it is a chat model."""
    return getattr(model, "_serialized", None)


def name_of_model(model: Any) -> tuple[str | None, str | None]:
    """Return the provider and the name that a model reports to callbacks."""
    if isinstance(model, BaseDecisionModel):
        return model._provider, model.model
    reported = model._get_ls_params() if hasattr(model, "_get_ls_params") else {}
    return reported.get("ls_provider"), reported.get("ls_model_name")


def summary_model_of(summarizer: Any) -> object:
    """Return the model that LangChain's summarizer will call, unless it never does."""
    is_used = summarizer.summarizer is None and summarizer._trigger_clauses
    return summarizer._summary_chat_model if is_used else None
