"""Each check fails a middleware that makes its mistake, and says how to fix it."""

import asyncio
import operator
import re
import sys
import threading
from contextlib import suppress
from typing import Annotated, NotRequired

import pytest
from langchain.agents import middleware as langchain
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.types import Command

from langchain_middlewares import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    after_model,
    before_model,
    dynamic_prompt,
    hook_config,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_middlewares.testing import ScriptedModel, bench, check_middleware, tool_call
from langchain_middlewares.testing.checks import CHECKS

BROKEN = []


def fails(check, says, also=(), **declarations):
    """Register a middleware that fails `check`, and otherwise only the checks in `also`."""

    def register(factory):
        name = getattr(factory, "__name__", None) or factory.name
        BROKEN.append(pytest.param(factory, declarations, check, says, also, id=name))
        return factory

    return register


def schema(**keys):
    return type(AgentState)("State", (AgentState,), {"__annotations__": keys})


@fails("completes_a_run", "before_model raised KeyError: 'user'.*state=")
@before_model
def reads_a_missing_key(state, runtime):
    state["user"]


@fails("completes_a_run", "returned None. Return what handler")
@wrap_model_call
def forgets_to_return(request, handler):
    handler(request)


@fails("completes_a_run", "never ends")
@after_model(can_jump_to=["model"])
def always_asks_again(state, runtime):
    return {"messages": [AIMessage("", id=state["messages"][-1].id)], "jump_to": "model"}


@fails("completes_a_run", "AttributeError", ends_runs=True)
@before_model
def slips_though_it_may_refuse(state, runtime):
    runtime.context.user  # noqa: B018


@fails("hook_order", "skips its neighbours' hooks.*ends_runs=True")
@after_model
def skips_the_guards(state, runtime):
    return None if state["messages"][-1].tool_calls else {"jump_to": "end"}


@fails("hook_order", "did not call its handler.*gates_tools=True")
@wrap_tool_call
def runs_no_inner_layer(request, handler):
    return ToolMessage("ok", tool_call_id=request.tool_call["id"])


@fails("hook_counts", "called its handler 2 times.*calls_model=True")
@wrap_model_call
def pays_twice(request, handler):
    return handler(request) if handler(request).result else None


@fails("hook_counts", "called its handler 2 times.*gates_tools=True")
@wrap_tool_call
def runs_each_tool_twice(request, handler):
    handler(request)
    return handler(request)


@fails("schemas_merge", "reducer of 'seen' is ignored")
class ReducerNotLast(AgentMiddleware):
    state_schema = schema(seen=NotRequired[Annotated[int, operator.add, PrivateStateAttr]])


@fails("tools_merge", "no longer offered.*Add to request.tools")
@wrap_model_call
def replaces_the_tools(request, handler):
    return handler(request.override(tools=request.tools[:1]))


@fails("tools_merge", "Two of its tools are named 'search'")
class TwinTools(AgentMiddleware):
    tools = tuple(tool("search", description=text)(lambda: "") for text in ("Web.", "Files."))


@fails("neighbour_keys_survive", "'probe_log' changed.*never the whole state")
@before_model
def returns_the_whole_state(state, runtime):
    return {**state}


@fails("neighbour_keys_survive", "lost its own keys")
@wrap_tool_call
def passes_on_only_messages(request, handler):
    return handler(request.override(state={"messages": request.state["messages"]}))


@fails("returned_keys_are_declared", "'user_id'.*state_schema")
@before_model
def returns_an_unknown_key(state, runtime):
    return dict.fromkeys(["user_id"], "u1")


@fails("returned_keys_are_declared", "'flagged'.*state_schema")
@langchain.after_model
def returns_one_on_a_rare_branch(state, runtime):
    return {"flagged": True} if "refund" in state["messages"][-1].text else None


@fails("returned_keys_are_declared", "wrap_model_call returned 'cost'")
@wrap_model_call
def sends_one_from_a_wrapper(request, handler):
    return ExtendedModelResponse(handler(request), Command(update={"cost": 1}))


@tool
def remember(runtime: ToolRuntime) -> Command:
    """Remember."""
    result = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
    return Command(update={"messages": [result], "memory": "x"})


@fails(
    "returned_keys_are_declared", "'remember' returned 'memory'", tool_calls=[tool_call("remember")]
)
class ToolWritesOne(AgentMiddleware):
    tools = (remember,)


