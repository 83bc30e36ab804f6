"""Options that may be a function of the run's context, so that one agent serves many customers."""

from collections.abc import Callable
from typing import Any

from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.options import check_count, check_number, check_text

type ByContext[T] = T | Callable[[Any], T]
type Check = Callable[..., None]


def check_option(name: str, option: object, check: Check) -> None:
    """Check a plain value now. A function's result is checked when a run calls it."""
    if not callable(option):
        check(name, option, optional=True)


def from_context[T](name: str, function: Callable[[Any], T], context: object) -> T:
    """Call the user's function, and name the usual cause if it cannot read the context."""
    try:
        return function(context)
    except (AttributeError, LookupError, TypeError) as error:
        raise MisconfiguredError(
            f"{name} could not be read from the run's context ({type(error).__name__}: {error}). "
            "Pass context=... to each call, including one that resumes."
        ) from error


def count_for(name: str, option: ByContext[int | None], context: object) -> int | None:
    """Return a limit on calls or tokens. `None` is no limit."""
    return _value(name, option, context, check_count)


def number_for(name: str, option: ByContext[float | None], context: object) -> float | None:
    """Return a limit on cost. `None` is no limit."""
    return _value(name, option, context, check_number)


def text_for(name: str, option: ByContext[str | None], context: object) -> str | None:
    """Return a text. `None` stands for the default."""
    return _value(name, option, context, check_text)


def _value[T](name: str, option: ByContext[T], context: object, check: Check) -> T:
    if not callable(option):
        return option
    value: T = from_context(name, option, context)
    try:
        check(name, value, optional=True)
    except (TypeError, ValueError) as error:
        raise MisconfiguredError(str(error)) from None
    return value
