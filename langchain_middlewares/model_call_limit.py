"""A cap on model calls."""

from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import AgentState, ModelCallResult, ModelRequest
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.runtime import Runtime

from langchain_middlewares._core.log import record
from langchain_middlewares._core.options import check_choice, check_limits, check_text
from langchain_middlewares._core.record.history import current_turn, with_valid_history
from langchain_middlewares._core.record.stopping import (
    as_last_answer,
    for_last_answer,
    stop_message,
)
from langchain_middlewares._core.stack import StackMember, State, check_alone, members, with_update
from langchain_middlewares.base import IO, ModelHandler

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

    def before_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Restart the run's count. Resuming from an interrupt does not come through here."""
        check_alone(members(state, ModelCallLimitMiddleware))
        return {_RUN: 0}

    def before_model(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Count or stop. Only a node can end a run that another hook keeps sending back."""
        thread, run = _counts(state)
        error = self._exceeded(thread, run)
        if error is None:
            return {_THREAD: thread, _RUN: run + 1}
        record(self.name, "limit reached", thread_count=thread, run_count=run)
        if self.exit_behavior == "error":
            raise error
        update = {"messages": [stop_message(self.name, self.limit_message(error))]}
        stale = {"structured_response": None} if "structured_response" in state else {}
        return {**update, **stale, "jump_to": "end"}

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Charge the thread only for a call that succeeds, so that an outage cannot use it up."""
        thread, run = _counts(request.state)
        request = with_valid_history(request)
        if self.exit_behavior == "answer" and (error := self._exceeded(thread + 1, run)):
            record(self.name, "last call", thread_count=thread + 1, run_count=run)
            response = await handler(for_last_answer(request))
            response = as_last_answer(response, self.name, self.limit_message(error))
        else:
            response = await handler(request)
        return with_update(response, {_THREAD: thread + 1})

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
