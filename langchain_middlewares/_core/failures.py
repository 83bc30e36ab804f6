"""What kind of failure an exception is. Retry, fallback and summarization all judge alike."""

import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain_core.exceptions import ContextOverflowError, ModelError
from langgraph.errors import GraphBubbleUp, is_invalid_resume

ErrorFilter = type[Exception] | tuple[type[Exception], ...] | Callable[[Exception], bool]

FAILURE_NOTE = "model_failure"
"""In a step's notes: the error that an inner layer turned into a closing message."""

_TRANSIENT_CLIENT_STATUSES = (408, 409, 425, 429)
_PERMANENT_ERRORS = (
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
    NotImplementedError,
)


class GuardError(Exception):
    """A middleware refused on purpose. Nothing retries it, falls back from it or rewords it."""


class MisconfiguredError(GuardError, ValueError):
    """An option that could only be checked against the running agent is wrong."""


_DELIBERATE = (
    GraphBubbleUp,
    GuardError,
    ModelCallLimitExceededError,
    PIIDetectionError,
    ToolCallLimitExceededError,
)


def must_propagate(error: BaseException) -> bool:
    """Whether this is no failure at all: an interrupt, a cancellation or a guard's refusal."""
    return (
        not isinstance(error, Exception)
        or isinstance(error, _DELIBERATE)
        or is_invalid_resume(error)
    )


def status_of(error: BaseException) -> int | None:
    """Return the HTTP status that an SDK, httpx, requests, aiohttp or urllib error carries."""
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "code"):
            status = getattr(holder, name, None)
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _has_code(error: BaseException, code: str) -> bool:
    return code in (getattr(error, "code", None), getattr(error, "type", None))


def is_overflow(error: BaseException) -> bool:
    """Whether the provider refused a request as too long for the model."""
    return isinstance(error, ContextOverflowError) or _has_code(error, "context_length_exceeded")


def is_transient(error: Exception) -> bool:
    """Whether the same call may succeed later. An error of unknown kind gets that chance."""
    if _has_code(error, "insufficient_quota") or is_overflow(error):
        return False
    if status := status_of(error):
        return status in _TRANSIENT_CLIENT_STATUSES or (status >= 500 and status != 501)
    if isinstance(error, ModelError):
        return error.is_retryable
    return not isinstance(error, _PERMANENT_ERRORS)


def is_outage(error: Exception) -> bool:
    """Whether the failure speaks of the provider, and not of this one request."""
    if _has_code(error, "insufficient_quota") or status_of(error) == 402:
        return True
    known = status_of(error) or isinstance(error, ModelError | TimeoutError | ConnectionError)
    return bool(known) and is_transient(error)


def retry_after(error: BaseException) -> float | None:
    """Return the seconds that the server asked us to wait, if it did."""
    response: Any = getattr(error, "response", None)
    sent = getattr(response, "headers", None) or getattr(error, "headers", None) or {}
    headers = {name.lower(): value for name, value in sent.items()}
    readers: list[tuple[str, Callable[[str], float]]] = [
        ("retry-after-ms", lambda text: float(text) / 1000),
        ("retry-after", float),
        ("retry-after", lambda text: parsedate_to_datetime(text).timestamp() - time.time()),
    ]
    for name, read in readers:
        try:
            return max(0.0, read(headers[name]))
        except KeyError, ValueError:
            continue
    return None


def error_filter(option: str, accepted: ErrorFilter) -> Callable[[Exception], bool]:
    """Read an option that is an exception class, several of them, or a predicate."""
    if callable(accepted) and not isinstance(accepted, type):
        return accepted
    classes = tuple(accepted) if isinstance(accepted, tuple | list) else (accepted,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in classes):
        raise TypeError(f"{option} must be exception classes or a predicate, got {accepted!r}")
    return lambda error: isinstance(error, classes)
