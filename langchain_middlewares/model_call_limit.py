"""A cap on model calls."""

from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import AgentState, ModelCallResult, ModelRequest, ToolCallRequest
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.types import PrivateStateAttr

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.log import record
from langchain_middlewares._core.options import check_choice, check_limits, check_text
from langchain_middlewares._core.record.history import current_turn
from langchain_middlewares._core.record.stopping import (
    as_last_answer,
)
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import State, Step, check_alone
from langchain_middlewares._core.view.notices import for_last_answer
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult

_THREAD = "thread_model_call_count"
_RUN = "turn_model_call_count"


class _Counts(AgentState[Any]):
    thread_model_call_count: NotRequired[Annotated[int, PrivateStateAttr]]
    turn_model_call_count: NotRequired[Annotated[int, PrivateStateAttr]]


class ModelCallLimitMiddleware(StackMember):
    """Stops an agent after a number of model calls.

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
        thread_limit: int | None = None,
        run_limit: int | None = None,
        exit_behavior: Literal["end", "error", "answer"] = "end",
        message: str | None = None,
    ) -> None:
        super().__init__()
        check_limits(thread_limit, run_limit)
        check_choice("exit_behavior", exit_behavior, ("end", "error", "answer"))
        check_text("message", message, optional=True)
        self.thread_limit = thread_limit
        self.run_limit = run_limit
        self.exit_behavior = exit_behavior
        self.message = message

    def limit_message(self, error: ModelCallLimitExceededError) -> str:
        """Return the closing message. Override it to word or translate the stop."""
        return self.message or str(error)

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Count only a step that succeeds, so that an outage cannot use up the limit."""
        step = current_step()
        thread, run = _counts(step.state)
        thread, run = thread + 1, run + 1
        error = self._exceeded(thread, run)
        if error and self.exit_behavior == "answer":
            record(self.name, "last call", thread_count=thread, run_count=run)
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
            record(self.name, "limit reached", thread_count=thread, run_count=run)
            closing = None if self.exit_behavior == "error" else self.limit_message(error)
            raise step.refuse(error, self.name, closing)

    def _exceeded(self, thread: int, run: int) -> ModelCallLimitExceededError | None:
        pairs = ((thread, self.thread_limit), (run, self.run_limit))
        if any(limit is not None and count >= limit for count, limit in pairs):
            return ModelCallLimitExceededError(thread, run, self.thread_limit, self.run_limit)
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
