import asyncio
import operator
import sys
import threading
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain.agents.middleware import AgentState, ExtendedModelResponse, hook_config
from langchain.tools import tool
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.types import Command, interrupt

from langchain_middlewares import AgentMiddleware
from langchain_middlewares._core.hooks.bridge import in_thread
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import tool_results

HI = {"messages": [("user", "hi")]}
NODE_HOOKS = ["before_agent", "before_model", "after_model", "after_agent"]
STYLES = ["sync", "async", "around"]


@tool
def echo(text: str) -> str:
    """Echo."""
    return text


def one_round(call):
    return "all done now" if call.messages[-1].type == "tool" else tool_call("echo", text="x")


def agent_with(*middleware, tools=(echo,), **options):
    return create_agent(ScriptedModel(one_round), tools, middleware=middleware, **options)


def finishes(work):
    """A deadlock fails the test instead of hanging it."""
    return in_thread(work).result(60)


def wrapper(style, before=lambda request: None, name="Wrapper", parent=AgentMiddleware):
    """A class that wraps both calls in one style, and defers to its parent if it has one."""
    inherits = parent is not AgentMiddleware

    def form(key):
        def sync(self, request, handler):
            before(request)
            return (
                getattr(super(cls, self), key)(request, handler) if inherits else handler(request)
            )

        async def async_(self, request, handler, *io):
            before(request)
            inner = getattr(super(cls, self), key)
            return await (inner(request, handler, *io) if inherits else handler(request))

        return sync if style == "sync" else async_

    key = {"sync": "wrap_{}_call", "async": "awrap_{}_call", "around": "around_{}"}[style].format
    cls = type(name, (parent,), {key(kind): form(key(kind)) for kind in ("model", "tool")})
    return cls


def test_only_the_hooks_that_a_class_defines_join_the_graph():
    class OneNode(AgentMiddleware):
        async def aafter_model(self, state, runtime):
            return None

    agent = agent_with(AgentMiddleware(), OneNode(), wrapper("around")())
    assert set(agent.nodes) == {"__start__", "model", "tools", "OneNode.after_model"}


@pytest.mark.parametrize("hook", NODE_HOOKS)
@pytest.mark.parametrize("form", ["sync", "async", "async under the sync name", "static", "class"])
def test_any_form_of_a_node_hook_serves_both_kinds_of_run(run, hook, form):
    seen = []

    def sync(self, state, runtime):
        seen.append(runtime.context)

    async def async_(self, state, runtime):
        await asyncio.sleep(0.001)
        seen.append(runtime.context)

    members = {
        "sync": {hook: sync},
        "async": {f"a{hook}": async_},
        "async under the sync name": {hook: async_},
        "static": {hook: staticmethod(lambda state, runtime: seen.append(runtime.context))},
        "class": {f"a{hook}": classmethod(async_)},
    }[form]
    run(agent_with(type("Mine", (AgentMiddleware,), members)()), "hi", context="given")
    assert seen == ["given"] * (2 if hook.endswith("model") else 1)


def test_a_class_with_both_forms_keeps_both(run):
    seen = set()

    class Both(AgentMiddleware):
        def before_model(self, state, runtime):
            seen.add(False)

        async def abefore_model(self, state, runtime):
            seen.add(True)

        def wrap_tool_call(self, request, handler):
            seen.add(False)
            return handler(request)

        async def awrap_tool_call(self, request, handler):
            seen.add(True)
            return await handler(request)

    run(agent_with(Both()), "hi")
    assert seen == {run.is_async}


@pytest.mark.parametrize("oldest", STYLES)
@pytest.mark.parametrize("middle", STYLES)
@pytest.mark.parametrize("newest", STYLES)
def test_each_generation_runs_once_through_super(run, oldest, middle, newest):
    seen, cls = [], AgentMiddleware
    for generation, style in enumerate([oldest, middle, newest]):
        cls = wrapper(style, lambda request, n=generation: seen.append(n), parent=cls)
    result = finishes(lambda: run(agent_with(cls()), "hi"))
    assert seen == [2, 1, 0] * 3
    assert result["messages"][-1].text == "all done now"


def test_overriding_one_form_replaces_both_of_the_parents(run):
    class Child(wrapper("around", lambda request: pytest.fail("The parent ran."))):
        def wrap_model_call(self, request, handler):
            return AIMessage("from the child")

    assert run(agent_with(Child()), "hi")["messages"][-1].text == "from the child"


