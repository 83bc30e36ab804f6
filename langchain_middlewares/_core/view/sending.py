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
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import Runnable

from langchain_middlewares._core import framework
from langchain_middlewares._core.boundary.calls import guarded, reporting_usage
from langchain_middlewares._core.boundary.concealed import unconcealed
from langchain_middlewares._core.hooks.io import IO, awaitable, run_sync
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.providers.errors import refuses_reasoning
from langchain_middlewares._core.providers.usage import learn_refusal_of_usage
from langchain_middlewares._core.providers.windows import learn_window
from langchain_middlewares._core.record.stopping import must_raise, stop_after
from langchain_middlewares._core.step import Step
from langchain_middlewares._core.view import replies
from langchain_middlewares._core.view.binding import bind_for_last_answer, bind_tools
from langchain_middlewares._core.view.growing import last_reply
from langchain_middlewares._core.view.marks import marks_of
from langchain_middlewares._core.view.notices import (
    is_last_answer,
    keeping_notices,
    with_earlier_notices,
)
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares._core.view.replies import REPLY_CHECK
from langchain_middlewares._core.view.rewrites import outgoing
from langchain_middlewares._core.view.streamed import streamed_calls

type Handler = Callable[[ModelRequest[Any]], Any]
"""LangChain's handler, which returns a response under `invoke` and an awaitable under `ainvoke`."""
type Bound = Runnable[Any, AIMessage]

_GAVE_UP = (
    f"Stopped: {replies.MOST_TRIES} replies in a row had tool calls that were cut off or "
    "malformed. If they were cut off, raise the model's max_tokens."
)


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
        for member in self._step.members:
            request = member._last_view(request)
        request = request.override(messages=with_earlier_notices(request.messages))
        model = unconcealed(request.model)
        bind: Callable[..., object] = bind_tools
        if is_last_answer(request):
            bind = partial(bind_for_last_answer, len(request.tools))
            request = request.override(tool_choice=None)

        def invoke(bound: Bound, messages: list[AnyMessage]) -> Any:
            return self._as_caller_expects(self._ask(request, bound, messages))

        async def call_model() -> ModelResponse[Any]:
            # Values are restored inside the model, so that `response_format` validates real ones.
            metered = reporting_usage(self._step, model)
            intercepted: Any = framework.InterceptedModel(metered, bind, invoke)
            response: ModelResponse[Any] = await self._call_model(
                request.override(model=intercepted)
            )
            return response

        try:
            response = await call_model()
        except Exception as error:
            if not learn_refusal_of_usage(model, error):
                raise
            response = await call_model()
        response = replies.with_unusable_calls_answered(response)
        if replies.is_stuck(response.result[0], request.messages):
            return self._give_up(response)
        return response

    async def _ask(
        self, request: ModelRequest[Any], bound: Bound, messages: list[AnyMessage]
    ) -> AIMessage:
        """Get a reply, with further tries where the same question may well get a better one."""
        model = unconcealed(request.model)
        restarts = marks_of(messages[last_reply(messages)]).get("restarts", 0) if messages else 0
        has_restarted = False

        async def call(concealed: list[AnyMessage]) -> AIMessage:
            sent = outgoing(bound, concealed, restarts + has_restarted)
            with streamed_calls() as streamed:
                reply = await self._io._call(bound, sent.messages)
            reply = sent.mark(streamed.checked(reply))
            return keeping_notices(replies.mended(reply), messages)

        tries = 0
        while True:
            try:
                reply = await guarded(
                    self._step, model, messages, call, self._io, is_own=True, request=request
                )
            except Exception as error:
                learn_window(model, error)
                if has_restarted or not refuses_reasoning(error):
                    raise
                emit(REPLY_CHECK, "reasoning refused", logging.WARNING)
                has_restarted = True
                continue
            tries += 1
            if tries == replies.MOST_TRIES or not replies.lost_its_call(reply):
                return reply
            emit(REPLY_CHECK, "malformed reply")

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
