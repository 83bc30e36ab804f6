"""Every way to stream gives the same text, and the same call arguments."""

import asyncio
import json
import random

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool

from langchain_middlewares import PIIMiddleware, concealed
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import (
    EMAIL,
    Office,
    agent_with,
    confirm,
    placeholders,
    pseudonyms,
    send_first,
)
from tests.support import arguments, on_thread

pytestmark = pytest.mark.filterwarnings("ignore:.*v3.* is deprecated")


class Crumbs(ScriptedModel):
    """Streams text and arguments a few characters at a time."""

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply, rng = self._reply(messages, options), random.Random(len(self.calls))

        def cut(text):
            while text:
                size = rng.randint(1, 5)
                yield text[:size]
                text = text[size:]

        chunks = [AIMessageChunk(piece) for piece in cut(reply.text)]
        for index, call in enumerate(reply.tool_calls):
            parts = [{"name": call["name"], "id": call["id"], "args": ""}]
            parts += [{"args": piece} for piece in cut(json.dumps(call["args"]))]
            chunks += [AIMessageChunk("", tool_call_chunks=[{**p, "index": index}]) for p in parts]
        for chunk in [*chunks, AIMessageChunk("", chunk_position="last")]:
            yield ChatGenerationChunk(message=chunk)


def of_chunks(chunks):
    chunks = [chunk for chunk in chunks if isinstance(chunk, AIMessageChunk)]
    calls = [call["args"] or "" for chunk in chunks for call in chunk.tool_call_chunks]
    return "".join(chunk.text for chunk in chunks), "".join(calls)


def by_messages(agent, *given):
    parts = agent.stream(*given, stream_mode="messages", subgraphs=True)
    return of_chunks(chunk for _, (chunk, _) in parts)


def by_async_messages(agent, *given):
    async def read():
        parts = agent.astream(*given, stream_mode="messages", subgraphs=True, version="v2")
        return [part["data"][0] async for part in parts]

    return of_chunks(asyncio.run(read()))


def by_events(agent, *given):
    async def read():
        return [e async for e in agent.astream_events(*given, include_types=["chat_model"])]

    return of_chunks(event["data"].get("chunk") for event in asyncio.run(read()))


def of_protocol(events):
    """The text of its deltas, and the arguments of its finished calls. Nothing else may differ."""
    parts = [event["params"]["data"][0] for event in events if event["method"] == "messages"]
    parts = [part for part in parts if isinstance(part, dict)]
    text = "".join(part.get("delta", {}).get("text", "") for part in parts)
    blocks = [part["content"] for part in parts if part["event"] == "content-block-finish"]
    assert "".join(block.get("text", "") for block in blocks) == text
    calls = "".join(json.dumps(block["args"]) for block in blocks if "args" in block)
    assert ("kim@" in repr(parts)) is ("kim@" in text + calls)
    assert "EMAIL_" not in repr([part for part in parts if part["event"] != "message-finish"])
    return text, calls


def by_protocol(agent, *given):
    return of_protocol(list(agent.stream_events(*given, version="v3")))


def by_async_protocol(agent, *given):
    async def read():
        return [event async for event in await agent.astream_events(*given, version="v3")]

    return of_protocol(asyncio.run(read()))


@pytest.fixture(params=[by_messages, by_async_messages, by_events, by_protocol, by_async_protocol])
def streamed(request):
    return lambda agent, text: request.param(agent, *arguments(text, "main"))


def delegating(subagent):
    @tool
    def delegate() -> str:
        """Ask a sub-agent."""
        subagent.invoke({"messages": f"Ask {EMAIL}" if subagent.name == "told" else "go"})
        return "ok"

    return delegate


@pytest.mark.parametrize("client", ["crumbs", "openai", "responses", "anthropic"])
def test_pseudonyms_are_restored(streamed, providers, client):
    script = [send_first, confirm]
    model = Crumbs(script) if client == "crumbs" else providers.model(script, wire=client)
    office = Office()
    text, calls = streamed(office.agent(model, pseudonyms()), f"I am {EMAIL}")
    assert (text, json.loads(calls)) == (f"Sent to {EMAIL}.", {"to": EMAIL})
    assert office.sent == [EMAIL]


