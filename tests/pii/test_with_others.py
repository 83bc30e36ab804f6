"""Pseudonyms where they meet sub-agents, summaries and a history that is passed back."""

import re

import pytest
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool

from langchain_middlewares import (
    ModelRetryMiddleware,
    SummarizationMiddleware,
    ToolOutputMiddleware,
)
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import (
    EMAIL,
    Office,
    agent_with,
    all_sent,
    confirm,
    in_parent,
    placeholders,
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


def test_a_parent_graph_remembers_a_value_whose_label_only_a_sub_agent_saw(run):
    model = ScriptedModel([tool_call("ask", task="Go."), "Done.", "Bye."])
    tools = [contact_finder(ModelRetryMiddleware())]
    graph = in_parent(create_agent(model, tools, middleware=[pseudonyms()]))
    run(graph, "Hi")
    run(graph, "Thanks")
    assert NUMBER not in all_sent(model)


def test_a_restored_reply_stays_hidden_when_the_app_drops_what_came_before(run):
    model = ScriptedModel(["Noted.", confirm, "Bye."])
    agent = create_agent(model, middleware=[pseudonyms()])
    history = run(agent, CONTACT)["messages"]
    history = run(agent, {"messages": [*history, "Send it"]})["messages"]
    run(agent, {"messages": [*history[2:], "Thanks"]})
    assert placeholders(model.calls[2]) == placeholders(model.calls[0])


def test_each_spelling_keeps_its_placeholder_in_a_parent_graph(run):
    model = ScriptedModel([tool_call("read", path="a"), "Done.", "Bye."])
    middleware = [pseudonyms(), ToolOutputMiddleware(max_tokens=200)]
    office = Office(a=f"{EMAIL.upper()}\n" + "filler " * 500)
    graph = in_parent(office.agent(model, *middleware, system_prompt=EMAIL, checkpointer=None))
    run(graph, "Hi")
    run(graph, "Thanks")
    assert len(set(placeholders(model.calls[1]))) == 2
    assert placeholders(model.calls[2]) == placeholders(model.calls[1])


LABELLED = f"{CONTACT} postgres://app:sunshine@db cvv: 737"


def listing(text):
    return "Values: " + ", ".join(re.findall(r"\[\w+_[0-9a-f]{8}\]", text))


@pytest.mark.parametrize("writer", ["own model", "transcript", "function"])
@pytest.mark.parametrize("keep_history", [True, False])
def test_a_summary_hides_values_that_only_their_labels_gave_away(run, order, writer, keep_history):
    model = ScriptedModel(lambda call: listing(call.text) if "summary only" in call.text else "Ok.")
    options = {
        "own model": {},
        "transcript": {"trim_tokens_to_summarize": 100},
        "function": {"summarizer": lambda messages: listing(messages[0].text)},
    }[writer]
    summarization = SummarizationMiddleware(
        model, trigger=("messages", 5), keep=("messages", 1), keep_history=keep_history, **options
    )
    agent = create_agent(model, middleware=order([pseudonyms(), summarization]))
    history = []
    for text in (LABELLED, "filler " * 150, "Go on", "Thanks"):
        history = run(agent, {"messages": [*history, text]})["messages"]
    assert f"Values: {', '.join(placeholders(model.calls[0]))}" in model.calls[-1].text
    assert not re.search(rf"{NUMBER}|sunshine|\b737\b", all_sent(model))
    assert "sunshine" in history[0].text


def test_a_recalled_page_has_real_values_even_where_it_cuts_off_their_labels(run):
    def recall(call):
        offset = call.messages[-1].text.index("[CARD")
        ref = call.messages[-1].tool_call_id
        return tool_call("recall_tool_result", ref=ref, offset=offset)

    model = ScriptedModel([tool_call("read", path="a"), recall, "Done."])
    result = run(Office(a=LABELLED).agent(model, pseudonyms(), ToolOutputMiddleware()), "Hi")
    assert result["messages"][4].text.startswith("737\n")
    assert model.calls[-1].messages[4].text.startswith("[CARD")


def test_a_sub_agents_call_with_an_invented_placeholder_is_not_run(run):
    office, inner = Office(), ScriptedModel([tool_call("send", to="[EMAIL_00000000]"), "Oh."])
    ask = as_tool(create_agent(inner, office.tools, middleware=[ModelRetryMiddleware()]))
    model = ScriptedModel([tool_call("ask", task="Go."), "Done."])
    run(agent_with(model, pseudonyms(), tools=[ask]), "Hi")
    assert office.sent == []
    assert "stands for no value" in inner.calls[-1].text


def test_a_pointer_to_a_repeated_result_names_its_call_as_the_model_wrote_it(run):
    def read(call):
        return tool_call("read", path=placeholders(call)[0])

    model = ScriptedModel([read, read, "Done."])
    office = Office(**{"737": "filler " * 100})
    run(office.agent(model, pseudonyms(), ToolOutputMiddleware()), "cvv: 737")
    assert f'read({{"path":"{placeholders(model.calls[0])[0]}"}})' in model.calls[2].text


def test_a_result_that_repeats_a_restored_security_code_hides_it(run, order):
    office, model = Office(), ScriptedModel([send_first, "Done."])
    result = run(office.agent(model, *order([pseudonyms(), ToolOutputMiddleware()])), "cvv: 737")
    assert result["messages"][2].text == "delivered: 737"
    assert model.calls[1].messages[2].text == f"delivered: {placeholders(model.calls[0])[0]}"
