"""A middleware's state and tools merge with its neighbours', and outlive the instance."""

from collections import Counter
from collections.abc import Iterator
from inspect import isroutine
from typing import Any, get_args, get_type_hints

from langchain.agents.middleware.types import OmitFromSchema
from langchain_core.messages import ToolMessage
from langgraph.channels import LastValue

from langchain_middlewares._core.tool_names import name_of
from langchain_middlewares.testing import bench as scenarios
from langchain_middlewares.testing.bench import MODES, PARALLEL_QUERIES, Bench
from langchain_middlewares.testing.checks.evidence import (
    all_runs,
    contrast,
    crash,
    crashed,
    runs,
    working_modes,
)
from langchain_middlewares.testing.checks.source import written_updates
from langchain_middlewares.testing.stubs import LAST, ProbeState, probe_input


def schemas_merge(bench: Bench) -> Iterator[str]:
    """Its `state_schema` merges with a neighbour's, and its reducers take effect."""
    schema = bench.middleware.state_schema
    if not (isinstance(schema, type) and issubclass(schema, dict)):
        yield f"state_schema is {schema!r}. Make it a class that inherits from AgentState."
        return
    channels = runs(bench, scenarios.plain)[0].agent.channels
    for key, hint in _hints(schema).items():
        if isinstance(channels.get(key), LastValue) and any(map(isroutine, _marks(hint))):
            yield (
                f"The reducer of {key!r} is ignored, so each update replaces the value. Put it "
                "last, around the whole type: Annotated[list[str], PrivateStateAttr, add]."
            )


def tools_merge(bench: Bench) -> Iterator[str]:
    """Its tools join those of the agent and of its neighbours."""
    for run in runs(bench, scenarios.plain):
        own = Counter(name_of(tool) for tool in getattr(run.middleware, "tools", ()))
        for name in (name for name, count in own.items() if count > 1):
            yield f"Two of its tools are named {name!r}, and only the last is kept. Rename one."
        if bench.declared.gates_tools:
            continue
        for call in run.model_calls:
            lost = [name for name in ("lookup", "probe_tool") if name not in call.tool_names]
            if lost:
                yield (
                    f"The model was no longer offered {lost}. Add to request.tools instead of "
                    "replacing it, or declare gates_tools=True if it hides tools on purpose."
                )


def neighbour_keys_survive(bench: Bench) -> Iterator[str]:
    """Other middlewares' keys reach them, and are left as they were."""
    for run in runs(bench, scenarios.plain):
        inner = [span.given.state for span in run.spans_of(LAST) if span.hook.startswith("wrap")]
        for key, value in probe_input().items():
            if run.state.get(key) != value:
                yield (
                    f"A neighbour's key {key!r} changed from {value!r}. Return only the keys that "
                    "you change: a reducer adds whatever is returned, so never the whole state."
                )
            elif any(key not in state for state in inner):
                yield (
                    "The middleware inside it lost its own keys. Pass on the whole state: "
                    "request.override(state={**request.state, ...})."
                )


def returned_keys_are_declared(bench: Bench) -> Iterator[str]:
    """Each key that a hook or one of its tools returns is in a `state_schema`."""
    working_modes(bench)
    schemas = bench.middleware.state_schema, bench.declared.state_schema, ProbeState
    known = {key for schema in schemas if schema for key in _hints(schema)}
    name = bench.middleware.name
    updates = [(f"{name}.{hook}", update) for hook, update in written_updates(bench.middleware)]
    for run in all_runs(bench):
        updates += [(span.label, span.update) for span in run.own_spans]
        for span in run.spans_of(LAST, "wrap_tool_call"):
            updates.append((f"The tool {span.given.tool_call['name']!r}", span.update))
    for source, update in updates:
        for key in update:
            if key not in known and not str(key).startswith("_middleware_"):
                yield (
                    f"{source} returned {key!r}, which no schema declares, so it is dropped. "
                    "Add it to a subclass of AgentState, and set that as state_schema."
                )


def private_keys_stay_private(bench: Bench) -> Iterator[str]:
    """A key that is marked private, or named with a leading underscore, is not in the output."""
    output = runs(bench, scenarios.plain)[0].agent.output_channels
    for key, hint in _hints(bench.middleware.state_schema).items():
        marked = any(isinstance(mark, OmitFromSchema) and mark.output for mark in _marks(hint))
        if key in output and (marked or key.startswith("_")):
            yield (
                f"The private key {key!r} is part of the agent's output. Mark the whole type, "
                "in this order: NotRequired[Annotated[int | None, PrivateStateAttr]]."
            )


def parallel_calls_do_not_collide(bench: Bench) -> Iterator[str]:
    """Tool calls that run at the same time keep their own results and updates."""
    for run in runs(bench, scenarios.parallel_calls):
        if crashed(run):
            yield (
                f"With parallel tool calls: {crash(run)} A key that tool calls write needs a "
                "reducer, such as Annotated[int, operator.add]."
            )
        queries = {f"call_0_{place}": query for place, query in enumerate(PARALLEL_QUERIES)}
        for span in run.own_spans:
            if span.hook != "wrap_tool_call" or not isinstance(span.result, ToolMessage):
                continue
            call_id = span.given.tool_call["id"]
            named = {query for query in PARALLEL_QUERIES if query in span.result.text}
            mixed = call_id in queries and named - {queries[call_id]}
            if mixed or span.result.tool_call_id != call_id:
                yield (
                    f"{span.label} answered one call with the id or the data of another. Keep a "
                    "call's data in local variables, not on self: parallel calls share it."
                )


def state_survives_resume(bench: Bench) -> Iterator[str]:
    """A run that is checkpointed, and resumed on a fresh instance, goes on as it would have."""
    for run in (bench.run(scenarios.plain, mode) for mode in MODES):
        if isinstance(run.error, TypeError) and "serializable" in str(run.error):
            yield f"{crash(run)} Store plain data in state, so that a checkpoint can hold it."
            return
    fix = "Keep what belongs to a thread in state, under a key of state_schema, not on self."
    for mode in working_modes(bench):
        here, elsewhere = (scenarios.interrupted, mode), (scenarios.resumed_elsewhere, mode)
        run = bench.run(*elsewhere)
        if crashed(run):
            yield f"After a resume on a fresh instance: {crash(run)} {fix}"
            continue
        for name, expected, seen in contrast(bench, here, elsewhere):
            yield f"After a resume on a fresh instance, {name} is {seen}, not {expected}. {fix}"
            return


def _hints(schema: type) -> dict[str, Any]:
    return get_type_hints(schema, include_extras=True)


def _marks(hint: Any) -> Iterator[Any]:
    """Yield the `Annotated` metadata of a hint, however deep it is."""
    yield from getattr(hint, "__metadata__", ())
    for part in get_args(hint):
        yield from _marks(part)
