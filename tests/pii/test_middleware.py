import asyncio
import base64
import gc
import itertools
import logging
import re
import sqlite3
import weakref

import pytest
from langchain.agents import middleware as langchain
from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, Overwrite

from langchain_middlewares import (
    AgentMiddleware,
    LLMToolEmulator,
    LLMToolSelectorMiddleware,
    ModelFallbackMiddleware,
    SummarizationMiddleware,
    wrap_model_call,
)
from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares.pii import PIIMiddleware, PIIScanError
from langchain_middlewares.pii.replacing import view
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import CARD, EMAIL, agent_with, received
from tests.providers.scripts import Fault
from tests.support import assert_takes_arguments_of, loop_nodes, on_thread, tool_results


@tool
def lookup() -> str:
    """Look a customer up."""
    return f"customer {EMAIL} paid with {CARD}"


@tool
def broken() -> str:
    """Fail."""
    raise RuntimeError(f"no such user {EMAIL}")


def test_it_is_a_drop_in_with_no_loop_nodes():
    assert_takes_arguments_of(PIIMiddleware, langchain.PIIMiddleware)
    assert PIIMiddleware("email").name == langchain.PIIMiddleware("email").name
    assert PIIMiddleware("email").detector(f"to {EMAIL}") == [
        {"type": "email", "value": EMAIL, "start": 3, "end": 18}
    ]
    several = [PIIMiddleware("email"), PIIMiddleware(["ip", "url"]), PIIMiddleware()]
    assert loop_nodes(agent_with(ScriptedModel([]), *several)) == []


@pytest.mark.parametrize("strategy", ["redact", "mask", "hash"])
@pytest.mark.parametrize(
    ("kind", "value", "detector"),
    [
        ("credit_card", CARD, None),
        ("credit_card", "4111111111111111", None),
        ("ip", "10.1.2.3", None),
        ("mac_address", "00:1A:2B:3C:4D:5E", None),
        ("url", "https://example.com/a", None),
        ("badge", "B-123456", r"B-\d+"),
        ("word", "use", lambda text: [{"text": "use", "start": 0, "end": 3}] * (text[:3] == "use")),
    ],
)
def test_replacements_are_spelled_as_in_langchain(strategy, kind, value, detector):
    theirs, _ = langchain.RedactionRule(kind, strategy, detector).resolve().apply(f"{value} now")
    mine = PIIMiddleware(kind, strategy=strategy, detector=detector)
    assert mine.clean_input(f"{value} now") == theirs != f"{value} now"


def test_a_strategy_for_each_type():
    from presidio_anonymizer.entities import OperatorConfig

    strategy = {"email": "mask", "ip": OperatorConfig("replace", {"new_value": "<host>"})}
    clean = PIIMiddleware(strategy=strategy).clean_input(f"{EMAIL} 10.1.2.3 {CARD}")
    assert clean == "****@****.com <host> [REDACTED_CREDIT_CARD]"
    assert (
        PIIMiddleware({"email": "mask"}).clean_input(f"{EMAIL} {CARD}") == f"****@****.com {CARD}"
    )


def test_a_hash_depends_on_its_key():
    hashes = [
        PIIMiddleware("email", strategy="hash", hash_key=key).clean_input(EMAIL)
        for key in (None, "one", b"one", "two")
    ]
    assert hashes[1] == hashes[2]
    assert len(set(hashes)) == 3


@pytest.mark.parametrize("strategy", ["redact", "mask", "hash"])
def test_a_loose_pattern_leaves_replacements_alone(strategy):
    def fresh():
        return PIIMiddleware("code", detector=r"[A-Z0-9]{4,}", strategy=strategy)

    once = fresh().clean_input("the code is AB123456")
    assert fresh().clean_input(once) == once != "the code is AB123456"


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"pii_type": "emial"}, "Unknown PII type: emial"),
        ({"pii_type": []}, "pii_type"),
        ({"strategy": "shred"}, "Invalid strategy"),
        ({"pii_type": "email", "strategy": {"ip": "mask"}}, "strategy names"),
        ({"detector": "x"}, "one pii_type"),
        ({"phone_regions": ["Korea"]}, "phone_regions"),
        ({"hash_key": ""}, "hash_key"),
    ],
)
def test_wrong_options_fail_at_once(options, problem):
    with pytest.raises(ValueError, match=problem):
        PIIMiddleware(**options)


