"""The retry loop and the backoff that the model and tool retries share."""

import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from langchain_middlewares._core.credentials import without_credentials
from langchain_middlewares._core.failures import ErrorFilter, error_filter, must_propagate
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_choice, check_count, check_number
from langchain_middlewares._core.providers.errors import retry_after, status_of
from langchain_middlewares._core.stack import StackMember

OnFailure = Literal["error", "continue"] | Callable[[Exception], str]


@dataclass
class Failure:
    """The last error of a call that was given up."""

    error: Exception
    attempts: int
    retryable: bool

    def __str__(self) -> str:
        attempts = f"{self.attempts} attempt{'' if self.attempts == 1 else 's'}"
        return f"failed after {attempts} with {type(self.error).__name__}: {self.error}"


class Retrying(StackMember):
    """The options and methods of both retry middlewares."""

    def __init__(
        self,
        *,
        max_retries: int,
        retry_on: ErrorFilter,
        on_failure: OnFailure,
        backoff_factor: float,
        initial_delay: float,
        max_delay: float,
        jitter: bool,
        timeout: float | None,
    ) -> None:
        super().__init__()
        check_count("max_retries", max_retries)
        check_number("backoff_factor", backoff_factor)
        check_number("initial_delay", initial_delay)
        check_number("max_delay", max_delay)
        check_number("timeout", timeout, 0.001, optional=True)
        if not callable(on_failure):
            check_choice("on_failure", on_failure, ("error", "continue"))
        error_filter("retry_on", retry_on)
        self.tools = []
        self.max_retries = max_retries
        self.retry_on = retry_on
        self.on_failure = on_failure
        self.backoff_factor = backoff_factor
        self.initial_delay = initial_delay
        self.max_delay = max_delay
        self.jitter = jitter
        self.timeout = timeout

    def should_retry(self, error: Exception) -> bool:
        """Decide whether `error` is worth another attempt. By default, `retry_on` decides."""
        return error_filter("retry_on", self.retry_on)(error)

    def delay(self, error: Exception, attempts: int) -> float | None:
        """Return the seconds to wait after `attempts` failures, or `None` to give up now."""
        asked = retry_after(error)
        if asked is not None:
            return asked if asked <= self.max_delay else None
        growth = (self.backoff_factor or 1.0) ** min(attempts - 1, 64)  # Short of an overflow.
        backoff = min(self.initial_delay * growth, self.max_delay)
        spread = random.uniform(0.75, 1.25) if self.jitter else 1.0
        return min(backoff * spread, self.max_delay)

    async def _attempt[T](
        self,
        io: IO,
        call: Callable[[], Awaitable[T]],
        repeatable: Callable[[], bool] = lambda: True,
    ) -> T | Failure:
        attempts = 0
        while True:
            attempts += 1
            try:
                return await (io.within(self.timeout, call) if self.timeout else call())
            except Exception as error:
                if must_propagate(error):
                    raise
                retryable = self.should_retry(error)
                again = retryable and attempts <= self.max_retries and repeatable()
                wait = self.delay(error, attempts) if again else None
                kind, status = type(error).__name__, status_of(error)
                if wait is None:
                    emit(self.name, "gave up", attempts=attempts, error=kind, status=status)
                    return Failure(error, attempts, retryable)
                emit(self.name, "retry", wait=round(wait, 3), error=kind, status=status)
            await io.sleep(wait)

    def _report(self, failure: Failure, default: str) -> str:
        """Raise the failure, or word it for the conversation."""
        if self.on_failure == "error":
            raise failure.error
        text = self.on_failure(failure.error) if callable(self.on_failure) else default
        return without_credentials(text)