def test_a_sub_agents_pseudonyms_are_restored(streamed):
    subagent = create_agent(concealed(Crumbs([confirm])), name="told")
    model = Crumbs([tool_call("delegate"), " Done."])
    text, _ = streamed(agent_with(model, pseudonyms(), tools=[delegating(subagent)]), "go")
    assert text == f"Sent to {EMAIL}. Done."


def test_the_output_rules_cover_text_and_arguments(streamed):
    office, model = Office(), Crumbs([tool_call("send", to=EMAIL), f"Sent to {EMAIL}."])
    text, calls = streamed(office.agent(model, PIIMiddleware(apply_to_output=True)), "go")
    assert (text, json.loads(calls)) == ("Sent to [REDACTED_EMAIL].", {"to": "[REDACTED_EMAIL]"})
    assert office.sent == [EMAIL]


def test_the_output_rules_cover_a_sub_agent(streamed):
    asks = AIMessage(f"Ask {EMAIL}.", tool_calls=[tool_call("send", to=EMAIL)])
    subagent = Office().agent(Crumbs([asks, " Asked."]), checkpointer=None)
    pii = PIIMiddleware(apply_to_input=False, apply_to_tool_results=False, apply_to_output=True)
    model = Crumbs([tool_call("delegate"), " Done."])
    text, calls = streamed(agent_with(model, pii, tools=[delegating(subagent)]), "go")
    assert (text, calls) == ("Ask [REDACTED_EMAIL]. Asked. Done.", '{}{"to": "[REDACTED_EMAIL]"}')


def test_an_output_mask_covers_restored_values(streamed, order):
    masks = PIIMiddleware("email", strategy="mask", apply_to_input=False, apply_to_output=True)
    agent = agent_with(Crumbs([confirm]), *order([pseudonyms(), masks]))
    assert streamed(agent, EMAIL)[0] == "Sent to ****@****.com."


def test_a_secret_is_not_streamed_in_a_call_that_may_not_have_it(streamed):
    agent = Office().agent(Crumbs([send_first, "No."]), pseudonyms())
    assert streamed(agent, "sk-" + "proj-" + "aB3_" * 10)[1].startswith('{"to": "[SECRET_')


@pytest.mark.parametrize("seed", range(4))
def test_any_cut_of_a_restored_reply_gives_the_final_message(seed):
    rng = random.Random(seed)

    def reply(call):
        names = placeholders(call)
        forms = [*names, *(name[1:-1] for name in names), *(name.lower() for name in names)]
        others = ["[", "]", " ", "EMAIL_", "[EMAIL_0", '"', "\\", "x", "_", "은", "[PHONE"]
        text = "".join(rng.choices(forms + others, k=rng.choice([1, 2, 25])))
        return AIMessage(
            text, tool_calls=[tool_call("other", text=text)] * (len(call.messages) < 2)
        )

    for _ in range(4):
        agent = Office().agent(Crumbs(reply), pseudonyms())
        given = f'{EMAIL}, kim%40example.com, 010-1234-5678, "last_name": "O\'Neil"'
        text, calls = by_messages(agent, *arguments(given, "main"))
        replies = [m for m in agent.get_state(on_thread()).values["messages"] if m.type == "ai"]
        assert text == "".join(reply.text for reply in replies)
        assert json.loads(calls) == replies[0].tool_calls[0]["args"]


def test_what_a_tool_streams_is_cleaned_at_any_cut(run):
    @tool
    def tail(runtime: ToolRuntime) -> str:
        """Follow a log."""
        for piece in ("from kim@", "example", ".com"):
            runtime.emit_output_delta(piece)
        return "ok"

    agent = agent_with(ScriptedModel([tool_call("tail"), "done"]), PIIMiddleware(), tools=[tail])
    events = run.stream(agent, "go", stream_mode="tools")
    assert "".join(event.get("delta", "") for event in events) == "from [REDACTED_EMAIL]"
