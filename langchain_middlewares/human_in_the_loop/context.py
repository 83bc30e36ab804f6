"""LangGraph does not store a run's context, so a resume can lack what the rules read."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING

from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.step import State, Step

if TYPE_CHECKING:
    from langchain_middlewares.human_in_the_loop.middleware import HumanInTheLoopMiddleware

NEEDS_KEY = "hitl_needs_context"
_HELPER_DEPTH = 2
_FIX = "Pass `context=` to every invoke or stream, a resume included."


def note_need(gate: HumanInTheLoopMiddleware, step: Step) -> None:
    """Remember that a rule names this turn's context, though no call has yet reached the rule."""
    if not step.context or step.state.get(NEEDS_KEY):
        return
    rules: list[object] = [gate.needs_review, gate.describe]
    for config in gate.interrupt_on.values():
        rules += [config.get("when"), config.get("description")]
    if step.invocation.note(lambda: any(map(_names_context, rules)), (note_need, gate)):
        step.updates[NEEDS_KEY] = True


def _names_context(rule: object, depth: int = _HELPER_DEPTH) -> bool:
    """Whether a function, or a helper that it refers to, has `.context` in its code."""
    if isinstance(rule, partial):
        return any(_names_context(part, depth) for part in (rule.func, *rule.args))
    if isinstance(rule, type) or not callable(rule):
        return False
    if not inspect.isroutine(rule):
        rule = rule.__call__
    function = getattr(rule, "__func__", rule)
    if not inspect.isfunction(function):
        return False
    names = _names_in(function.__code__)
    if "context" in names or not depth:
        return "context" in names
    helpers = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            helpers.append(cell.cell_contents)
    owners: list[object] = [helper for helper in helpers if inspect.ismodule(helper)]
    owners.append(getattr(rule, "__self__", None))
    helpers += [inspect.getattr_static(owner, name, None) for owner in owners for name in names]
    return any(_names_context(helper, depth - 1) for helper in helpers)


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(const) for const in code.co_consts if isinstance(const, CodeType)]
    return set(code.co_names).union(*inner)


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
