import itertools
import json
import operator
import random
from functools import reduce

import pytest
from langchain.agents import middleware as langchain
from langchain.agents.middleware import PIIDetectionError
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.constants import TAG_NOSTREAM
from pydantic import BaseModel

from langchain_middlewares import AgentMiddleware
from langchain_middlewares.pii import PIIMiddleware
from langchain_middlewares.pii.finding.detector import FORMATS
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.finding.documents import DOCUMENTS
from tests.pii.finding.marked import unmarked
from tests.pii.samples import CARD, EMAIL, GLUED, VALUES, agent_with, tokens
from tests.providers.scripts import BrokenStream
from tests.support import on_thread

FILLER = [
    *[" ", " ", ", ", ". ", "\n", "\\n", "입니다 ", "은", "(", ")", "-", ":", ".", "\u200b", "%40"],
    *["the", "order ", "Phone: ", "780 6326", " fax", "card ", "2024", "1", "\\uc740", "１", "x9"],
    "lorem ipsum " * 30,
]


class Chunks(ScriptedModel):
    """Streams its script as one reply."""

    def _stream(self, *args, **kwargs):
        for piece in self.script:
            fields = piece if isinstance(piece, dict) else {"content": piece}
            yield ChatGenerationChunk(message=AIMessageChunk(**fields))


def guard(*types, **options):
    return PIIMiddleware(*types, apply_to_output=True, **options)


def final(agent):
    return agent.get_state(on_thread()).values["messages"][-1]


def joined(events):
    return reduce(operator.add, [m for m, _ in events if isinstance(m, AIMessageChunk)])


def cut(text, rng):
    longest, pieces = rng.choice([1, 3, 12, 60]), []
    while text:
        size = rng.randint(1, longest)
        pieces.append(text[:size])
        text = text[size:]
    return pieces


def test_tokens_still_stream(run, openai):
    reply = f"Write to {EMAIL} or call 010-1234-5678 and we will answer soon."
    agent = agent_with(openai.model([reply]), guard("email"), guard("phone_number"))
    events = run.stream(agent, "hi")
    expected = "Write to [REDACTED_EMAIL] or call [REDACTED_PHONE_NUMBER] and we will answer soon."
    assert "".join(tokens(events)) == final(agent).text == expected
    assert len(tokens(events)) >= 8
    assert joined(events).usage_metadata == final(agent).usage_metadata
    assert {(m.id, meta["langgraph_node"]) for m, meta in events} == {(final(agent).id, "model")}


def test_only_a_possible_start_is_held_back(run):
    pieces = ["Hello ", "there, ", "你好", "世界。", "안녕 ", "kim", "@example", ".com", " bye "]
    events = run.stream(agent_with(Chunks(pieces), guard(["email", "phone_number", "ip"])), "hi")
    assert tokens(events) == [*pieces[:5], "[REDACTED_EMAIL] bye "]


@pytest.mark.parametrize(
    ("label", "kind", "value"),
    [
        *GLUED,
        ("&lt;", "email", "&#x6b;im&commat;example.com"),
        ("tel&nbsp;", "phone_number", "415&#8209;555&ndash;0132"),
    ],
)
def test_glued_and_escaped_values_are_held_back_at_any_cut(run, label, kind, value):
    text = f"a {label}{value} b"
    for pieces in [list(text), *([text[:i], text[i:]] for i in range(3, 14))]:
        events = run.stream(agent_with(Chunks(pieces), guard(kind)), "hi")
        assert "".join(tokens(events)) == f"a {label}[REDACTED_{kind.upper()}] b", pieces


@pytest.mark.parametrize("seed", range(4))
def test_any_cut_gives_the_final_message(run, seed):
    rng = random.Random(seed * 2 + run.is_async)
    for _ in range(12):
        parts = [
            rng.choice(VALUES)[1] if rng.random() < 0.3 else rng.choice(FILLER) for _ in range(15)
        ]
        types = rng.choice([list(FORMATS), rng.sample(list(FORMATS), 3)])
        strategy = rng.choice(["redact", "mask", "hash"])
        agent = agent_with(Chunks(cut("".join(parts), rng)), guard(types, strategy=strategy))
        assert "".join(tokens(run.stream(agent, "hi"))) == final(agent).text, (types, parts)


@pytest.mark.parametrize("name", DOCUMENTS)
def test_any_cut_of_a_document_gives_the_final_message(run, name):
    text, values = unmarked(DOCUMENTS[name])
    agent = agent_with(Chunks(cut(text, random.Random(f"{name}{run.is_async}"))), guard())
    assert "".join(tokens(run.stream(agent, "hi"))) == final(agent).text
    assert final(agent).text.count("[REDACTED_") == len(values)