def test_a_sync_node_override_reaches_an_async_parent(run):
    class Parent(AgentMiddleware):
        async def aafter_agent(self, state, runtime):
            await asyncio.sleep(0)
            return {"messages": [AIMessage("parent")]}

    class Child(Parent):
        def after_agent(self, state, runtime):
            return {"messages": [*super().after_agent(state, runtime)["messages"], AIMessage("me")]}

    class Grandchild(Child):
        async def aafter_agent(self, state, runtime):
            return await super().aafter_agent(state, runtime)

    result = finishes(lambda: run(agent_with(Grandchild()), "hi"))
    assert [message.text for message in result["messages"][-2:]] == ["parent", "me"]


def test_mixins_work_on_either_side_of_the_base(run):
    seen = []

    class Logs:
        def wrap_tool_call(self, request, handler):
            seen.append("mixin")
            return super().wrap_tool_call(request, handler)

    class Greets:
        async def abefore_agent(self, state, runtime):
            seen.append("greeting")

    class Mine(Logs, wrapper("around", lambda request: seen.append("parent")), Greets):
        pass

    run(agent_with(Mine()), "hi")
    assert seen == ["greeting", "parent", "mixin", "parent", "parent"]


def test_the_base_completes_a_subclass_of_a_plain_langchain_middleware(run):
    class Theirs(langchain.AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return AIMessage("theirs")

    @dataclass(slots=True)
    class Mine(Theirs, AgentMiddleware):
        option: int = 0

    assert run(agent_with(Mine()), "hi")["messages"][-1].text == "theirs"


def test_an_around_hook_stays_on_the_callers_thread(run):
    threads = []
    middleware = wrapper("around", lambda request: threads.append(threading.current_thread()))
    run(create_agent(ScriptedModel(["done"]), middleware=[middleware()]), "hi")
    assert threads == [threading.current_thread()]


def test_an_around_hook_that_awaits_something_else_is_told_what_to_write():
    class Sleeps(AgentMiddleware):
        async def around_model(self, request, handler, io):
            await asyncio.sleep(0)

    with pytest.raises(RuntimeError, match="write awrap_model_call"):
        agent_with(Sleeps()).invoke(HI)


def test_200_runs_are_inside_three_sync_hooks_at_once():
    async def main():
        everyone = asyncio.Barrier(200)

        class Waits(AgentMiddleware):
            async def awrap_model_call(self, request, handler):
                await everyone.wait()
                return await handler(request)

        stack = [wrapper("sync", name=name)() for name in "ABC"]
        agent = create_agent(ScriptedModel(lambda call: call.text), middleware=[*stack, Waits()])
        return await agent.abatch([{"messages": [("user", str(n))]} for n in range(200)])

    results = finishes(lambda: asyncio.run(main()))
    assert [r["messages"][-1].text for r in results] == [str(n) for n in range(200)]


def test_many_threads_are_inside_three_async_hooks_at_once_and_share_one_loop():
    everyone, loops = threading.Barrier(40, timeout=30), set()

    def reply(call):
        everyone.wait()
        return call.text

    def note_loop(request):
        loops.add(asyncio.get_running_loop())

    stack = [wrapper("async", note_loop, name)() for name in "ABC"]
    agent = create_agent(ScriptedModel(reply), middleware=stack)
    inputs = [{"messages": [("user", str(n))]} for n in range(40)]
    results = agent.batch(inputs, {"max_concurrency": 40})
    assert [r["messages"][-1].text for r in results] == [str(n) for n in range(40)]
    assert len(loops) == 1


def test_cancelling_stops_the_tool_and_a_sync_retry_loop():
    events, hook_left = [], threading.Event()

    class Retries(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            try:
                for _ in range(3):
                    try:
                        return handler(request)
                    except Exception:
                        events.append("retry")
            finally:
                hook_left.set()

    async def main():
        started = asyncio.Event()

        @tool("echo")
        async def slow(text: str) -> str:
            """Wait."""
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                await asyncio.sleep(0.01)
                events.append("cleaned up")

        task = asyncio.create_task(
            agent_with(Retries(), wrapper("sync")(), tools=[slow]).ainvoke(HI)
        )
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert events == ["cleaned up"]

    finishes(lambda: asyncio.run(main()))
    assert hook_left.wait(10)
    assert events == ["cleaned up"]


def test_a_sync_hook_cannot_call_the_model_after_its_run_was_cancelled():
    entered, proceed, left = (threading.Event() for _ in range(3))

    class Slow(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            entered.set()
            proceed.wait(10)
            try:
                return handler(request)
            finally:
                left.set()

    async def main():
        task = asyncio.create_task(create_agent(model, middleware=[Slow()]).ainvoke(HI))
        await asyncio.to_thread(entered.wait)
        task.cancel()
        await asyncio.wait([task])
        proceed.set()
        assert await asyncio.to_thread(left.wait, 10)

    model = ScriptedModel(["paid for"])
    asyncio.run(main())
    assert not model.calls


def test_an_async_hook_can_time_out_its_handler(run):
    release = threading.Event()

    class Impatient(AgentMiddleware):
        async def awrap_tool_call(self, request, handler):
            try:
                return await asyncio.wait_for(handler(request), 0.05)
            except TimeoutError:
                return ToolMessage("too slow", tool_call_id=request.tool_call["id"])

    @tool("echo")
    def slow(text: str) -> str:
        """Wait."""
        return str(release.wait(120))

    class Releases(AgentMiddleware):
        def after_agent(self, state, runtime):
            release.set()

    result = finishes(lambda: run(agent_with(Impatient(), Releases(), tools=[slow]), "hi"))
    assert tool_results(result)[0].text == "too slow"


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("error", [ValueError("mine"), TimeoutError("mine"), BaseException("mine")])
def test_an_exception_crosses_unchanged(run, style, error):
    class Catches(AgentMiddleware):
        async def around_model(self, request, handler, io):
            try:
                return await handler(request)
            except BaseException as caught:
                return AIMessage(str(caught is error))

    def fail(request):
        raise error

    agent = agent_with(Catches(), wrapper(style)(), wrapper("around", fail, "Fails")())
    assert finishes(lambda: run(agent, "hi"))["messages"][-1].text == "True"


@pytest.mark.parametrize("style", STYLES)
def test_an_exit_in_a_hook_reaches_the_caller_and_the_next_run_works(run, style):
    with pytest.raises(SystemExit):
        finishes(lambda: run(agent_with(wrapper(style, lambda request: sys.exit(3))()), "hi"))
    assert tool_results(finishes(lambda: run(agent_with(wrapper(style)()), "hi")))


@pytest.mark.parametrize("style", STYLES)
def test_stop_iteration_in_a_hook_fails_the_run_instead_of_hanging_it(run, style):
    agent = agent_with(wrapper(style, lambda request: next(iter(())))())
    with pytest.raises(RuntimeError, match="StopIteration"):
        finishes(lambda: run(agent, "hi"))


@pytest.mark.parametrize("style", STYLES)
def test_interrupts_in_a_hook_and_in_a_tool_resume(run, style):
    answers = []

    def ask(request):
        if hasattr(request, "tool_call"):
            answers.append(interrupt("hook"))

    @tool("echo")
    def asks(text: str) -> str:
        """Ask."""
        return interrupt("tool")

    agent = agent_with(wrapper(style, ask)(), tools=[asks], checkpointer=InMemorySaver())
    assert run(agent, "hi")["__interrupt__"][0].value == "hook"
    assert run(agent, Command(resume="first"))["__interrupt__"][0].value == "tool"
    assert tool_results(run(agent, Command(resume="second")))[0].text == "second"
    assert set(answers) == {"first"}


@pytest.mark.parametrize("style", STYLES)
def test_context_variables_flow_inwards(run, style):
    user, seen = ContextVar("user"), []

    def enter(request):
        seen.append(user.get())
        user.set("from the hook")

    @tool("echo")
    def reads(text: str) -> str:
        """Read."""
        return user.get()

    user.set("from the caller")
    result = run(agent_with(wrapper(style, enter)(), tools=[reads]), "hi")
    assert seen == ["from the caller"] * 3
    assert tool_results(result)[0].text == "from the hook"


@pytest.mark.parametrize("style", STYLES)
def test_tokens_and_custom_events_stream(run, style):
    agent = agent_with(wrapper(style, lambda request: get_stream_writer()("note"))())
    events = run.stream(agent, "hi", stream_mode=["messages", "custom"])
    seen = [data if kind == "custom" else data[0].text for kind, data in events]
    assert [text for text in seen if text] == ["note", "note", "x", "note", "all", " done", " now"]


@pytest.mark.parametrize("style", STYLES)
def test_commands_cross(run, style):
    class State(AgentState):
        log: Annotated[list, operator.add]

    class Writes(AgentMiddleware):
        state_schema = State

        async def around_model(self, request, handler, io):
            return ExtendedModelResponse(await handler(request), Command(update={"log": ["model"]}))

        async def around_tool(self, request, handler, io):
            return Command(update={"messages": [await handler(request)], "log": ["tool"]})

    assert run(agent_with(wrapper(style)(), Writes()), "hi")["log"] == ["model", "tool", "model"]


@pytest.mark.parametrize("outer", STYLES)
@pytest.mark.parametrize("inner", STYLES)
def test_a_hook_and_a_tool_can_invoke_another_agent(run, outer, inner):
    answers = []

    def consult(agent):
        return lambda request: answers.append(agent.invoke(HI)["messages"][-1].text)

    innermost = create_agent(ScriptedModel(lambda call: "deep"), middleware=[wrapper(inner)()])
    helper = agent_with(wrapper(inner, consult(innermost))())

    @tool("echo")
    def delegates(text: str) -> str:
        """Delegate."""
        return innermost.invoke(HI)["messages"][-1].text

    agent = agent_with(wrapper(outer, consult(helper))(), tools=[delegates])
    assert tool_results(finishes(lambda: run(agent, "hi")))[0].text == "deep"
    assert answers == ["deep", "deep", "deep", "all done now"] * 3


@pytest.mark.parametrize("style", STYLES)
def test_invoke_works_inside_a_running_loop(style):
    async def notebook_cell():
        return agent_with(wrapper(style)()).invoke(HI)

    assert finishes(lambda: asyncio.run(notebook_cell()))["messages"][-1].text == "all done now"


def jumper(hook, result):
    return type("Jumper", (AgentMiddleware,), {hook: lambda self, state, runtime: result})()


@pytest.mark.parametrize("as_command", [False, True])
@pytest.mark.parametrize(("hook", "model_calls"), list(zip(NODE_HOOKS, [0, 0, 1, 2], strict=True)))
def test_any_node_hook_may_end_the_run(run, hook, model_calls, as_command):
    update = {"jump_to": "end", "messages": [SystemMessage("stopped", id="stop")]}
    model = ScriptedModel(one_round)
    stack = [wrapper("around")(), jumper(hook, Command(update=update) if as_command else update)]
    result = run(create_agent(model, [echo], middleware=stack), "hi")
    assert (len(model.calls), result["messages"][-1].text) == (model_calls, "stopped")


@pytest.mark.parametrize("hook", NODE_HOOKS)
@pytest.mark.parametrize(
    ("target", "fix"),
    [
        ("tools", r"can_jump_to=\['tools'\]"),
        ("model", r"can_jump_to=\['model'\]"),
        ("END", "'end'"),
    ],
)
def test_any_other_undeclared_jump_names_the_fix(run, hook, target, fix):
    with pytest.raises(ValueError, match=rf"Jumper\.{hook} returned an undeclared jump.*{fix}"):
        run(agent_with(jumper(hook, {"jump_to": target})), "hi")


def test_an_override_keeps_its_parents_jumps_and_a_jump_is_taken_once(run):
    class Parent(AgentMiddleware):
        @hook_config(can_jump_to=["model"])
        async def aafter_model(self, state, runtime):
            return None

    class Child(Parent):
        def after_model(self, state, runtime):
            if state["messages"][-1].text == "draft":
                return {"messages": [HumanMessage("again")], "jump_to": "model"}
            return None

    model = ScriptedModel(["draft", "final"])
    result = run(create_agent(model, middleware=[jumper("before_model", None), Child()]), "hi")
    assert [message.text for message in result["messages"]] == ["hi", "draft", "again", "final"]


def test_ending_a_run_still_runs_each_after_agent_hook_once(run):
    seen = []

    class Closes(AgentMiddleware):
        def after_agent(self, state, runtime):
            seen.append(self.name)

    stack = [Closes(), type("Too", (Closes,), {})(), jumper("before_model", {"jump_to": "end"})]
    run(agent_with(*stack), "hi")
    assert seen == ["Too", "Closes"]


@pytest.mark.parametrize("declared", ["end", ["END"]])
def test_a_wrong_declaration_fails_with_the_class(declared):
    with pytest.raises(ValueError, match=r"Mine\.before_model: can_jump_to takes a list"):

        class Mine(AgentMiddleware):
            @hook_config(can_jump_to=declared)
            def before_model(self, state, runtime):
                return None
