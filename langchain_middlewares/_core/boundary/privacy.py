"""Apply the PII rules of the running agent, and of those that it runs inside, to any value."""

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.guards import PrivacyGuard
from langchain_middlewares._core.step import Step


def conceal[T](value: T) -> T:
    """Return text, messages or JSON-like data as a model may see them. A blocked value is redacted.

    A call through `io.ask` needs none of this. Use it before you cut, escape or encode a text,
    since part of a value would no longer be recognized.
    """
    for guard, step in privacy_guards(current_step()):
        value = guard._conceal(step, value)
    return value


def reveal[T](value: T) -> T:
    """Put real values in place of the running thread's pseudonyms, in text, messages or data."""
    for guard, step in reversed(privacy_guards(current_step())):
        value = guard._reveal(step, value)
    return value


def for_record[T](value: T) -> T:
    """Return a message as this agent's history may hold it, under its one-way strategies."""
    step = current_step()
    guard = step.leader(PrivacyGuard)
    return guard._clean(step, value) if guard else value


def privacy_guards(step: Step) -> list[tuple[PrivacyGuard, Step]]:
    """Return the guards that cover `step`, nearest first, each with its own step."""
    leaders = [(outer.leader(PrivacyGuard), outer) for outer in step.chain()]
    return [(guard, outer) for guard, outer in leaders if guard]
