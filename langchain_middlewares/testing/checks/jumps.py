"""A jump is one that the graph will follow."""

from collections.abc import Iterator
from typing import Any

from langgraph.types import Command

from langchain_middlewares._core.hooks.pairing import NODE_HOOKS, jump_advice
from langchain_middlewares.testing.bench import Bench
from langchain_middlewares.testing.checks.evidence import all_runs, is_jump_error
from langchain_middlewares.testing.checks.source import written_updates
from langchain_middlewares.testing.recording import AnyMiddleware, own_forms
from langchain_middlewares.testing.stub_agent import Run


def jumps_are_declared(bench: Bench) -> Iterator[str]:
    """Each `jump_to` is declared in `can_jump_to`, and comes from a hook that can jump."""
    for hook, update in written_updates(bench.middleware):
        yield from _judge(bench.middleware, hook, update.get("jump_to"))
    for run in all_runs(bench):
        yield from _lost_jumps(run)
        for span in run.own_spans:
            if is_jump_error(span.error):
                yield str(span.error)
            elif span.hook in NODE_HOOKS:
                yield from _judge(run.middleware, span.hook, span.update.get("jump_to"))
                if isinstance(span.result, Command) and span.result.goto:
                    yield (
                        f"{span.label} returned Command(goto=...), which does not replace the "
                        "next step. Return {'jump_to': ...} and declare it in can_jump_to."
                    )


def _judge(middleware: AnyMiddleware, hook: str, target: Any) -> Iterator[str]:
    if target is None or (hook, target) == ("after_agent", "end"):
        return
    label = f"{middleware.name}.{hook}"
    lists = (getattr(f, "__can_jump_to__", None) for f in own_forms(middleware, hook).values())
    # LangChain reads the sync form's list, and the async form's only if there is none.
    if target not in next((found for found in lists if found is not None), ()):
        yield f"{label} returned an undeclared jump to {target!r}. {jump_advice(hook, target)}"
    elif (hook, target) == ("before_model", "model"):
        yield (
            f"{label} jumps to 'model', which restarts the before_model hooks, and raises KeyError "
            "if it is the first of them. Return no jump_to, or jump from after_model."
        )


def _lost_jumps(run: Run) -> Iterator[str]:
    for place, top in enumerate(run.spans):
        went_on = any(later.hook.startswith("wrap") for later in run.spans[place + 1 :])
        for span in top.walk():
            if span.hook == "wrap_model_call" and span.update.get("jump_to") == "end" and went_on:
                yield (
                    f"{span.label} sent jump_to, which is lost when any neighbour has an "
                    "after_model hook. Jump from after_model, or answer with no tool calls."
                )