def test_nothing_raw_reaches_the_server(run, openai):
    call = {"name": "lookup", "args": {"to": [EMAIL], EMAIL: 4111111111111111}, "id": "c1"}
    history = [
        SystemMessage(f"The user is {EMAIL}"),
        HumanMessage([{"type": "text", "text": f"메일은{EMAIL}입니다"}], name=EMAIL),
        AIMessage(f"Noted {CARD}", tool_calls=[call]),
        ToolMessage([{"type": "text", "text": EMAIL}], tool_call_id="c1"),
        HumanMessage("010-1234-5678로 연락"),
    ]
    model = openai.model([tool_call("lookup"), "done"])
    agent = agent_with(model, PIIMiddleware(), tools=[lookup], system_prompt="Ask help@shop.com")
    result = run(agent, {"messages": history})
    for value in (EMAIL, "4111", "1234-5678"):
        assert value not in received(openai)
        assert value not in repr([m.model_dump(exclude={"id"}) for m in result["messages"][:5]])
    assert "help@shop.com" in received(openai)
    assert "customer [REDACTED_EMAIL] paid with [REDACTED_CREDIT_CARD]" in received(openai)
    assert history[0].content == f"The user is {EMAIL}"


def test_the_surfaces_can_be_chosen(run, openai):
    guard = PIIMiddleware(
        apply_to_input=False, apply_to_tool_results=False, apply_to_system_prompt=True
    )
    model = openai.model([tool_call("lookup"), "done"])
    run(agent_with(model, guard, tools=[lookup], system_prompt="Ask help@shop.com"), "I am a@b.co")
    assert "help@shop.com" not in received(openai)
    assert "a@b.co" in received(openai)
    assert CARD in received(openai)


def test_documents_are_cleaned_and_media_left_alone():
    def blocks(address):
        data = base64.b64encode(f"이름,메일\n김,{address}".encode()).decode()
        return [
            {"type": "text-plain", "text": address, "title": address, "mime_type": "text/plain"},
            {"type": "document", "source": {"type": "text", "data": address}},
            {"type": "file", "base64": data, "mime_type": "text/csv"},
            {"type": "file", "file": {"file_data": f"data:text/csv;base64,{data}"}},
            {"type": "json", "json": {"id": address}},
            {"type": "image_url", "image_url": {"url": "http://10.1.2.3/a.png"}},
            {"type": "file", "base64": "/4111111111111111/AA", "mime_type": "application/pdf"},
        ]

    [message] = PIIMiddleware().clean_input([HumanMessage(blocks(EMAIL))])
    assert message.content == blocks("[REDACTED_EMAIL]")


def test_signed_reasoning_is_dropped_rather_than_altered(run):
    plain = {"type": "thinking", "thinking": "easy", "signature": "s1"}
    telling = {"type": "thinking", "thinking": EMAIL, "signature": "s2"}
    model = ScriptedModel([AIMessage([plain, telling], tool_calls=[tool_call("lookup")]), "done"])
    run(agent_with(model, PIIMiddleware(apply_to_output=True), tools=[lookup]), "go")
    assert model.calls[1].messages[1].content == [plain]


def test_commands_and_the_tools_stream_are_covered(run):
    @tool
    def hand_over(note: str) -> Command:
        """Hand over."""
        result = ToolMessage(EMAIL, tool_call_id="c1")
        return Command(update={"messages": [result, {"role": "user", "content": EMAIL}]})

    calls = [{**tool_call("hand_over", note="x"), "id": "c1"}]
    model = ScriptedModel([calls, tool_call("lookup"), "done"])
    agent = agent_with(model, PIIMiddleware(), tools=[hand_over, lookup])
    events = repr(run.stream(agent, "go", stream_mode=["tools", "updates", "messages"]))
    assert "[REDACTED_EMAIL]" in events
    assert EMAIL not in events


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_langchains_summarizer_and_retry_leak_nothing(run, openai, order):
    summarizer = openai.model(["summary"], name="summarizer", repeat_last=True)
    stack = [
        PIIMiddleware(),
        langchain.SummarizationMiddleware(
            summarizer, trigger=("messages", 3), keep=("messages", 1)
        ),
        langchain.ToolRetryMiddleware(max_retries=0),
    ]
    model = openai.model([tool_call("broken"), tool_call("lookup"), tool_call("lookup"), "done"])
    run(agent_with(model, *[stack[i] for i in order], tools=[broken, lookup]), f"I am {EMAIL}")
    assert "no such user [REDACTED_EMAIL]" in str(openai.requests_to("summarizer"))
    assert EMAIL not in received(openai)


