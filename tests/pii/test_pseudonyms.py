import re
import sqlite3

import pytest
from langchain.agents import middleware as langchain
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from langchain_middlewares import AgentMiddleware, HumanInTheLoopMiddleware, concealed
from langchain_middlewares._core.boundary.privacy import conceal, reveal
from langchain_middlewares.pii import PIIMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import (
    CARD,
    EMAIL,
    agent_with,
    confirm,
    placeholders,
    pseudonyms,
    received,
    send_first,
    tokens,
)
from tests.support import decide, on_thread, tool_results


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    @tool
    def send(to: str) -> str:
        """Send the receipt."""
        sent.append(to)
        return f"delivered: {to}"

    return send


@tool
def owner(team: str) -> str:
    """Find a team's owner."""
    return f"{team}@corp.com, deputy {EMAIL}"


def test_tools_and_the_user_get_real_values_and_the_model_none(run, openai, send, sent):
    agent = agent_with(openai.model([send_first, confirm] * 2), pseudonyms(), tools=[send])
    assert run(agent, f"영수증은{EMAIL}으로")["messages"][-1].text == f"Sent to {EMAIL}."
    pieces = tokens(run.stream(agent, f"Again, to {EMAIL.upper()}"))
    assert "".join(pieces) == f"Sent to {EMAIL}."
    assert len(pieces) > 1
    assert sent == [EMAIL, EMAIL]
    assert EMAIL not in received(openai).lower()
    assert len(set(re.findall(r"EMAIL_\w{8}", received(openai)))) == 1


def test_parallel_tools_agree_and_updates_keep_their_shape(run):
    teams = [tool_call("owner", team=team) for team in "abcd"]
    model = ScriptedModel([teams, lambda call: " ".join(placeholders(call))])
    agent = agent_with(model, pseudonyms("email"), pseudonyms("ip"), tools=[owner])
    updates = run.stream(agent, "who?", stream_mode="updates")
    assert all(isinstance(update["tools"], dict) for update in updates if "tools" in update)
    answer = updates[-1]["model"]["messages"][0].text
    assert answer == " ".join(f"{team}@corp.com {EMAIL}" for team in "abcd")
    assert len(set(placeholders(model.calls[1]))) == 5
    assert "@" not in repr(model.calls)


def test_the_mapping_survives_a_summary_an_interrupt_and_a_restart(run, openai, sent):
    @tool
    def send(to: str) -> str:
        """Send, once confirmed."""
        interrupt(to)
        sent.append(to)
        return "ok"

    saver = InMemorySaver()
    script = [tool_call("owner", team="a"), "Found.", send_first, "Done."]
    model = openai.model(script)
    summarizer = openai.model(lambda call: placeholders(call)[0], name="summarizer")

    def restarted():
        summary = langchain.SummarizationMiddleware(
            concealed(summarizer), trigger=("messages", 5), keep=("messages", 1)
        )
        return agent_with(model, summary, pseudonyms(), tools=[owner, send], checkpointer=saver)

    run(restarted(), "who?")
    assert run(restarted(), "write to them")["__interrupt__"][0].value == "a@corp.com"
    run(restarted(), Command(resume=True))
    assert sent == ["a@corp.com"]
    assert openai.requests_to("summarizer")
    assert "@corp.com" not in received(openai)


def test_a_reviewer_sees_and_edits_real_values(run, openai, order, send, sent):
    stack = order([pseudonyms(), HumanInTheLoopMiddleware({"send": True})])
    agent = agent_with(openai.model([send_first, confirm]), *stack, tools=[send])
    [action] = run(agent, f"send to {EMAIL}")["__interrupt__"][0].value["action_requests"]
    assert action["args"] == {"to": EMAIL}
    assert EMAIL in action["description"]
    edit = {"type": "edit", "edited_action": {"name": "send", "args": {"to": "lee@example.com"}}}
    assert run(agent, decide(edit))["messages"][-1].text == "Sent to lee@example.com."
    assert sent == ["lee@example.com"]
    assert "@example.com" not in received(openai)


def test_with_no_checkpointer_the_returned_history_carries_the_mapping(run, openai, send, sent):
    pii, model = pseudonyms(), openai.model(["Noted.", send_first, confirm])
    agent = agent_with(model, pii, tools=[send], checkpointer=None)
    first = run(agent, f"I am {EMAIL}")
    assert pii.reveal(first, first["messages"])[0].text == f"I am {EMAIL}"
    run(agent, {"messages": [*first["messages"], HumanMessage("send it to me")]})
    assert sent == [EMAIL]
    assert EMAIL not in received(openai)


def test_a_stored_thread_takes_over_a_history(run, send, sent):
    model = ScriptedModel(["Noted.", send_first, "ok"])
    loose = run(agent_with(model, pseudonyms(), checkpointer=None), EMAIL)["messages"]
    run(agent_with(model, pseudonyms(), tools=[send]), {"messages": [*loose, "x@y.org"]})
    assert sent == [EMAIL]
    assert model.calls[1].messages[0].text == model.calls[0].text
    assert "@" not in model.calls[2].text


