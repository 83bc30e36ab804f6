"""Pseudonyms where they meet sub-agents, summaries and a history that is passed back."""

import pytest
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool

from langchain_middlewares import ModelRetryMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import (
    EMAIL,
    Office,
    agent_with,
    all_sent,
    confirm,
    pseudonyms,
    send_first,
)

NUMBER = "6175550143"  # It is a phone number only where a label says so.
CONTACT = f'{{"phone": "{NUMBER}"}}'


def as_tool(agent):
    def ask(task: str) -> str:
        """Hand a task on."""
        return agent.invoke({"messages": task})["messages"][-1].text

    async def aask(task: str) -> str:
        return (await agent.ainvoke({"messages": task}))["messages"][-1].text

    return StructuredTool.from_function(ask, aask)


def contact_finder(*middleware):
    model = ScriptedModel([tool_call("read", path="contact"), confirm])
    return as_tool(create_agent(model, Office(contact=CONTACT).tools, middleware=middleware))


def test_what_a_sub_agents_own_rules_found_stays_hidden_from_its_parent(run):
    model = ScriptedModel([tool_call("ask", task="Go."), "Done."])
    result = run(agent_with(model, pseudonyms(), tools=[contact_finder(pseudonyms())]), "Hi")
    assert result["messages"][2].text == f"Sent to {NUMBER}."
    assert NUMBER not in all_sent(model)


@pytest.mark.parametrize("own", [pseudonyms(), ModelRetryMiddleware()], ids=["own rules", "none"])
def test_a_parents_tool_types_hold_in_a_sub_agent_whose_model_is_told_why(run, own):
    office, inner = Office(), ScriptedModel([send_first, "I may not."])
    ask = as_tool(create_agent(inner, office.tools, middleware=[own]))
    model = ScriptedModel([tool_call("ask", task=f"Write to {EMAIL}"), "Done."])
    result = run(agent_with(model, pseudonyms(tool_types={"send": []}), tools=[ask]), "Hi")
    assert office.sent == []
    assert "may not receive" in inner.calls[-1].text
    assert result["messages"][2].text == "I may not."