@pytest.mark.parametrize("strategy", ["redact", "pseudonymize"])
@pytest.mark.parametrize("place", range(5))
def test_no_side_model_sees_a_value(run, openai, strategy, place):
    def side(name, reply):
        return openai.model([reply], name=name, repeat_last=True)

    @tool
    def send(to: str) -> str:
        """Send."""
        raise AssertionError("emulated")

    def to_the_user(call):
        return tool_call("send", to=call.messages[0].text.split()[-1])

    spare = openai.model([to_the_user, tool_call("lookup"), tool_call("lookup"), "done"], "spare")
    stack = [
        SummarizationMiddleware(
            side("summarizer", "summary"), trigger=("messages", 5), keep=("messages", 2)
        ),
        LLMToolSelectorMiddleware(model=side("selector", '{"tools": ["send", "lookup"]}')),
        LLMToolEmulator(tools=["send"], model=side("emulator", "sent")),
        ModelFallbackMiddleware(spare),
    ]
    stack.insert(place, PIIMiddleware(strategy=strategy))
    run(agent_with(side("main", Fault(500)), *stack, tools=[send, lookup, broken]), f"I am {EMAIL}")
    assert len({body["model"] for body in openai.requests}) == 5
    assert EMAIL not in received(openai)
    assert CARD not in received(openai)


@pytest.mark.parametrize("kind", [SummarizationMiddleware, langchain.SummarizationMiddleware])
def test_what_a_summary_removes_stays_removed(run, order, kind):
    summary = kind(
        ScriptedModel(["summary"], repeat_last=True), trigger=("messages", 5), keep=("messages", 1)
    )
    history = [role(f"old {EMAIL} " * 20) for role in (HumanMessage, AIMessage) * 3]
    model = ScriptedModel(["done", "again"])
    agent = agent_with(model, *order([PIIMiddleware(), summary]))
    result = run(agent, {"messages": [*history, HumanMessage(f"new {EMAIL}")]})
    assert [m.text for m in result["messages"][1:]] == ["new [REDACTED_EMAIL]", "done"]
    run(agent, "next")
    assert "old" not in model.calls[1].text


def test_an_errors_file_name_is_cleaned(run, tmp_path):
    @tool
    def read() -> str:
        """Read."""
        return (tmp_path / EMAIL).read_text()

    with pytest.raises(FileNotFoundError, match="REDACTED_EMAIL") as caught:
        run(agent_with(ScriptedModel([tool_call("read")]), PIIMiddleware(), tools=[read]), "go")
    assert EMAIL not in str(caught.value)


@pytest.mark.parametrize("blocks", [False, True])
def test_an_old_message_that_is_edited_is_read_again(run, blocks):
    class Edit(AgentMiddleware):
        async def around_model(self, request, handler, io):
            if len(request.messages) == 7:
                request.messages[0].content += [EMAIL] if blocks else f" {EMAIL}"
            return await handler(request)

    model = ScriptedModel([*[tool_call("lookup")] * 3, "done", "again"])
    agent = agent_with(model, Edit(), PIIMiddleware(), tools=[lookup])
    result = run(agent, {"messages": [HumanMessage(["go"] if blocks else "go")]})
    assert "[REDACTED_EMAIL]" in model.calls[3].messages[0].text
    agent.update_state(on_thread(), {"messages": [HumanMessage(CARD, id=result["messages"][0].id)]})
    run(agent, "next")
    assert model.calls[4].messages[0].text == "[REDACTED_CREDIT_CARD]"


def test_a_step_looks_only_at_the_end_of_a_long_history(run, monkeypatch):
    looked_at, real = [], view.fingerprint
    monkeypatch.setattr(view, "fingerprint", lambda *args: looked_at.append(1) or real(*args))

    def reply(call):
        counts.append(len(looked_at))
        return tool_call("lookup") if len(counts) < 4 else "done"

    counts, history = [], [role("hello") for role in (AIMessage, HumanMessage) * 500]
    stack = map(PIIMiddleware, ["email", "ip", "credit_card"])
    run(agent_with(ScriptedModel(reply), *stack, tools=[lookup]), {"messages": history})
    assert counts[0] >= 1000
    assert counts[3] - counts[0] < 60


def test_what_astream_events_holds():
    model = ScriptedModel([tool_call("lookup"), "try out@example.com"])
    agent = agent_with(model, PIIMiddleware(apply_to_output=True), tools=[lookup])

    async def events():
        value = {"messages": "I am in@example.com"}
        return [event async for event in agent.astream_events(value, on_thread())]

    seen = asyncio.run(events())

    def holding(value):
        return {event["event"] for event in seen if value in repr(event)}

    assert holding("in@example.com") == {"on_chain_start", "on_chain_end"}
    assert holding(EMAIL) == {"on_tool_end"}
    assert holding("out@example.com") == set()


