import inspect
from contextlib import suppress
from unittest.mock import MagicMock

import pytest
from langchain.agents import create_agent
from langgraph.config import get_config
from langsmith import Client, get_current_run_tree, tracing_context

from langchain_middlewares import AgentMiddleware, ModelRetryMiddleware
from langchain_middlewares._core.framework import Task
from langchain_middlewares.testing import ScriptedModel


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
