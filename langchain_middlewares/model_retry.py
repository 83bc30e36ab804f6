"""Retries for model calls."""

from typing import Any

from langchain.agents.middleware import (
    ModelCallResult,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import for_record
from langchain_middlewares._core.failures import ErrorFilter
from langchain_middlewares._core.providers.errors import is_transient
from langchain_middlewares._core.record.history import current_turn
from langchain_middlewares._core.record.stopping import STOPPED_BY, stop_message
from langchain_middlewares._core.retrying import Failure, OnFailure, Retrying
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult


class ModelRetryMiddleware(Retrying):
    """Retries a failed model call, with backoff or after the wait that the provider asks for.

    Args:
        max_retries: Attempts after the first.
        retry_on: Exception classes or a predicate. Any other error is raised at once.
        on_failure: When retries run out, `"error"` raises. `"continue"`, or a function from the
            error to text, ends the run with a message marked `stopped_by`.
        backoff_factor: What each wait is multiplied by. 0 keeps it constant.
        initial_delay: The first wait, in seconds.
        max_delay: The longest wait. If the provider asks for more, we give up at once.
        jitter: Vary each backoff by up to a quarter.
        timeout: Seconds allowed for each attempt.
    """

    _handles_failures = True

    def __init__(
        self,
        *,
        max_retries: int = 2,
        retry_on: ErrorFilter = is_transient,
        on_failure: OnFailure = "error",
        backoff_factor: float = 2.0,
        initial_delay: float = 1.0,
        max_delay: float = 60.0,
        jitter: bool = True,
        timeout: float | None = None,
    ) -> None:
        super().__init__(
            max_retries=max_retries,
            retry_on=retry_on,
            on_failure=on_failure,
            backoff_factor=backoff_factor,
            initial_delay=initial_delay,
            max_delay=max_delay,
            jitter=jitter,
            timeout=timeout,
        )

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Call the model until it answers or we give up."""
        outcome = await self._attempt(io, lambda: handler(request))
        if not isinstance(outcome, Failure):
            return outcome
        state = request.state
        turn = current_turn(state["messages"])
        sent_back = any(m.response_metadata.get(STOPPED_BY) == self.name for m in turn)
        if sent_back or not outcome.retryable:
            raise outcome.error
        message = stop_message(self.name, self._report(outcome, f"Model call {outcome}"))
        current_step().failure = outcome.error
        return ModelResponse([for_record(message)])

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Do nothing. With a tool hook, even an agent with no tools ends on a plain message."""
        return await handler(request)
