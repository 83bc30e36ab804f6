"""Retries for tool calls."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from langchain_middlewares._core.boundary.approvals import (
    as_reviewed,
    may_repeat,
    watching_approvals,
)
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import for_record
from langchain_middlewares._core.credentials import without_credentials
from langchain_middlewares._core.failures import ErrorFilter
from langchain_middlewares._core.providers.errors import is_transient
from langchain_middlewares._core.record.history import map_results, tool_error
from langchain_middlewares._core.retrying import Failure, OnFailure, Retrying
from langchain_middlewares._core.tool_names import NameCheck, names_option
from langchain_middlewares.base import IO, ToolHandler, ToolResult


class ToolRetryMiddleware(Retrying):
    """Retries a tool that raises, and then tells the model of the error, without credentials.

    Args:
        max_retries: Attempts after the first.
        tools: The tools to retry; by default, all. A call that a person approved is retried
            only if its tool is named here.
        retry_on: Exception classes or a predicate; any other error is then raised. By default,
            an error that cannot pass, such as a 404, goes straight to `on_failure`.
        on_failure: `"continue"` gives the model the error, a function words it, and `"error"`
            raises it.
        backoff_factor: What each wait is multiplied by. 0 keeps it constant.
        initial_delay: The first wait, in seconds.
        max_delay: The longest wait. If the server asks for more, we give up at once.
        jitter: Vary each backoff by up to a quarter.
        timeout: Seconds allowed for each attempt. A sync tool is abandoned, not stopped.
    """

    def __init__(
        self,
        *,
        max_retries: int = 2,
        tools: Sequence[BaseTool | str] | None = None,
        retry_on: ErrorFilter = is_transient,
        on_failure: OnFailure = "continue",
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
        self._only = None if tools is None else names_option("tools", tools)
        self._check_names = NameCheck(self.name, "tools", self._only or ())

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Call the tool until it returns or we give up."""
        self._check_names(request.runtime.tools)
        name = as_reviewed(current_step().state, request.tool_call)["name"]
        if self._only is not None and name not in self._only:
            return await handler(request)
        if self._only is not None:
            current_step().is_repeatable = True
        with watching_approvals():
            outcome = await self._attempt(io, lambda: handler(request), may_repeat)
        if not isinstance(outcome, Failure):
            return map_results(outcome, _without_url_secrets)
        if not outcome.retryable and self.retry_on is not is_transient:
            raise outcome.error
        if not outcome.retryable:
            advice = "The same call will fail again."
        elif may_repeat():
            advice = "Please try again."
        else:
            advice = "It may have taken effect: check before you repeat it."
        text = self._report(outcome, f"Tool '{name}' {outcome}. {advice}")
        return for_record(tool_error(request.tool_call, text))


def _without_url_secrets(result: ToolMessage) -> ToolMessage:
    """Clean an error that the tool reported itself, as with `handle_tool_error`."""
    if result.status != "error":
        return result
    return result.model_copy(update={"content": _cleaned(result.content)})


def _cleaned(content: Any) -> Any:
    if isinstance(content, list):
        return [_cleaned(block) for block in content]
    if isinstance(content, dict) and "text" in content:
        return {**content, "text": _cleaned(content["text"])}
    return without_credentials(content, urls_only=True) if isinstance(content, str) else content
