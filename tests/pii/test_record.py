"""Under pseudonyms, all but a model read what really happened."""

import json
import re

import pytest
from langchain.agents import middleware as langchain
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, messages_from_dict, messages_to_dict
from langchain_core.tools import tool
from pydantic import BaseModel, Field

import langchain_middlewares as lm
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import (
    CARD,
    EMAIL,
    Office,
    agent_with,
    all_sent,
    confirm,
    in_parent,
    placeholders,
    pseudonyms,
    received,
    send_first,
)
from tests.providers.scripts import Call, says
from tests.support import decide, node_hook, on_thread, tool_results


def test_a_chat_ui_and_other_hooks_read_real_values(run, order):
    model, read = ScriptedModel([send_first, confirm]), []
    hook = node_hook("after_model", lambda state: read.append(state["messages"][-1]))
    agent = Office().agent(model, *order([*lm.production_stack(model), hook]))
    events = run.stream(agent, f"I am {EMAIL}", stream_mode=["values", "messages"])
    stored = agent.get_state(on_thread()).values["messages"]
    texts = [f"I am {EMAIL}", "", f"delivered: {EMAIL}", f"Sent to {EMAIL}."]
    assert [message.text for message in stored] == texts
    assert stored[1].tool_calls[0]["args"] == read[0].tool_calls[0]["args"] == {"to": EMAIL}
    streamed = [part[0] for mode, part in events if mode == "messages"]
    assert "".join(message.text for message in streamed) == "".join(texts[1:])
    assert EMAIL not in all_sent(model)


def test_a_parent_graph_keeps_the_placeholders_working(run):
    office, model = Office(), ScriptedModel(["Noted.", send_first, confirm])
    parent = in_parent(office.agent(model, *lm.production_stack(model), checkpointer=None))
    run(parent, f"I am {EMAIL}")
    assert run(parent, "send it to me")["messages"][-1].text == f"Sent to {EMAIL}."
    assert office.sent == [EMAIL]
    assert len({name for call in model.calls for name in placeholders(call)}) == 1
    assert EMAIL not in all_sent(model)


@pytest.mark.parametrize("keeps_metadata", [True, False])
def test_a_history_alone_gives_a_working_view(run, keeps_metadata):
    office, model = Office(), ScriptedModel([confirm, send_first, confirm])
    first = run(office.agent(model, pseudonyms(), checkpointer=None), "Phone: 780 6326")
    history = messages_from_dict(json.loads(json.dumps(messages_to_dict(first["messages"]))))
    if not keeps_metadata:
        history = [{"role": message.type, "content": message.text} for message in history]
    run(office.agent(model, pseudonyms(), checkpointer=None), {"messages": [*history, "Again"]})
    assert office.sent == ["780 6326"]
    assert "6326" not in all_sent(model)
    assert (placeholders(model.calls[0])[0] == placeholders(model.calls[1])[0]) is keeps_metadata


def test_a_reader_of_the_prompts_cannot_confirm_a_guess(run):
    model = ScriptedModel(["ok"] * 2)
    for _ in range(2):  # The same thread id, message id and text.
        run(agent_with(model, pseudonyms()), {"messages": [HumanMessage(EMAIL, id="1")]})
    assert all(re.fullmatch(r"\[EMAIL_[0-9a-f]{8}\]", call.text) for call in model.calls)
    assert model.calls[0].text != model.calls[1].text


def test_a_run_resumes_after_an_error_that_holds_an_address(run):
    failures = [RuntimeError("no mailbox lee@example.com")]

    @tool
    def send(to: str) -> str:
        """Send."""
        if failures:
            raise failures.pop()
        return f"forwarded {to} to lee@example.com"

    model = ScriptedModel([send_first, confirm])
    agent = agent_with(model, *lm.production_stack(model), tools=[send])
    with pytest.raises(RuntimeError, match=r"lee@example\.com"):
        run(agent, EMAIL)
    assert run(agent, None)["messages"][-1].text == "Sent to lee@example.com."
    assert "@" not in all_sent(model)


def test_langchains_approvals_judge_the_real_value(run, order):
    def is_internal(request):
        return request.tool_call["args"]["to"].startswith("10.")

    office, model = Office(), ScriptedModel([send_first, confirm])
    rule = {"allowed_decisions": ["approve"], "when": is_internal}
    gate = langchain.HumanInTheLoopMiddleware({"send": rule})
    agent = office.agent(model, *order([gate, *lm.production_stack(model)]))
    [action] = run(agent, "ping 10.1.2.3")["__interrupt__"][0].value["action_requests"]
    assert (action["args"], office.sent) == ({"to": "10.1.2.3"}, [])
    run(agent, decide("approve"))
    assert office.sent == ["10.1.2.3"]