@fails("private_keys_stay_private", "'token' is part of the agent's output")
class MarksTheItems(AgentMiddleware):
    state_schema = schema(token=NotRequired[list[Annotated[str, PrivateStateAttr]]])


@fails("private_keys_stay_private", "'_token'.*PrivateStateAttr")
class TrustsAnUnderscore(AgentMiddleware):
    state_schema = schema(_token=NotRequired[str])


@fails("parallel_calls_do_not_collide", "InvalidUpdateError.*needs a reducer")
@wrap_tool_call(state_schema=schema(last_tool=NotRequired[str]))
def writes_a_plain_key(request, handler):
    result = handler(request)
    if not isinstance(result, ToolMessage):
        return result
    return Command(update={"messages": [result], "last_tool": result.name})


@fails(
    "parallel_calls_do_not_collide",
    "the id or the data of another",
    also=["sync_and_async_agree"],
)
class KeepsTheCallOnSelf(AgentMiddleware):
    async def around_tool(self, request, handler, io):
        self.query = request.tool_call["args"]["query"]
        result = await handler(request)
        if not isinstance(result, ToolMessage):
            return result
        return result.model_copy(update={"content": f"{self.query}: {result.text}"})


@fails("state_survives_resume", "fresh instance.*not on self")
class StartsOnSelf(AgentMiddleware):
    def before_agent(self, state, runtime):
        self.language = "Korean"

    def wrap_model_call(self, request, handler):
        return handler(request.override(system_message=SystemMessage(self.language)))


@fails("state_survives_resume", "Store plain data", also=["completes_a_run"])
@before_model(state_schema=schema(lock=NotRequired[object]))
def stores_a_live_object(state, runtime):
    return {"lock": threading.Lock()}


@fails("sync_and_async_agree", "under ainvoke, for lack of awrap_tool_call")
@langchain.wrap_tool_call
def has_no_async_form(request, handler):
    return handler(request)


@fails("sync_and_async_agree", "under invoke, for lack of before_model")
@langchain.before_model
async def has_no_sync_form(state, runtime):
    return None


@fails("sync_and_async_agree", "Under invoke.*Be brief.*under ainvoke.*Be thorough")
class TwinsDrifted(langchain.AgentMiddleware):
    def wrap_model_call(self, request, handler):
        return handler(request.override(system_message=SystemMessage("Be brief.")))

    async def awrap_model_call(self, request, handler):
        return await handler(request.override(system_message=SystemMessage("Be thorough.")))


@fails("jumps_are_declared", r"undeclared jump to 'end'.*can_jump_to=\['end'\]")
class LimitThatNeverStops(langchain.AgentMiddleware):
    def before_model(self, state, runtime):
        if len(state["messages"]) >= 500:
            return {"messages": [AIMessage("Too long.")], "jump_to": "end"}
        return None


@fails("jumps_are_declared", r"can_jump_to=\['model'\]", also=["completes_a_run"])
@after_model
def computes_an_undeclared_jump(state, runtime):
    return dict.fromkeys(["jump_to"], "model")


@fails("jumps_are_declared", "restarts the before_model hooks")
class JumpsToItself(AgentMiddleware):
    @hook_config(can_jump_to=["model"])
    def before_model(self, state, runtime):
        return None if state["messages"] else {"jump_to": "model"}


@fails("jumps_are_declared", r"Command\(goto=...\)")
@before_model
def uses_goto(state, runtime):
    return Command(goto="__end__")


@fails("jumps_are_declared", "sent jump_to, which is lost", also=["history_stays_valid"])
@wrap_model_call
def jumps_from_a_wrapper(request, handler):
    return ExtendedModelResponse(handler(request), Command(update={"jump_to": "end"}))


@fails("interrupts_pass_through", "swallowed an interrupt.*GraphBubbleUp")
@wrap_tool_call
def catches_exception(request, handler):
    try:
        return handler(request)
    except Exception as error:
        return ToolMessage(type(error).__name__, tool_call_id=request.tool_call["id"])


@fails("interrupts_pass_through", "called its handler again after an interrupt")
@wrap_model_call
def retries_an_interrupt(request, handler):
    try:
        return handler(request)
    except Exception:
        return handler(request)


@fails("cancellation_passes_through", "swallowed a cancellation")
@wrap_model_call
async def catches_cancellation(request, handler):
    try:
        return await handler(request)
    except asyncio.CancelledError:
        return AIMessage("Cancelled.")