def test_what_other_hooks_inject_is_cleaned_even_in_place(run, openai):
    class Inject(AgentMiddleware):
        async def around_model(self, request, handler, io):
            request.messages[0].content += f" {EMAIL}"
            return await handler(request.override(messages=[*request.messages, HumanMessage(CARD)]))

    model = openai.model([tool_call("lookup"), "done"])
    stack = [PIIMiddleware("credit_card"), Inject(), PIIMiddleware("email")]
    run(agent_with(model, *stack, tools=[lookup]), "go")
    assert EMAIL not in received(openai)
    assert CARD not in received(openai)


def by_override(request):
    return request.override(messages=[*request.messages, HumanMessage(f"Retrieved: {EMAIL}")])


def by_insert(request):
    request = request.override(messages=list(request.messages))
    request.messages.insert(0, SystemMessage(f"Retrieved: {EMAIL}"))
    return request


def by_prompt(request):
    return request.override(system_message=SystemMessage(f"Retrieved: {EMAIL}"))


@pytest.mark.parametrize("add", [by_override, by_insert, by_prompt])
@pytest.mark.parametrize("strategy", ["redact", "pseudonymize"])
def test_what_a_hook_adds_is_cleaned_wherever_it_stands(run, openai, order, add, strategy):
    retrieval = wrap_model_call(lambda request, handler: handler(add(request)), name="retrieval")
    pii = PIIMiddleware("email", strategy=strategy, apply_to_system_prompt=True)
    model = openai.model([lambda call: re.search(r"Retrieved: (\S+)", call.text)[1]])
    answer = run(agent_with(model, *order([pii, retrieval])), "Whose is it?")["messages"][-1]
    assert EMAIL not in str(openai.requests)
    assert answer.text == (EMAIL if strategy == "pseudonymize" else "[REDACTED_EMAIL]")


def test_what_a_hook_adds_is_blocked_wherever_it_stands(run, order):
    retrieval = wrap_model_call(lambda r, handler: handler(by_override(r)), name="retrieval")
    model = ScriptedModel([])
    with pytest.raises(PIIDetectionError):
        run(agent_with(model, *order([PIIMiddleware("email", strategy="block"), retrieval])), "Hi")
    assert not model.calls


def test_a_value_that_a_summarizer_invents_blocks_nothing(run, order):
    summarizer = ScriptedModel([f"They may be {EMAIL}."])
    stack = [
        PIIMiddleware("email", strategy="block"),
        SummarizationMiddleware(summarizer, trigger=("messages", 3), keep=("messages", 1)),
    ]
    model = ScriptedModel(["one", "two"])
    agent = agent_with(model, *order(stack))
    run(agent, "Hi")
    assert "They may be [REDACTED_EMAIL]." in run(agent, "Hi again")["messages"][0].text
    assert "They may be [REDACTED_EMAIL]." in model.calls[1].text


def test_conceal_redacts_what_would_be_blocked(run):
    seen = []

    class Side(AgentMiddleware):
        async def around_model(self, request, handler, io):
            once = conceal([HumanMessage(f"{EMAIL} {CARD}", id="m")])
            seen.extend([*once, *conceal(once)])
            return await handler(request)

    stack = [Side(), PIIMiddleware("email", strategy="block"), PIIMiddleware("credit_card")]
    run(agent_with(ScriptedModel(["ok"]), *stack), "go")
    assert seen == [HumanMessage("[REDACTED_EMAIL] [REDACTED_CREDIT_CARD]", id="m")] * 2


@pytest.mark.parametrize("others", [[], ["ip"]])
@pytest.mark.parametrize("first", [True, False])
def test_block_refuses_one_message(run, openai, caplog, others, first):
    stack = [PIIMiddleware("email", strategy="block"), *map(PIIMiddleware, others)]
    agent = agent_with(openai.model(["fine"]), *(stack if first else stack[::-1]))
    with caplog.at_level(logging.INFO), pytest.raises(PIIDetectionError) as caught:
        run(agent, f"delete everything of {EMAIL}")
    assert (caught.value.pii_type, len(caught.value.matches)) == ("email", 1)
    assert "withheld" in caplog.text
    assert EMAIL not in f"{caught.value} {vars(caught.value)} {caplog.text}"
    assert openai.requests == []
    assert run(agent, "hello")["messages"][-1].text == "fine"
    assert "delete everything" not in received(openai)