class Receipt(BaseModel):
    to: str = Field(pattern=r"^\S+@\S+\.\w+$")


@pytest.mark.parametrize(
    ("strategy", "reply"),
    [
        (ToolStrategy, lambda call: tool_call("Receipt", to=placeholders(call)[0])),
        (ProviderStrategy, lambda call: json.dumps({"to": placeholders(call)[0]})),
    ],
)
@pytest.mark.parametrize("streams", [False, True])
def test_structured_output_validates_at_the_first_try(run, providers, strategy, reply, streams):
    model = providers.model([reply, "ok"])
    agent = Office().agent(model, *lm.production_stack(model), response_format=strategy(Receipt))
    (run.stream if streams else run)(agent, f"I am {EMAIL}")
    assert agent.get_state(on_thread()).values["structured_response"] == Receipt(to=EMAIL)
    assert len(providers.requests) == 1
    assert EMAIL not in received(providers)


def test_parallel_direct_results_hold_real_values(run):
    office = Office(a=f"ask {EMAIL}", b="ask lee@example.com")
    read = office.tools[0].model_copy(update={"return_direct": True})
    model = ScriptedModel([[tool_call("read", path=path) for path in "ab"], "ok"])
    agent = agent_with(model, pseudonyms(), tools=[read])
    assert [result.text for result in tool_results(run(agent, "go"))] == [*office.files.values()]
    run(agent, "thanks")
    assert "@" not in all_sent(model)


@pytest.mark.parametrize("wire", ["anthropic", "bedrock", "gemini", "responses"])
@pytest.mark.parametrize("streams", [False, True])
def test_signed_reasoning_goes_back_as_it_came(run, providers, wire, streams):
    def think(call):
        [name] = placeholders(call)
        sending = Call("send", json.dumps({"to": name}))
        return says(f"To {name}.", sending, thinking=f"Use {name}, not test@example.org.")

    office = Office()
    model = providers.model([think, confirm, "Bye."], wire=wire, thinks=True)
    agent = office.agent(model, pseudonyms())
    for text in (f"I am {EMAIL}", "Thanks"):
        (run.stream if streams else run)(agent, text)
    assert (office.sent, providers.refusals) == ([EMAIL], [])
    assert EMAIL not in received(providers)
    if wire in ("anthropic", "bedrock"):
        assert "not test@example.org" in json.dumps(providers.requests[1])


def test_one_way_strategies_clean_the_history_beside_pseudonyms(run, order):
    stack = order([pseudonyms("email"), lm.PIIMiddleware("credit_card")])
    result = run(agent_with(ScriptedModel(["ok"]), *stack), f"{EMAIL} {CARD}")
    assert result["messages"][0].text == f"{EMAIL} [REDACTED_CREDIT_CARD]"


def test_a_reply_that_a_hook_has_edited_is_concealed_afresh(run):
    def sign(state):
        last = state["messages"][-1]
        return {"messages": [last.model_copy(update={"content": f"Hi! {last.text}"})]}

    model = ScriptedModel([confirm, "ok"])
    agent = agent_with(model, pseudonyms(), node_hook("after_model", sign))
    run(agent, "Phone: 780 6326")
    run(agent, "thanks")
    assert model.calls[1].messages[1].text == f"Hi! Sent to {placeholders(model.calls[0])[0]}."


def test_placeholders_that_release_0_1_0_stored_are_restored(run):
    mapping = {"key": "ab" * 16, "values": {"EMAIL_3fa85f64": EMAIL}}
    answer = AIMessage("Noted.", response_metadata={"pii_pseudonyms": mapping})
    office, model, pii = Office(), ScriptedModel([send_first, confirm]), pseudonyms()
    history = [HumanMessage("I am [EMAIL_3fa85f64]"), answer, HumanMessage("Send it")]
    result = run(office.agent(model, pii, checkpointer=None), {"messages": history})
    assert office.sent == [EMAIL]
    assert pii.reveal(result, result["messages"])[0].text == f"I am {EMAIL}"
    assert set(placeholders(model.calls[1])) == {"[EMAIL_3fa85f64]"}


def test_production_stack_takes_your_own_middleware_or_none(run):
    model, own = ScriptedModel(["ok"] * 2), lm.PIIMiddleware("email", strategy="mask")
    for pii in (own, False):
        run(agent_with(model, *lm.production_stack(model, pii=pii)), f"{EMAIL} {CARD}")
    assert [call.text for call in model.calls] == [f"****@****.com {CARD}", f"{EMAIL} {CARD}"]
    with pytest.raises(ValueError, match="not both"):
        lm.production_stack(model, pii=own, pii_strategy="hash")
    with pytest.raises(TypeError, match="PIIMiddleware or False"):
        lm.production_stack(model, pii="mask")
