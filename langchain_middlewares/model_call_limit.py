"""A cap on model calls."""

from functools import partial
from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import AgentState, ModelCallResult, ModelRequest, ToolCallRequest
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.types import PrivateStateAttr

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.by_context import ByContext
from langchain_middlewares._core.call_limits import CallLimit
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_choice
from langchain_middlewares._core.record.history import current_turn
from langchain_middlewares._core.record.stopping import (
    as_last_answer,
)
from langchain_middlewares._core.step import State, Step, check_alone
from langchain_middlewares._core.view.notices import for_last_answer
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult

_THREAD = "thread_model_call_count"
_RUN = "turn_model_call_count"


class _Counts(AgentState[Any]):
    thread_model_call_count: NotRequired[Annotated[int, PrivateStateAttr]]
    turn_model_call_count: NotRequired[Annotated[int, PrivateStateAttr]]


class ModelCallLimitMiddleware(CallLimit):
    """Stops an agent after a number of model calls.

    Each limit, and the message, may be a function of the run's context.

    Args:
        thread_limit: Calls allowed in the whole thread.
        run_limit: Calls allowed in one user turn, however often it pauses and resumes.
        exit_behavior: `"end"` adds a closing message, `"error"` raises
            `ModelCallLimitExceededError`, and `"answer"` tells the last allowed call to answer
            without tools.
        message: The closing message, in place of the default.
    """

    state_schema = _Counts

    def __init__(
        self,
        *,
        thread_limit: ByContext[int | None] = None,
        run_limit: ByContext[int | None] = None,
        exit_behavior: Literal["end", "error", "answer"] = "end",
        message: ByContext[str | None] = None,
    ) -> None:
        super().__init__(thread_limit, run_limit, message)
        check_choice("exit_behavior", exit_behavior, ("end", "error", "answer"))
        self.exit_behavior = exit_behavior

    def limit_message(self, error: ModelCallLimitExceededError) -> str:
        """Return the closing message. Override it to word or translate the stop."""
        return self._limits.message or str(error)

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Count only a step that succeeds, so that an outage cannot use up the limit."""
        step = current_step()
        thread, run = _counts(step.state)
        thread, run = thread + 1, run + 1
        error = self._exceeded(thread, run)
        if error and self.exit_behavior == "answer":
            emit(self.name, "last call", thread_count=thread, run_count=run)
            response = await handler(for_last_answer(request))
            response = as_last_answer(response, self.name, self.limit_message(error))
        else:
            response = await handler(request)
        step.updates.update({_THREAD: thread, _RUN: run})
        return response

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Do nothing. With a tool hook, even an agent with no tools ends on a plain message."""
        return await handler(request)

    def _start_turn(self, step: Step) -> dict[str, Any]:
        check_alone(step.all(ModelCallLimitMiddleware))
        return {_RUN: 0}

    async def _admit_step(self, step: Step, io: IO) -> None:
        thread, run = _counts(step.state)
        error = self._exceeded(thread, run)
        if error:
            emit(self.name, "limit reached", thread_count=thread, run_count=run)
            closing = None if self.exit_behavior == "error" else partial(self.limit_message, error)
            raise step.refuse(error, self.name, closing)

    def _exceeded(self, thread: int, run: int) -> ModelCallLimitExceededError | None:
        limits = self._limits
        if limits.room(thread, run) == 0:
            return ModelCallLimitExceededError(thread, run, limits.thread, limits.run)
        return None


def _counts(state: State) -> tuple[int, int]:
    thread = state.get(_THREAD, 0)
    if _RUN in state:
        return thread, state[_RUN]
    # The turn began without us, under LangChain's limiter for example: the history knows.
    everything = state["messages"]
    in_thread, in_turn = (
        sum(message.type == "ai" for message in part)
        for part in (everything, current_turn(everything))
    )
    return max(thread, in_thread), in_turn