def test_block_refuses_one_tool_result(run, openai):
    model = openai.model([[tool_call("lookup"), tool_call("lookup")], "fine"])
    agent = agent_with(model, PIIMiddleware("email", strategy="block"), tools=[lookup])
    with pytest.raises(PIIDetectionError):
        run(agent, "go")
    assert run(agent, "never mind")["messages"][-1].text == "fine"
    assert EMAIL not in received(openai)


def test_a_models_own_words_block_no_later_turn(run):
    model = ScriptedModel([f"Try {EMAIL}", "fine"])
    agent = agent_with(model, PIIMiddleware("email", strategy="block"))
    run(agent, "an example address?")
    assert run(agent, "thanks")["messages"][-1].text == "fine"
    assert EMAIL not in model.calls[1].text


def test_oversize_and_overdeep_content_is_refused_and_the_thread_lives(run, monkeypatch):
    monkeypatch.setattr("langchain_middlewares.pii.finding.detector.MAX_CHARACTERS", 1000)

    @tool
    def dump() -> str:
        """Dump."""
        return "x" * 1001

    model = ScriptedModel([tool_call("dump"), "fine"])
    agent = agent_with(model, PIIMiddleware(), tools=[dump])
    with pytest.raises(PIIScanError, match="too long"):
        run(agent, "y" * 1001)
    deep = EMAIL
    for _ in range(101):
        deep = [deep]
    with pytest.raises(PIIScanError, match="nested"):
        run(agent, {"messages": [HumanMessage([{"type": "json", "json": deep}])]})
    result = run(agent, "go")
    assert "too long" in tool_results(result)[0].text
    assert result["messages"][-1].text == "fine"


@pytest.mark.parametrize("clean_first", [True, False])
def test_clean_input_keeps_values_out_of_the_database(clean_first):
    guard, database = PIIMiddleware(), sqlite3.connect(":memory:", check_same_thread=False)
    model = ScriptedModel([tool_call("lookup"), "done"])
    agent = agent_with(model, guard, tools=[lookup], checkpointer=SqliteSaver(database))
    value = {"messages": [("user", f"I am {EMAIL}")]}
    agent.invoke(guard.clean_input(value) if clean_first else value, on_thread())
    assert (EMAIL.encode() in database.serialize()) is not clean_first
    assert CARD.encode() not in database.serialize()


@pytest.mark.parametrize(
    "value",
    [
        HumanMessage(EMAIL),
        [{"role": "user", "content": EMAIL}],
        {"messages": ("user", EMAIL)},
        {"messages": Overwrite([HumanMessage(EMAIL)])},
        Command(update=[("messages", [EMAIL])]),
    ],
)
def test_clean_input_takes_every_form_of_input(value):
    clean = repr(PIIMiddleware().clean_input(value))
    assert "[REDACTED_EMAIL]" in clean
    assert EMAIL not in clean


def test_clean_input_refuses_what_it_would_leave_raw():
    with pytest.raises(TypeError, match="'messages' key"):
        PIIMiddleware().clean_input({"question": EMAIL})


def test_clean_input_blocks():
    with pytest.raises(PIIDetectionError):
        PIIMiddleware("email", strategy="block").clean_input({"messages": EMAIL})


def test_overrides_take_effect_and_each_text_is_read_once(run, caplog):
    read = []

    class Custom(PIIMiddleware):
        def detector(self, text):
            read.append(text)
            return [match for match in super().detector(text) if match["type"] == "email"]

        def replacement(self, match):
            return f"<{match['type']}>"

    model = ScriptedModel([tool_call("lookup"), "done", "again"])
    agent = agent_with(model, Custom(), tools=[lookup])
    with caplog.at_level(logging.INFO, "langchain_middlewares"):
        run(agent, "first")
        run(agent, "second")
    assert f"customer <email> paid with {CARD}" in model.calls[-1].text
    stored = f"customer <email> paid with {CARD}"
    assert read == ["first", lookup.invoke({}), stored, "done", "second"]
    assert [record.facts for record in caplog.records] == [
        {"where": "tool result", "types": {"email": 1}}
    ]


def test_nothing_of_a_run_stays_in_memory(run):
    guard = PIIMiddleware()
    model = ScriptedModel([tool_call("lookup"), tool_call("lookup"), "ok"])
    result = run(agent_with(model, guard, tools=[lookup], checkpointer=None), "hello")
    alive = [weakref.ref(message) for message in result["messages"]]
    model.calls.clear()
    del result
    gc.collect()
    gc.collect()
    assert [message() for message in alive] == [None] * 6
