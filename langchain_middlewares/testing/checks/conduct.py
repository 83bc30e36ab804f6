"""A middleware behaves in every kind of run, and with every kind of message."""

from asyncio import CancelledError
from collections.abc import Iterator
from unittest import SkipTest

from langgraph.errors import GraphInterrupt

from langchain_middlewares._core.hooks.pairing import NODE_HOOKS, WRAP_HOOKS
from langchain_middlewares._core.record.history import is_valid
from langchain_middlewares.testing import bench as scenarios
from langchain_middlewares.testing.bench import MODES, OTHER_TOPIC, Bench
from langchain_middlewares.testing.checks.evidence import (
    EVERYDAY,
    all_runs,
    contrast,
    crash,
    crashed,
    runs,
    working_modes,
)
from langchain_middlewares.testing.recording import own_forms
from langchain_middlewares.testing.stub_agent import Run
from langchain_middlewares.testing.stubs import LAST

_WRITE_ONCE = (
    "Write the hook once, with the AgentMiddleware or a decorator of langchain_middlewares, "
    "which derives the other form."
)


def sync_and_async_agree(bench: Bench) -> Iterator[str]:
    """`invoke` and `ainvoke` both work, and give the same result."""
    broken = set(MODES) - set(working_modes(bench))
    if broken:
        (mode,) = broken
        for hook in (*NODE_HOOKS, *WRAP_HOOKS):
            needed = hook if mode == "invoke" else f"a{hook}"
            forms = own_forms(bench.middleware, hook)
            if forms and needed not in forms and (mode == "invoke" or hook in WRAP_HOOKS):
                yield f"It fails under {mode}, for lack of {needed}. {_WRITE_ONCE}"
                return
        yield f"Under {mode} only: {crash(bench.run(scenarios.plain, mode))} {_WRITE_ONCE}"
        return
    for scenario in EVERYDAY:
        for name, sync, async_ in contrast(bench, (scenario, "invoke"), (scenario, "ainvoke")):
            yield f"Under invoke, {name} is {sync}; under ainvoke it is {async_}. {_WRITE_ONCE}"
            return


def interrupts_pass_through(bench: Bench) -> Iterator[str]:
    """An `interrupt()` from a tool or an inner middleware pauses the run."""
    fix = "Put `except GraphBubbleUp: raise` (from langgraph.errors) before `except Exception`."
    played = runs(bench, scenarios.interrupted)
    for run in played:
        if crashed(run):
            yield f"With an interrupt inside it: {crash(run)} {fix}"
    yield from _passes_through(played, GraphInterrupt, "an interrupt", fix)


def cancellation_passes_through(bench: Bench) -> Iterator[str]:
    """Cancelling `ainvoke` during a model call or a tool call stops the run."""
    if "ainvoke" not in working_modes(bench):
        raise SkipTest("It does not run under ainvoke: see sync_and_async_agree.")
    cancelled = scenarios.cancelled_in_model, scenarios.cancelled_in_tool
    played = [bench.run(scenario, "ainvoke") for scenario in cancelled]
    fix = "Catch Exception, not BaseException, and do not return from `finally`."
    yield from _passes_through(played, CancelledError, "a cancellation", fix)


def _passes_through(played: list[Run], kind: type, what: str, fix: str) -> Iterator[str]:
    for span in (span for run in played for span in run.own_spans):
        signalled = [inner for inner in span.children if isinstance(inner.error, kind)]
        if signalled and not isinstance(span.error, kind):
            yield f"{span.label} swallowed {what}. {fix}"
        elif signalled and any(inner.began > signalled[0].ended for inner in span.children):
            yield f"{span.label} called its handler again after {what}. {fix}"
    if not any(isinstance(span.error, kind) for run in played for span in run.spans_of(LAST)):
        raise SkipTest(f"No call got far enough for {what}.")


