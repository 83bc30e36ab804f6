import asyncio
import inspect
from functools import partial
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain.agents.middleware import AgentState
from langchain.tools import tool
from langchain_core.messages import SystemMessage
from mypy import api as mypy

from langchain_middlewares import decorators
from langchain_middlewares.decorators import (
    after_model,
    before_model,
    dynamic_prompt,
    hook_config,
    wrap_model_call,
)
from langchain_middlewares.testing import ScriptedModel, tool_call

NAMES = [name for name in decorators.__all__ if name != "hook_config"]


class Mood(AgentState):
    mood: str


@tool
def extra() -> str:
    """Extra."""
    return "extra result"


@pytest.mark.parametrize("name", NAMES)
def test_each_takes_langchains_arguments(name):
    ours, theirs = (inspect.signature(getattr(m, name)).parameters for m in (decorators, langchain))
    assert set(theirs) <= set(ours)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("is_async", [False, True])
def test_each_runs_with_its_schema_tools_and_name(run, name, is_async):
    seen = []

    def sync(given, second):
        seen.append(getattr(given, "state", given)["mood"])
        if name.startswith("wrap"):
            return second(given)
        return "prompt" if name == "dynamic_prompt" else None

    async def async_(given, second):
        await asyncio.sleep(0.001)
        result = sync(given, second)
        return await result if name.startswith("wrap") else result

    decorate = getattr(decorators, name)(state_schema=Mood, tools=[extra], name="이름")
    middleware = decorate(async_ if is_async else sync)
    agent = create_agent(ScriptedModel([tool_call("extra"), "done"]), middleware=[middleware])
    result = run(agent, {"messages": "hi", "mood": "calm"})
    assert middleware.name == "이름"
    assert result["messages"][2].text == "extra result"
    assert seen == ["calm"] * (1 if name.endswith(("agent", "tool_call")) else 2)


async def async_prompt(request):
    return f"for {request.runtime.context}"


class CallablePrompt:
    async def __call__(self, state, runtime):
        return f"for {runtime.context}"


@pytest.mark.parametrize(
    "function",
    [
        lambda request: f"for {request.runtime.context}",
        lambda request, word="for": f"{word} {request.runtime.context}",
        lambda state, runtime: f"for {runtime.context}",
        lambda state, runtime=None: f"for {runtime.context}",
        lambda s, r: SystemMessage(f"for {r.context}"),
        partial(lambda word, request: f"{word} {request.runtime.context}", "for"),
        async_prompt,
        CallablePrompt(),
    ],
)
def test_a_dynamic_prompt_takes_a_request_or_state_and_runtime(run, function):
    model = ScriptedModel(["done"])
    agent = create_agent(model, system_prompt="old", middleware=[dynamic_prompt(function)])
    run(agent, "hi", context="Mina")
    assert model.calls[0].text == "for Mina\nhi"


def test_a_prompt_function_that_forgets_to_return_is_named(run):
    @dynamic_prompt
    def forgetful(request):
        pass

    with pytest.raises(TypeError, match="forgetful must return a str or a SystemMessage"):
        run(create_agent(ScriptedModel(["done"]), middleware=[forgetful]), "hi")


def test_hook_config_declares_a_functions_jumps(run):
    @after_model
    @hook_config(can_jump_to=["model"])
    def again(state, runtime):
        return {"jump_to": "model"} if len(state["messages"]) < 3 else None

    result = run(create_agent(ScriptedModel(["a", "b"]), middleware=[again]), "hi")
    assert result["messages"][-1].text == "b"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: before_model(lambda state: None), r"\(state, runtime\)"),
        (lambda: wrap_model_call(lambda request: None), r"\(request, handler\)"),
        (lambda: dynamic_prompt(lambda: ""), r"\(request\) or of \(state, runtime\)"),
        (lambda: before_model(["end"]), "options by name"),
        (lambda: before_model(after_model(lambda s, r: None)), "takes one function"),
        (lambda: wrap_model_call(lambda r, h: None, can_jump_to=["end"]), "cannot jump"),
        (lambda: before_model(lambda s, r: None, can_jump_to=["exit"]), "can_jump_to takes"),
    ],
)
def test_a_mistake_fails_where_it_is_written(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_a_users_hooks_pass_strict_type_checking():
    """The sample's `type: ignore` lines are real mistakes: strict mode reports an unused one."""
    sample = str(Path(__file__).with_name("typed_usage.py"))
    report, _, status = mypy.run(["--strict", "--follow-imports=silent", sample])
    assert status == 0, report