def test_a_placeholder_means_nothing_in_another_thread(run, send, sent):
    model = ScriptedModel([confirm, send_first, confirm, confirm])
    agent = agent_with(model, pseudonyms(), tools=[send])
    run(agent, EMAIL, thread="one")
    [stolen] = placeholders(model.calls[0])
    result = run(agent, f"send to {stolen}", thread="two")
    assert sent == []
    assert "stands for no value" in tool_results(result)[0].text
    assert EMAIL not in repr(result)
    run(agent, EMAIL, thread="three")
    assert placeholders(model.calls[-1]) != [stolen]


def test_a_placeholder_is_restored_without_its_brackets(run, send, sent):
    model = ScriptedModel([lambda c: tool_call("send", to=placeholders(c)[0][1:-1].lower()), "ok"])
    run(agent_with(model, pseudonyms(), tools=[send]), EMAIL)
    assert sent == [EMAIL]


def test_a_value_known_by_its_context_stays_hidden_without_it(run, openai, send, sent):
    agent = agent_with(openai.model([send_first, confirm, "bye"]), pseudonyms(), tools=[send])
    assert run(agent, "Phone: 780 6326")["messages"][-1].text == "Sent to 780 6326."
    run(agent, "so 780 6326 it is")
    assert sent == ["780 6326"]
    assert "780 6326" not in received(openai)


def test_a_name_stays_hidden_where_the_model_would_miss_it(run, openai, send, sent, spacy_model):
    names = pseudonyms("person", spacy_model=spacy_model)
    agent = agent_with(openai.model([send_first, confirm, "bye"]), names, tools=[send])
    run(agent, "Please write to Sarah Johnson today.")
    run(agent, "path=/x/Sarah Johnson/y")
    assert sent == ["Sarah Johnson"]
    assert "Sarah" not in received(openai)


def test_what_a_side_call_mints_is_restorable_later(run, send, sent):
    minted = []

    class Side(AgentMiddleware):
        async def around_tool(self, request, handler, io):
            result = await handler(request)
            [safe] = conceal([HumanMessage("new@corp.com")])
            assert reveal({"to": [safe.text]}) == {"to": ["new@corp.com"]}
            minted.append(safe.text)
            return result

    script = [tool_call("owner", team="a"), lambda _: tool_call("send", to=minted[0]), "ok"]
    run(agent_with(ScriptedModel(script), Side(), pseudonyms(), tools=[owner, send]), "go")
    assert sent == ["new@corp.com"]


def test_strategies_mix_and_structured_output_is_restored(run):
    class Receipt(BaseModel):
        to: str
        card: str

    model = ScriptedModel([lambda call: tool_call("Receipt", to=placeholders(call)[0], card=CARD)])
    mixed = PIIMiddleware(strategy={"email": "pseudonymize"}, apply_to_output=True)
    result = run(agent_with(model, mixed, response_format=ToolStrategy(Receipt)), EMAIL)
    assert result["structured_response"] == Receipt(to=EMAIL, card="[REDACTED_CREDIT_CARD]")
    assert CARD not in repr(result)


def test_a_direct_result_is_a_final_answer(run):
    direct = owner.model_copy(update={"return_direct": True})
    model = ScriptedModel([tool_call("owner", team="a"), "ok"])
    agent = agent_with(model, pseudonyms("email"), pseudonyms("ip"), tools=[direct])
    assert run(agent, "who?")["messages"][-1].text == f"a@corp.com, deputy {EMAIL}"
    run(agent, "thanks")
    assert "@" not in model.calls[1].text


def test_reveal_restores_every_instances_types(run):
    emails, model = pseudonyms("email"), ScriptedModel(["ok"])
    agent = agent_with(model, emails, pseudonyms("ip"))
    run(agent, f"I am {EMAIL} at 10.1.2.3")
    state = agent.get_state(on_thread()).values
    assert len(placeholders(model.calls[0])) == 2
    assert emails.reveal(state, model.calls[0].text) == f"I am {EMAIL} at 10.1.2.3"


def test_an_encrypted_database_holds_no_value(send, sent):
    database = sqlite3.connect(":memory:", check_same_thread=False)
    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"0123456789abcdef")
    model = ScriptedModel([tool_call("owner", team="a"), "ok", send_first, confirm])
    saver = SqliteSaver(database, serde=serde)
    agent = agent_with(model, pseudonyms(), tools=[owner, send], checkpointer=saver)
    for text in (EMAIL, "send it"):
        agent.invoke({"messages": text}, on_thread())
    assert sent == [EMAIL]
    assert EMAIL.encode() not in database.serialize()
