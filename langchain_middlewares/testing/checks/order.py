"""Hooks run in order, and as often as they should, with the middleware between two probes."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from langgraph.errors import GraphInterrupt, GraphRecursionError

from langchain_middlewares._core.hooks.pairing import NODE_HOOKS, WRAP_HOOKS
from langchain_middlewares._core.tool_names import name_of
from langchain_middlewares.testing.bench import MODES, Bench, plain
from langchain_middlewares.testing.checks.evidence import crash, crashed, runs
from langchain_middlewares.testing.recording import Span, own_forms
from langchain_middlewares.testing.stub_agent import Run
from langchain_middlewares.testing.stubs import FIRST, LAST

_DECLARATION_FOR_JUMP = {"end": "ends_runs", "tools": "gates_tools", "model": "calls_model"}


def completes_a_run(bench: Bench) -> Iterator[str]:
    """An agent with the middleware can be built and run."""
    played = [bench.run(plain, mode) for mode in MODES]
    for run in played:
        for span in run.own_spans:
            if span.hook in WRAP_HOOKS and span.result is None and not span.error:
                yield f"{span.label} returned None. Return what handler(request) gives."
    if not all(map(crashed, played)):
        return  # If one mode fails, sync_and_async_agree says so.
    # The mode that got further shows the fault, and not merely a missing form of a hook.
    run = max(played, key=lambda run: (not isinstance(run.error, NotImplementedError), run.step))
    if isinstance(run.error, GraphRecursionError):
        yield f"{crash(run)} The run never ends: give each jump back a condition that ends it."
    else:
        yield (
            f"{crash(run)} Fix that, or give the harness what the middleware needs (context=, "
            "state=, tools=, resume=). If it refuses on purpose, declare ends_runs=True."
        )


def hook_order(bench: Bench) -> Iterator[str]:
    """`before_*` run first to last, `after_*` last to first, and `wrap_*` nest."""
    for run in runs(bench, plain):
        yield from _node_order(run)
        yield from _nesting(run)


def _node_order(run: Run) -> Iterator[str]:
    name, declared = run.middleware.name, run.declared
    for hook, group in groupby(_completed(run.spans), key=lambda span: span.hook):
        if hook not in NODE_HOOKS:
            continue
        spans = list(group)
        expected = [FIRST, name, LAST] if own_forms(run.middleware, hook) else [FIRST, LAST]
        expected = expected if hook.startswith("before") else expected[::-1]
        seen = [span.middleware for span in spans]
        if seen == expected or (run.error and spans[-1].error):
            continue
        target = next(filter(None, (span.update.get("jump_to") for span in spans)), None)
        declaration = _DECLARATION_FOR_JUMP.get(target or "")
        # A gate that has answered every call goes straight back to the model.
        if declaration and (
            getattr(declared, declaration) or (target == "model" and declared.gates_tools)
        ):
            continue
        fix = (
            f"The jump to {target!r} skips its neighbours' hooks, guards included. "
            f"Return no jump_to, or declare {declaration}=True if it is meant."
            if declaration
            else "Return a dict or None, and leave the routing to the graph."
        )
        yield f"{hook} ran as {' > '.join(seen)}, not as {' > '.join(expected)}. {fix}"


def _nesting(run: Run) -> Iterator[str]:
    for span in _judged_wraps(run):
        if not span.children and not (_may_vary(run, span) or run.declared.ends_runs):
            yield (
                f"{span.label} did not call its handler, so the middleware inside it was skipped. "
                f"Call handler(request), or declare {_declaration(span)}=True or ends_runs=True "
                "if it answers by itself on purpose."
            )


def hook_counts(bench: Bench) -> Iterator[str]:
    """Agent hooks run once, model hooks once a loop, and tool hooks once a call."""
    declared = bench.declared
    for run in runs(bench, plain):
        for span in _judged_wraps(run):
            if len(span.children) > 1 and not _may_vary(run, span):
                yield (
                    f"{span.label} called its handler {len(span.children)} times though nothing "
                    "failed, and each call is paid for and takes effect. Call it once and keep "
                    f"the result, or declare {_declaration(span)}=True if it is meant."
                )
        counts = Counter(span.hook for span in _completed(run.spans_of(FIRST)))
        loops, calls = len(run.script.rounds) + 1, len(run.script.rounds)
        free_tools = declared.gates_tools or declared.calls_model
        for hook, expected, may_vary, declaration in (
            ("before_agent", 1, False, ""),
            ("wrap_model_call", loops, declared.calls_model, "calls_model"),
            ("wrap_tool_call", calls, free_tools, "gates_tools"),
            ("after_agent", 1, False, ""),
        ):
            seen = counts[hook]
            if seen == expected or may_vary or (seen < expected and declared.ends_runs):
                continue
            if seen < expected and run.step < loops:
                declaration = "ends_runs"
            fix = f", or declare {declaration}=True if it is meant" if declaration else ""
            yield (
                f"A neighbour's {hook} ran {seen} times, not {expected}. "
                f"Let each loop and each tool call run once{fix}."
            )
            break


def _completed(spans: list[Span]) -> list[Span]:
    """An interrupted hook runs again on resume, and only that run counts."""
    return [span for span in spans if not isinstance(span.error, GraphInterrupt)]


def _judged_wraps(run: Run) -> Iterator[Span]:
    """A middleware may run its own tools as it likes, and may repeat a call that failed."""
    own_tools = {name_of(tool) for tool in getattr(run.middleware, "tools", ())}
    for span in run.own_spans:
        if span.hook not in WRAP_HOOKS or any(inner.error for inner in span.walk()):
            continue
        if span.hook == "wrap_model_call" or span.given.tool_call["name"] not in own_tools:
            yield span


def _declaration(span: Span) -> str:
    return "calls_model" if span.hook == "wrap_model_call" else "gates_tools"


def _may_vary(run: Run, span: Span) -> bool:
    return bool(getattr(run.declared, _declaration(span)))
