"""A model is bound to its tools again only when something has changed."""

from unittest.mock import patch

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from langchain_middlewares import AgentMiddleware, BudgetMiddleware, ModelRetryMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call


def make_lookup():
    @tool
    def lookup(order: int) -> str:
        """Look an order up."""
        return "late"

    return lookup


def script():
    return [*(tool_call("lookup", order=n) for n in range(4)), "done"]


def test_later_steps_reuse_the_binding(run, providers):
    model = providers.model(script())
    kind = type(model)
    agent = create_agent(model, [make_lookup()], middleware=[BudgetMiddleware(run_tokens=10**6)])
    with patch.object(kind, "bind_tools", autospec=True, side_effect=kind.bind_tools) as bind:
        run(agent, "go")
    assert bind.call_count <= 2
    assert [len(request["tools"]) for request in providers.requests] == [1] * 5


def describe(request, step):
    request.tools[0].description = f"Step {step}"
    return request


def provider_tool(request, step):
    PROVIDER_TOOL["function"]["description"] = f"Step {step}"
    return request.override(tools=[PROVIDER_TOOL, *request.tools])


def setting(request, step):
    return request.override(model_settings={"user": f"Step {step}"})


PROVIDER_TOOL = {"type": "function", "function": {"name": "web", "parameters": {}}}


@pytest.mark.parametrize("change", [describe, provider_tool, setting])
def test_a_change_reaches_the_model(run, providers, order, change):
    class Changer(AgentMiddleware):
        async def around_model(self, request, handler, io):
            return await handler(change(request, len(providers.requests)))

    stack = order([Changer(), ModelRetryMiddleware()])
    run(create_agent(providers.model(script()), [make_lookup()], middleware=stack), "go")
    assert [f"Step {n}" in str(body) for n, body in enumerate(providers.requests)] == [True] * 5


def test_a_model_that_equals_the_last_is_still_the_one_called(run):
    models = [ScriptedModel([tool_call("lookup", order=1), "done"]) for _ in range(2)]

    class Alternate(ModelRetryMiddleware):
        async def around_model(self, request, handler, io):
            replies = sum(message.type == "ai" for message in request.messages)
            return await handler(request.override(model=models[replies % 2]))

    run(create_agent(models[0], [make_lookup()], middleware=[Alternate()]), "go")
    assert [len(model.calls) for model in models] == [2, 1]
