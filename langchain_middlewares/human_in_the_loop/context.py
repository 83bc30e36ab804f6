"""LangGraph does not store a run's context, so a resume can lack what the rules read."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.step import State, Step

if TYPE_CHECKING:
    from langchain_middlewares.human_in_the_loop.middleware import HumanInTheLoopMiddleware

NEEDS_KEY = "hitl_needs_context"
_FIX = "Pass `context=` to every invoke or stream, a resume included."


def note_need(gate: HumanInTheLoopMiddleware, step: Step) -> None:
    """Remember that a rule names this turn's context, though no call has yet reached the rule."""
    if not step.context or step.state.get(NEEDS_KEY):
        return
    rules: list[object] = [gate.needs_review, gate.describe]
    for config in gate.interrupt_on.values():
        rules += [config.get("when"), config.get("description")]
    for rule in rules:
        code = getattr(rule, "__code__", None)
        if code and "context" in code.co_names:
            step.updates[NEEDS_KEY] = True


def check_present(gate: HumanInTheLoopMiddleware, state: State, context: object) -> None:
    """Refuse to go on without the context that the turn began with."""
    if not context and state.get(NEEDS_KEY):
        raise MisconfiguredError(f"{gate.name}: a rule reads the run's context. {_FIX}")


@contextmanager
def explaining_absence(gate: HumanInTheLoopMiddleware, context: object) -> Iterator[None]:
    """Name the likely cause when a rule trips over a context that is not there."""
    try:
        yield
    except (AttributeError, KeyError, TypeError) as error:
        is_none = context is None and "NoneType" in str(error)
        if is_none or (context == {} and isinstance(error, KeyError)):
            text = f"{gate.name}: a rule raised {error!r}, and the run has no context. {_FIX}"
            raise MisconfiguredError(text) from error
        raise