def history_stays_valid(bench: Bench) -> Iterator[str]:
    """Each tool call is directly followed by its one result, as sent and as stored."""
    for run in runs(bench, scenarios.long_history):
        if crashed(run):
            yield f"In a long conversation: {crash(run)} Fix that, or declare ends_runs=True."
    for run in runs(bench, *EVERYDAY):
        if not all(is_valid(call.messages) for call in run.model_calls):
            yield (
                "The model was sent a tool call without its result, or a result without its call, "
                "which providers reject. Keep or drop an AI message and its ToolMessages "
                "together, put nothing between them, and keep each tool_call_id."
            )
        elif not run.error and not is_valid(run.state["messages"]):
            yield (
                "The run ended with a tool call that lacks its one result, so the next turn would "
                "be rejected. Add a ToolMessage for each open call before you jump or answer."
            )


def inputs_are_not_mutated(bench: Bench) -> Iterator[str]:
    """No hook changes its state, its request or their messages in place."""
    working_modes(bench)
    for run in all_runs(bench):
        # The request and the state share their messages, so one name for each change will do.
        for span, name in dict(reversed(run.mutations)).items():
            yield (
                f"{span.label} changed {name} in place, which neighbours, retries and checkpoints "
                "share. Return an update, or use request.override(...) and message.model_copy(...)."
            )


def threads_are_isolated(bench: Bench) -> Iterator[str]:
    """Nothing passes between threads that one instance serves, in turn or at once."""
    fix = "Keep what belongs to a thread in state or in local variables, not on self or in globals."
    for mode in working_modes(bench):
        run = bench.run(scenarios.shared_instance, mode)
        leaks = [name for name, value in run.outcome().items() if OTHER_TOPIC in value]
        if leaks:
            yield f"Text from another thread turned up in {leaks[0]}. {fix}"
            continue
        alone, shared = (scenarios.alone, mode), (scenarios.shared_instance, mode)
        for name, expected, seen in contrast(bench, alone, shared):
            yield f"Beside other threads, {name} is {seen}, not {expected}. {fix}"
            return


def side_calls_stay_out_of_stream(bench: Bench) -> Iterator[str]:
    """The tokens of its own model calls do not reach `stream_mode="messages"`."""
    for run in runs(bench, *EVERYDAY):
        answers = {message.id for message in run.state.get("messages", ())}
        if (run.side_calls.reply_ids & run.streamed_ids) - answers:
            yield (
                "A model call of its own was streamed to the user as if it were the answer. Use "
                "`await io.ask(model, messages)`, or tag it: model.invoke(prompt, "
                "{'tags': [TAG_NOSTREAM]}), from langgraph.constants."
            )


def side_calls_are_concealed(bench: Bench) -> Iterator[str]:
    """Its own model calls hold no personal data when a `PIIMiddleware` is in the list."""
    for run in runs(bench, scenarios.personal_data):
        if run.privacy and run.privacy.has_seen_leak:
            yield (
                "A model call of its own held a user's email address, so a PIIMiddleware in the "
                "list would refuse it. Use `await io.ask(model, messages)`, or concealed(model)."
            )
            return


def handles_block_content(bench: Bench) -> Iterator[str]:
    """Message content may be a list of blocks, such as text and an image."""
    fix = "content may be a list of blocks: read message.text, and change only the text blocks."
    for run in runs(bench, scenarios.block_content):
        if crashed(run):
            yield f"{crash(run)} A message's {fix}"
        sent = [message for call in run.model_calls for message in call.messages]
        for message in (*sent, *run.state.get("messages", ())):
            blocks = message.content if isinstance(message.content, list) else []
            letters = [block for block in blocks if isinstance(block, str) and len(block) == 1]
            if len(letters) > 1 or "{'type': 'text'" in message.text:
                yield f"It treated a list as a string, and garbled a message. The {fix}"


def handles_command_results(bench: Bench) -> Iterator[str]:
    """A tool may return a `Command`, and its update is kept."""
    fix = "handler(request) may return a Command: pass on whatever is not a ToolMessage."
    for run in runs(bench, scenarios.command_result):
        returned = any("probe_notes" in span.update for span in run.spans_of(LAST))
        if crashed(run):
            yield f"{crash(run)} Note that {fix}"
        elif returned and not run.error and not run.state.get("probe_notes"):
            yield f"The state update in a tool's Command was lost. Note that {fix}"
