"""Get a reply from one model, asking again where the same question may well get a better one."""

import logging
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import Runnable

from langchain_middlewares._core.boundary.calls import guarded
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.providers.errors import refuses_reasoning
from langchain_middlewares._core.providers.windows import learn_window
from langchain_middlewares._core.step import Step
from langchain_middlewares._core.view.growing import last_reply
from langchain_middlewares._core.view.marks import marks_of
from langchain_middlewares._core.view.notices import keeping_notices
from langchain_middlewares._core.view.replies import MOST_TRIES, REPLY_CHECK, lost_its_call, mended
from langchain_middlewares._core.view.rewrites import outgoing
from langchain_middlewares._core.view.streamed import streamed_calls

type Bound = Runnable[Any, AIMessage]
"""A model with its tools and settings."""


class Question:
    """A request as `create_agent` has finished it: `messages` begin with the system prompt."""

    def __init__(
        self,
        step: Step,
        io: IO,
        request: ModelRequest[Any],
        bound: Bound,
        messages: list[AnyMessage],
    ) -> None:
        self._step, self._io = step, io
        self._request, self._bound, self._messages = request, bound, messages
        self._restarts = 0
        if messages:
            self._restarts = marks_of(messages[last_reply(messages)]).get("restarts", 0)

    async def ask(self) -> AIMessage:
        """Return the model's reply, mended."""
        try:
            reply = await self._ask_once()
        except Exception as error:
            if not refuses_reasoning(error):
                raise
            emit(REPLY_CHECK, "reasoning refused", logging.WARNING)
            self._restarts += 1
            reply = await self._ask_once()
        for _ in range(MOST_TRIES - 1):
            if not lost_its_call(reply):
                break
            emit(REPLY_CHECK, "malformed reply")
            reply = await self._ask_once()
        return reply

    async def _ask_once(self) -> AIMessage:
        request, model = self._request, self._request.model
        try:
            return await guarded(
                self._step,
                model,
                self._messages,
                self._call,
                self._io,
                is_own=True,
                request=request,
            )
        except Exception as error:
            learn_window(model, error)
            raise

    async def _call(self, concealed: list[AnyMessage]) -> AIMessage:
        sent = outgoing(self._bound, concealed, self._restarts)
        with streamed_calls() as streamed:
            reply = await self._io._call(self._bound, sent.messages)
        reply = sent.mark(reply)
        reply = mended(streamed.checked(reply))
        return keeping_notices(reply, self._messages)
