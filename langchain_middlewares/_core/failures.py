"""Errors that are raised on purpose, which nothing may retry or hide."""

from collections.abc import Callable

from langchain.agents.middleware import PIIDetectionError
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langgraph.errors import GraphBubbleUp, is_invalid_resume

ErrorFilter = type[Exception] | tuple[type[Exception], ...] | Callable[[Exception], bool]


class GuardError(Exception):
    """Raise this to refuse on purpose. Nothing retries the call or falls back from it."""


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


def error_filter(option: str, accepted: ErrorFilter) -> Callable[[Exception], bool]:
    """Read an option that is an exception class, several of them, or a predicate."""
    if callable(accepted) and not isinstance(accepted, type):
        return accepted
    classes = tuple(accepted) if isinstance(accepted, tuple | list) else (accepted,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in classes):
        raise TypeError(f"{option} must be exception classes or a predicate, got {accepted!r}")
    return lambda error: isinstance(error, classes)
