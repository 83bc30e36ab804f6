"""Each undocumented use of LangChain, LangGraph or LangSmith fails here by name if it changes."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import MagicMock, patch

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.types import Command
from langsmith import Client, get_current_run_tree, run_helpers, tracing_context
from pydantic import create_model

from langchain_middlewares import AgentMiddleware, ModelRetryMiddleware, TodoListMiddleware
from langchain_middlewares._core.framework.config import (
    current_config,
)
from langchain_middlewares._core.framework.frames import deepagents_defaults, spare_worker
from langchain_middlewares._core.framework.models import (
    InterceptedModel,
    description_of,
    is_model_call,
    model_call_behind,
    name_of_model,
    summary_model_of,
)
from langchain_middlewares._core.framework.pauses import Pauses, is_from_ask
from langchain_middlewares._core.framework.shared_notes import SharedNotes
from langchain_middlewares._core.framework.starting_tool import StartingTool
from langchain_middlewares._core.framework.streams import (
    is_streamed,
    rewrite_streams,
)
from langchain_middlewares._core.framework.task import Task
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.decisions import ScriptedDecisions
from tests.pii.samples import in_parent
from tests.support import decide, node_hook, on_thread


def tracing():
    return tracing_context(enabled=True, client=MagicMock(spec=Client))


def test_a_hook_runs_inside_its_span_while_tracing_is_on(run):
    spans = []

    class Spy(AgentMiddleware):
        async def around_model(self, request, handler, io):
            response = await handler(request)
            spans.append((get_current_run_tree().name, get_current_run_tree().end_time))
            return response

    with tracing():
        run(create_agent(ScriptedModel(["hi"]), middleware=[Spy()]), "go")
    assert spans == [("Spy.awrap_model_call" if run.is_async else "Spy.wrap_model_call", None)]


def test_tracing_can_be_turned_on_after_the_agent_is_made(run, waits):
    agent = create_agent(ScriptedModel([OSError(), "hi"]), middleware=[ModelRetryMiddleware()])
    with tracing():
        assert run(agent, "go")["messages"][-1].text == "hi"


def test_a_light_hook_spares_the_next_its_wrapper_until_tracing_is_on(run):
    class Last(AgentMiddleware):
        async def around_model(self, request, handler, io):
            return await handler(request)

    model = ScriptedModel(["hi"], repeat_last=True)
    agent = create_agent(model, middleware=[TodoListMiddleware(), ModelRetryMiddleware(), Last()])
    with patch("langsmith.run_helpers._setup_run", wraps=run_helpers._setup_run) as set_up:
        run(agent, "go")
        assert set_up.call_count == 1
        with tracing():
            run(agent, "go")
        assert set_up.call_count == 1 + 3


def test_a_light_async_hook_takes_no_trip_to_a_thread():
    agent = create_agent(ScriptedModel(["hi"]), middleware=[ModelRetryMiddleware()])
    with patch("langsmith.run_helpers._asetup_run", side_effect=AssertionError):
        assert asyncio.run(agent.ainvoke({"messages": "go"}))["messages"][-1].text == "hi"


@pytest.mark.parametrize("switch", ["LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"])
def test_the_environment_turns_tracing_on(monkeypatch, switch):
    middleware = ModelRetryMiddleware()
    assert not inspect.iscoroutinefunction(middleware.awrap_model_call)
    monkeypatch.setenv(switch, "true")
    assert inspect.iscoroutinefunction(middleware.awrap_model_call)


@pytest.mark.parametrize("reply", ["hi", KeyError("down")])
def test_a_task_hears_how_its_invocation_ends(run, reply):
    endings = []

    class Spy(AgentMiddleware):
        async def around_model(self, request, handler, io):
            Task(get_config()).at_end(endings.append)
            return await handler(request)

    with suppress(KeyError):
        run(create_agent(ScriptedModel([reply]), middleware=[Spy()]), "go")
    assert endings == [reply == "hi"]


def probed(run, shop, probe, *others, script=("done",), hook="wrap_model_call"):
    """Return what `probe(config, handler)` gives in each call of a hook that is not ours."""
    found = []

    def sync(self, request, handler):
        found.append(probe(current_config(), handler))
        return handler(request)

    async def async_(self, request, handler):
        found.append(probe(current_config(), handler))
        return await handler(request)

    spy = type("Spy", (builtin.AgentMiddleware,), {hook: sync, f"a{hook}": async_})()
    agent = shop.agent(ScriptedModel(script, repeat_last=True), spy, *others)
    run(agent, "go")
    return found, agent


def test_a_task_finds_the_middlewares_by_their_nameplates(run, shop):
    ours = [ModelRetryMiddleware(), TodoListMiddleware()]
    assert probed(run, shop, lambda config, _: Task.middlewares(config), *ours)[0] == [ours]


def test_a_task_finds_other_peoples_middlewares(run, shop):
    others = [node_hook("before_model", lambda _: None), builtin.ToolRetryMiddleware()]
    [found], _ = probed(run, shop, lambda config, _: Task(config).all_middlewares(), *others)
    assert {item.name for item in found} == {"Spy", *(other.name for other in others)}


def test_a_task_reads_its_state(run, shop):
    [state], _ = probed(run, shop, lambda config, _: Task(config).read_state())
    assert [message.text for message in state["messages"]] == ["go"]


def test_notes_last_for_a_task_or_for_an_invocation(run, shop):
    def probe(config, _):
        return Task.notes(config), Task(config).invocation_notes

    (first, second), _ = probed(run, shop, probe, script=[tool_call("lookup", order=1), "done"])
    assert first[0] is not second[0]
    assert first[1] is second[1]


def test_one_of_parallel_tool_calls_is_first(run, shop):
    script = [[tool_call("lookup", order=1)] * 3, "done"]
    found, _ = probed(
        run, shop, lambda c, _: Task(c).is_first, script=script, hook="wrap_tool_call"
    )
    assert sorted(found) == [False, False, True]


def test_a_turn_is_named_by_its_input_and_knows_of_a_resume(run, shop):
    gate = builtin.HumanInTheLoopMiddleware({"refund": True})
    script = [tool_call("refund", amount=1), "done"]
    turns, agent = probed(run, shop, lambda config, _: Task(config).turn(), gate, script=script)
    run(agent, decide("approve"))
    run(agent, "again")
    assert [was_resumed for _, was_resumed in turns] == [False, True, False]
    assert turns[0][0] == turns[1][0] != turns[2][0]


def test_a_task_writes_beside_what_its_node_returns(run, shop):
    update = {"todos": ["written"]}
    _, agent = probed(run, shop, lambda config, _: Task(config).write(update), TodoListMiddleware())
    assert agent.get_state(on_thread()).values["todos"] == ["written"]


def test_a_write_that_belongs_to_no_task_counts_only_if_the_step_is_abandoned(run, shop):
    def probe(config, _):
        Task(config).write_now("todos", ["saved"])

    _, agent = probed(run, shop, probe, builtin.TodoListMiddleware())
    assert "todos" not in agent.get_state(on_thread()).values

    gate = builtin.HumanInTheLoopMiddleware({"refund": True}, interrupt_mode="per_call")
    script, stack = [tool_call("refund", amount=1), "done"], [gate, builtin.TodoListMiddleware()]
    _, agent = probed(run, shop, probe, *stack, script=script, hook="wrap_tool_call")
    assert run(agent, "never mind")["todos"] == ["saved"]


def test_the_model_call_is_found_behind_any_handler(run, shop):
    assert probed(run, shop, lambda _, handler: is_model_call(handler))[0] == [True]

    def probe(_, handler):
        return is_model_call(model_call_behind(handler).cell_contents)

    inner = builtin.ModelRetryMiddleware(), builtin.TodoListMiddleware()
    assert probed(run, shop, probe, *inner)[0] == [True]


def test_an_intercepted_model_passes_for_the_real_one(run):
    model = ScriptedModel(['{"text": "raw"}'], profile={"structured_output": True})

    def bind(model, tools, **settings):
        return model.bind_tools(tools, **settings)

    def invoke(bound, messages):
        assert "response_format" in bound.kwargs
        reply = AIMessage('{"text": "changed"}')
        return asyncio.sleep(0, reply) if run.is_async else reply

    class Intercepts(AgentMiddleware):
        async def around_model(self, request, handler, io):
            intercepted = InterceptedModel(model, bind, invoke)
            return await handler(request.override(model=intercepted))

    schema = create_model("Answer", text=str)
    agent = create_agent(model, middleware=[Intercepts()], response_format=schema)
    assert run(agent, "go")["structured_response"].text == "changed"


def test_a_task_knows_its_agents_tools(run, shop):
    names = probed(run, shop, lambda config, _: Task(config).tool_names())
    assert names[0] == [["lookup", "refund", "delete_user"]]


def test_a_function_gives_each_run_its_handler(run, shop):
    def probe(config, _):
        return [type(handler).__name__ for handler in config["callbacks"].handlers]

    assert probed(run, shop, probe)[0] == [["_StepEnder"]]


def test_a_task_asks_under_an_id_of_its_own_and_knows_what_it_asked(run, shop):
    def probe(config, _):
        pauses = Pauses(Task(config))
        return [pause.value for pause in pauses.shown], pauses.ask("age", "How old?", int)

    found, agent = probed(run, shop, probe)
    [pause] = agent.get_state(on_thread()).interrupts
    assert is_from_ask(pause)
    run(agent, Command(resume={pause.id: "7"}))
    assert found == [(["How old?"], 7)]


def test_a_task_knows_whether_its_round_was_resumed(run, shop):
    def probe(config, _):
        return Pauses(Task(config)).is_round_resumed

    gate = builtin.HumanInTheLoopMiddleware({"refund": True})
    script = [tool_call("refund", amount=1), tool_call("lookup", order=1), "done"]
    found, agent = probed(run, shop, probe, gate, script=script, hook="wrap_tool_call")
    run(agent, decide("approve"))
    assert found == [True, False]


def test_a_task_knows_of_an_answer_whose_question_is_gone(run, shop):
    def probe(config, _):
        return Pauses(Task(config)).has_stray_answer

    gate = builtin.HumanInTheLoopMiddleware({"refund": True}, interrupt_mode="per_call")
    script = [tool_call("refund", amount=1), "done"]
    found, agent = probed(run, shop, probe, gate, script=script, hook="wrap_tool_call")
    agent.update_state(on_thread(), {"messages": []})
    run(agent, Command(resume={"type": "reject"}))
    assert found == [False, True]


def test_the_first_shared_note_is_final_and_stays_out_of_state(run, shop):
    read = []

    class Spy(AgentMiddleware):
        async def around_model(self, request, handler, io):
            notes = SharedNotes(Task(get_config()), io.is_async)
            read.append(await notes.read())
            await notes.add("key", "first")
            await notes.add("key", "second")
            read.append(await notes.read())
            return await handler(request)

    assert list(run(shop.agent(ScriptedModel(["hi"]), Spy()), "go")) == ["messages"]
    assert read == [{}, {"key": "first"}]


def test_a_starting_tool_is_replaced_from_its_callback(run, shop):
    class Replaces(BaseCallbackHandler):
        run_inline = raise_error = True

        def on_tool_start(self, serialized, input_str, **details):
            starting = StartingTool.find("refund")
            assert starting.input == {"amount": 1}
            starting.replace(lambda is_async: asyncio.sleep(0, "other") if is_async else "other")

    agent = shop.agent(ScriptedModel([tool_call("refund", amount=1), "done"]))
    result = run(agent, "go", config={"callbacks": [Replaces()]})
    assert (result["messages"][2].text, shop.ran) == ("other", [])


def test_a_name_that_deepagents_reads_shows_its_defaults():
    seen = []

    class Spy(builtin.AgentMiddleware):
        @property
        def name(self):
            seen.extend(default.name for default in deepagents_defaults())
            return "Spy"

    create_deep_agent(ScriptedModel([]), middleware=[Spy()], interrupt_on={"ls": True})
    assert "HumanInTheLoopMiddleware" in seen


def test_a_full_pool_gets_a_spare_worker():
    def wait_for_the_same_pool():
        with spare_worker():
            return pool.submit(str, 1).result(timeout=30)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(wait_for_the_same_pool).result() == "1"


@pytest.mark.parametrize(
    ("checkpointer", "is_nested", "expected"),
    [(None, False, False), ("saver", False, True), (None, True, False), (True, True, True)],
)
def test_a_task_knows_whether_its_state_is_kept(run, shop, checkpointer, is_nested, expected):
    found = []
    spy = node_hook("before_model", lambda _: found.append(Task(get_config()).keeps_state))
    saver = InMemorySaver() if checkpointer == "saver" else checkpointer
    agent = shop.agent(ScriptedModel(["hi"]), spy, checkpointer=saver)
    run(in_parent(agent) if is_nested else agent, "go")
    assert found == [expected]


def test_a_task_lists_the_hooks_before_the_agent(run, shop):
    others = node_hook("before_agent", lambda _: None), node_hook("before_model", lambda _: None)
    found, _ = probed(run, shop, lambda config, _: Task(config).nodes_before_agent(), *others)
    assert found == [["foreign_before_agent"]]


def test_callbacks_know_a_model_by_its_description_and_name(providers):
    heard = []

    class Spy(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, *, metadata, **details):
            heard.append((serialized, metadata["ls_provider"], metadata["ls_model_name"]))

    model = providers.model(["hi"], name="local")
    model.invoke("go", {"callbacks": [Spy()]})
    assert heard[0][0] is description_of(model)
    assert heard[0][1:] == name_of_model(model) == ("openai", "local")
    assert name_of_model(ScriptedDecisions(model="judge")) == ("scripted", "judge")


def test_langchains_summarizer_tells_its_model():
    model = ScriptedModel([])
    firing = builtin.SummarizationMiddleware(model, trigger=("messages", 5))
    assert summary_model_of(firing) is model
    assert summary_model_of(builtin.SummarizationMiddleware(model)) is None


def test_the_handlers_that_stream_can_be_given_another_outlet(run):
    def shout(run_id, part):
        return [part.model_copy(update={"content": part.text.upper()})]

    class Shouts(AgentMiddleware):
        async def around_model(self, request, handler, io):
            manager = get_config()["callbacks"]
            streamed.append(is_streamed(manager))
            rewrite_streams(manager, lambda: shout)
            return await handler(request)

    streamed, agent = [], create_agent(ScriptedModel(["hi there"] * 2), middleware=[Shouts()])
    assert run(agent, "go")["messages"][-1].text == "hi there"
    assert "".join(chunk.text for chunk, _ in run.stream(agent, "go")) == "HI THERE"
    assert streamed == [False, True]
