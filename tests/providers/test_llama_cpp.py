"""A real model on a real llama.cpp server."""

import os

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares import BudgetMiddleware, production_stack
from langchain_middlewares.testing import ScriptedModel
from tests import servers
from tests.providers.clients import turn
from tests.support import Runner, tool_results

invoke = Runner("invoke")
WINDOW = 512


@pytest.fixture(scope="module")
def url(need):
    """`TEST_LLAMA_SERVER` is a program that runs `llama-server` with a model that calls tools."""
    program = need(os.environ.get("TEST_LLAMA_SERVER"), "TEST_LLAMA_SERVER")
    with servers.llama_server(program, WINDOW) as url:
        yield url


def test_a_real_model_is_cut_off_billed_and_overflows(url):
    written = []

    @tool
    def write_file(text: str) -> str:
        """Write text to the file."""
        written.append(text)
        return "Written."

    def agent_with(**options):
        model = ChatOpenAI(model="local", base_url=url, api_key="unused", temperature=0, **options)
        writer = ScriptedModel(["It rained."], repeat_last=True)
        stack = [BudgetMiddleware(run_tokens=10**6), *production_stack(writer, run_limit=2)]
        return create_agent(model, [write_file], middleware=stack, checkpointer=InMemorySaver())

    numbers = ",".join(map(str, range(1, 61)))
    state = turn(invoke, agent_with(max_tokens=30), f"Write this to the file: {numbers}", True)
    assert "cut off" in tool_results(state)[0].text
    assert written == []
    counted = [message.usage_metadata for message in state["messages"] if message.type == "ai"]
    assert state["run_spend"]["tokens"] == sum(usage["total_tokens"] for usage in counted)

    history = []
    for day in range(30):
        history += [
            ("user", f"What happened on day {day}? " * 3),
            ("ai", "It rained all day. " * 3),
        ]
    state = invoke(agent_with(max_tokens=5), {"messages": [*history, ("user", "Say hello.")]})
    replies = [message for message in state["messages"] if getattr(message, "usage_metadata", None)]
    assert 0 < replies[-1].usage_metadata["input_tokens"] < WINDOW