@fails("history_stays_valid", "a result without its call")
@wrap_model_call
def keeps_the_last_ten(request, handler):
    return handler(request.override(messages=request.messages[-10:]))


@fails("history_stays_valid", "put nothing between them")
@after_model
def comments_before_the_results(state, runtime):
    return {"messages": [HumanMessage("Careful.")]} if state["messages"][-1].tool_calls else None


@fails("history_stays_valid", "Add a ToolMessage for each open call", ends_runs=True)
@after_model
def stops_with_calls_open(state, runtime):
    return {"jump_to": "end"}


@fails("inputs_are_not_mutated", r"changed state\['messages'\] in place")
@before_model
def edits_a_message(state, runtime):
    state["messages"][-1].additional_kwargs["checked"] = True


@fails("inputs_are_not_mutated", "changed request.tool_call in place")
@wrap_tool_call
def edits_the_arguments(request, handler):
    request.tool_call["args"]["query"] = request.tool_call["args"]["query"].upper()
    return handler(request)


@fails("threads_are_isolated", "Text from another thread")
class RemembersTheFirstQuestion(AgentMiddleware):
    question = None

    def wrap_model_call(self, request, handler):
        self.question = self.question or request.messages[0].text
        return handler(request.override(system_message=SystemMessage(self.question)))


@fails("threads_are_isolated", "Beside other threads.*not on self", ends_runs=True)
class CountsCallsOnSelf(AgentMiddleware):
    calls = 0

    def before_model(self, state, runtime):
        self.calls += 1
        return {"jump_to": "end"} if self.calls > 5 else None


@fails("side_calls_stay_out_of_stream", "TAG_NOSTREAM")
@wrap_model_call
def streams_its_own_question(request, handler):
    request.model.invoke("Is this safe?")
    return handler(request)


@fails("side_calls_are_concealed", "io.ask")
@before_model
def shows_its_judge_the_message(state, runtime):
    with suppress(Exception):
        ScriptedModel(["safe"]).invoke(state["messages"][-1].text, {"tags": ["nostream"]})


@fails("handles_block_content", "AttributeError.*read message.text")
@before_model
def lowers_the_content(state, runtime):
    state["messages"][-1].content.lower()


@fails("handles_block_content", "treated a list as a string")
@dynamic_prompt
def formats_the_content(request):
    return f"Answer this: {request.messages[0].content}"


@fails("handles_command_results", "AttributeError.*may return a Command")
@wrap_tool_call
def assumes_a_message(request, handler):
    result = handler(request)
    return result.model_copy(update={"content": result.content[:1000]})


@fails("handles_command_results", "Command was lost")
@wrap_tool_call
def keeps_only_the_message(request, handler):
    result = handler(request)
    return result.update["messages"][0] if isinstance(result, Command) else result


@pytest.mark.parametrize(("factory", "declarations", "check", "says", "also"), BROKEN)
def test_a_mistake_fails_its_own_check_with_the_fix(factory, declarations, check, says, also):
    report = check_middleware(factory, **declarations)
    assert {check} <= set(report.failures) <= {check, *also}, report
    assert re.search(says, report.failures[check]), report


def test_every_check_has_a_broken_middleware():
    assert {case.values[2] for case in BROKEN} == {check.__name__ for check in CHECKS}


def test_a_deadlock_fails_a_check_and_spares_the_next_middleware(monkeypatch):
    release = threading.Event()

    @before_model
    def blocks_the_loop(state, runtime):
        with suppress(RuntimeError):
            asyncio.get_running_loop()
            release.wait()

    try:
        with monkeypatch.context() as patch:
            patch.setattr(bench, "_DEADLINE_SECONDS", 0.5)
            failures = check_middleware(blocks_the_loop).failures
        assert list(failures) == ["completes_a_run"]
        assert "did not finish" in failures["completes_a_run"]
        assert check_middleware(AgentMiddleware).ok
    finally:
        release.set()


def test_an_exit_in_a_hook_reaches_the_caller_and_spares_the_next_middleware():
    @wrap_model_call
    async def exits(request, handler):
        await asyncio.create_task(leave())

    async def leave():
        sys.exit(3)

    with pytest.raises(SystemExit):
        check_middleware(exits)
    assert check_middleware(AgentMiddleware).ok
