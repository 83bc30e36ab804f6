"""The last thing that happens to a request: after every wrap hook, and right before the model.

Any one of our middlewares puts it there, so it runs once, wherever they stand in the list.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.language_models import LanguageModelLike
from langchain_core.messages import AnyMessage

from langchain_middlewares._core import framework
from langchain_middlewares._core.boundary.calls import guarded, reporting_usage
from langchain_middlewares._core.boundary.concealed import unconcealed
from langchain_middlewares._core.hooks.io import IO, awaitable, run_sync
from langchain_middlewares._core.step import Step
from langchain_middlewares._core.view.repair import with_valid_history

type Handler = Callable[[ModelRequest[Any]], Any]
"""LangChain's handler, which returns a response under `invoke` and an awaitable under `ainvoke`."""


def with_sender(step: Step, handler: Handler, io: IO) -> Handler:
    """Return a wrap hook's handler, having seen to it that a `Sender` stands before the model."""
    inner = inspect.unwrap(handler)
    place = framework.model_call_behind(inner)
    if place is not None:
        if not isinstance(place.cell_contents, Sender):
            place.cell_contents = Sender(step, place.cell_contents, io)
    elif framework.is_model_call(inner) or not step.has_sender:
        handler = Sender(step, handler, io)
    step.has_sender = True
    return handler


class Sender:
    """Stands in for the function with which `create_agent` calls the model."""

    def __init__(self, step: Step, call_model: Handler, io: IO) -> None:
        self._step, self._io = step, io
        self._call_model = call_model if io.is_async else awaitable(call_model)

    def __call__(self, request: ModelRequest[Any]) -> Any:
        """Send a request, as LangChain's handler would."""
        return self._as_caller_expects(self._send(request))

    async def _send(self, request: ModelRequest[Any]) -> ModelResponse[Any]:
        request = with_valid_history(request)
        model = unconcealed(request.model)

        def invoke(bound: LanguageModelLike, messages: list[AnyMessage]) -> Any:
            call = partial(self._io._call, bound)
            reply = guarded(self._step, model, messages, call, self._io, is_own=True)
            return self._as_caller_expects(reply)

        # Values are restored inside the model, so that `response_format` validates real ones.
        intercepted: Any = framework.InterceptedModel(reporting_usage(self._step, model), invoke)
        response: ModelResponse[Any] = await self._call_model(request.override(model=intercepted))
        return response

    def _as_caller_expects(self, work: Any) -> Any:
        return work if self._io.is_async else run_sync(work)
