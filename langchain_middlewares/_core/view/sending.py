"""The last thing that happens to a request: after every wrap hook, and right before the model.

Any one of our middlewares puts it there, so it runs once, wherever they stand in the list.
"""

import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.exceptions import ModelError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage

from langchain_middlewares._core.boundary.calls import with_usage
from langchain_middlewares._core.boundary.concealed import unconcealed
from langchain_middlewares._core.framework.models import (
    InterceptedModel,
    is_model_call,
    model_call_behind,
)
from langchain_middlewares._core.hooks.io import IO, awaitable, run_sync
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.record.stopping import must_raise, stop_after
from langchain_middlewares._core.step import Step
from langchain_middlewares._core.view import replies
from langchain_middlewares._core.view.asking import Bound, Question
from langchain_middlewares._core.view.binding import LastBinding, bind_for_last_answer
from langchain_middlewares._core.view.notices import (
    is_last_answer,
    with_earlier_notices,
)
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares._core.view.replies import REPLY_CHECK

type Handler = Callable[[ModelRequest[Any]], Any]
"""LangChain's handler, which returns a response under `invoke` and an awaitable under `ainvoke`."""

_GAVE_UP = (
    f"Stopped: {replies.MOST_TRIES} replies in a row had tool calls that were cut off or "
    "malformed. If they were cut off, raise the model's max_tokens."
)


def with_sender(step: Step, handler: Handler, io: IO) -> Handler:
    """Return a wrap hook's handler, having seen to it that a `Sender` stands before the model."""
    inner = inspect.unwrap(handler) if hasattr(handler, "__wrapped__") else handler
    place = model_call_behind(inner)
    if place is not None:
        if not isinstance(place.cell_contents, Sender):
            place.cell_contents = Sender(step, place.cell_contents, io)
    elif is_model_call(inner) or not step.has_sender:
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
        request = self._view_of(request)
        send = partial(self._through_langchain, request)
        response = await with_usage(self._step, request.model, send)
        response = replies.with_unusable_calls_answered(response)
        if replies.is_stuck(response.result[0], request.messages):
            return self._give_up(response)
        return response

    def _view_of(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        request = with_valid_history(request)
        for member in self._step.members:
            request = member._last_view(request)
        messages = with_earlier_notices(request.messages)
        return request.override(model=unconcealed(request.model), messages=messages)

    async def _through_langchain(
        self, request: ModelRequest[Any], model: BaseChatModel
    ) -> ModelResponse[Any]:
        """LangChain adds structured output to the request, and parses the reply. We do the rest.

        So real values are back in a reply before `response_format` validates it.
        """
        bind: Callable[..., object]
        bind = partial(self._step.invocation.note(LastBinding).bind, request.model)
        if is_last_answer(request):
            bind = partial(bind_for_last_answer, len(request.tools))
            request = request.override(tool_choice=None)
        intercepted: Any = InterceptedModel(model, bind, partial(self._invoke, request))
        response: ModelResponse[Any] = await self._call_model(request.override(model=intercepted))
        return response

    def _invoke(self, request: ModelRequest[Any], bound: Bound, messages: list[AnyMessage]) -> Any:
        question = Question(self._step, self._io, request, bound, messages)
        return self._as_caller_expects(question.ask())

    def _give_up(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """End the run, unless a fallback outside has another model to try."""
        error = ModelError(_GAVE_UP)
        step = self._step
        if must_raise("end", step.invocation.stops):
            raise error
        emit(REPLY_CHECK, "gave up", logging.WARNING)
        step.invocation.stops += 1
        step.failure = error
        return stop_after(response, REPLY_CHECK, _GAVE_UP)

    def _as_caller_expects(self, work: Any) -> Any:
        return work if self._io.is_async else run_sync(work)