def test_a_heading_is_remembered_down_a_long_table(run):
    text = "| name | phone |\n|---|---|\n" + "| Ann | 4155550132 |\n" * 150
    agent = agent_with(Chunks(cut(text, random.Random(5))), guard())
    expected = text.replace("4155550132", "[REDACTED_PHONE_NUMBER]")
    expected = expected.replace("Ann", "[REDACTED_PERSON]")
    assert "".join(tokens(run.stream(agent, "hi"))) == expected


def find_code_names(text):
    start = text.find("blue whale")
    return [{"start": start, "end": start + 10}] if start >= 0 else []


@pytest.mark.parametrize("detector", [r"(?i)blue(?: whale)?", find_code_names])
def test_custom_detectors_stream(run, detector):
    text = "so " * 60 + "blue whale" + " on" * 60
    agent = agent_with(Chunks(list(text)), guard("code", detector=detector))
    pieces = tokens(run.stream(agent, "hi"))
    assert "".join(pieces) == final(agent).text == text.replace("blue whale", "[REDACTED_CODE]")
    assert len(pieces) > 5


def test_reasoning_and_blocks_are_covered(run):
    def blocks(kind, index):
        return [
            [{"type": kind, kind: piece, "index": index}] for piece in ("to kim@", "example.com")
        ]

    extras = [
        {"content": [], "additional_kwargs": {"reasoning_content": piece}}
        for piece in (CARD[:7], CARD[7:])
    ]
    script = [*extras, *blocks("thinking", 0), *blocks("text", 1), *blocks("text", 2)]
    agent = agent_with(Chunks(script), guard())
    events = run.stream(agent, "hi")
    assert joined(events).content == final(agent).content
    assert joined(events).additional_kwargs == {"reasoning_content": "[REDACTED_CREDIT_CARD]"}
    assert "".join(tokens(events)) == "to [REDACTED_EMAIL]" * 2
    assert "kim" not in repr([events, final(agent)])


def test_blocks_with_no_index_are_one_text(run):
    script = [[{"type": "text", "text": piece}] for piece in ("to kim@", "example.com")]
    agent = agent_with(Chunks(script), guard())
    assert "".join(tokens(run.stream(agent, "hi"))) == final(agent).text == "to [REDACTED_EMAIL]"


class Contact(BaseModel):
    emails: list[str]


@pytest.mark.parametrize(
    ("strategy", "reply"),
    [
        (ToolStrategy, tool_call("Contact", emails=[EMAIL])),
        (ProviderStrategy, json.dumps({"emails": [EMAIL]})),
    ],
)
def test_structured_output_is_covered(run, openai, shop, strategy, reply):
    agent = shop.agent(openai.model([reply]), guard(), response_format=strategy(Contact))
    events = run.stream(agent, "hi", stream_mode=["messages", "values"])
    assert events[-1][1]["structured_response"] == Contact(emails=["[REDACTED_EMAIL]"])
    assert "kim" not in repr(events)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_retry_and_a_fallback_restart_the_stream(run, openai, order):
    main = openai.model([BrokenStream("First kim@exam")], repeat_last=True)
    spare = openai.model([f"Second {EMAIL}."], name="spare")
    stack = [
        guard(),
        langchain.ModelRetryMiddleware(max_retries=1, initial_delay=0, on_failure="error"),
        langchain.ModelFallbackMiddleware(spare),
    ]
    pieces = tokens(run.stream(agent_with(main, *[stack[i] for i in order]), "hi"))
    assert "".join(pieces).replace("First ", "") == "Second [REDACTED_EMAIL]."
    assert "First " in pieces


def test_side_calls_stay_out_of_the_stream(run):
    class Side(AgentMiddleware):
        async def around_model(self, request, handler, io):
            await io.ask(ScriptedModel(["ours"]), "x", source="test")
            await io.invoke(ScriptedModel(["theirs"]), "x", {"tags": [TAG_NOSTREAM]})
            await io.invoke(ScriptedModel(["tagged"], tags=[TAG_NOSTREAM]), "x")
            return await handler(request)

    model = ScriptedModel([f"main {EMAIL}"], tags=["mine"])
    events = run.stream(agent_with(model, guard(), Side()), "hi")
    assert "".join(tokens(events)) == "main [REDACTED_EMAIL]"


def test_a_model_that_does_not_stream_is_sent_once(run):
    agent = agent_with(ScriptedModel([f"to {EMAIL}"], disable_streaming=True), guard())
    assert tokens(run.stream(agent, "hi")) == ["to [REDACTED_EMAIL]"]


def test_a_blocked_reply_stops_before_the_value():
    model = ScriptedModel([f"Write to {EMAIL} now", "fine"])
    agent, events = agent_with(model, guard("email", strategy="block")), []
    with pytest.raises(PIIDetectionError):
        events.extend(agent.stream({"messages": "hi"}, on_thread(), stream_mode="messages"))
    assert "".join(tokens(events)) == "Write to "
    assert agent.invoke({"messages": "again"}, on_thread())["messages"][-1].text == "fine"
