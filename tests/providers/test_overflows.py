"""A thread outlives each provider's way of saying that a request is too large."""

import json

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.messages.utils import count_tokens_approximately

from langchain_middlewares import production_stack
from langchain_middlewares.testing import ScriptedModel
from tests.providers.clients import Client
from tests.providers.scripts import Fault
from tests.providers.test_errors import OVERFLOWS
from tests.support import Runner

invoke = Runner("invoke")
LONG = "It rained all day, and the parcel was late. " * 60


def stack():
    return production_stack(ScriptedModel(["The gist."], repeat_last=True))


def talk(agent, turns, text=LONG):
    for _ in range(turns):
        assert invoke(agent, text)["messages"][-1].text == "Noted."


def refusing_past(window, fault, refused):
    def reply(call):
        if count_tokens_approximately(call.messages) <= window:
            return "Noted."
        refused.append(call)
        return fault

    return reply


@pytest.mark.parametrize(("wire", "fault", "window"), OVERFLOWS.values(), ids=OVERFLOWS)
def test_a_thread_goes_on_past_an_overflow(providers, shop, wire, fault, window):
    refused = []
    client = Client(providers, wire, refusing_past(3000, fault, refused))
    talk(shop.agent(client.model, *stack()), 7)
    assert refused
    assert providers.refusals == []


def test_the_window_is_learned_from_the_first_overflow(providers, shop):
    refused = []
    _, fault, window = OVERFLOWS["llama.cpp 400"]
    client = Client(providers, "mistral", refusing_past(window, fault, refused))
    talk(shop.agent(client.model, *stack()), 20)
    assert len(refused) == 1


def test_ollama_is_never_sent_more_than_its_num_ctx(providers, shop):
    client = Client(providers, "ollama", lambda call: "Noted.", num_ctx=3000)
    talk(shop.agent(client.model, *stack()), 10)
    assert max(count_tokens_approximately(call.messages) for call in client.calls) < 3000


@pytest.mark.parametrize("kind", ["openai", "anthropic", "gemini", "bedrock"])
def test_a_thread_goes_on_when_its_images_pile_up(providers, shop, kind):
    def reply(call):
        if len(json.dumps(client.requests[-1])) > 100_000:
            return Fault(413, "request_too_large", "Request exceeds the maximum size")
        return "Noted."

    client = Client(providers, kind, reply)
    agent = shop.agent(client.model, *stack())
    image = {"type": "image", "base64": "AAAA" * 7000, "mime_type": "image/png"}
    for _ in range(8):
        talk(agent, 1, {"messages": [HumanMessage([{"type": "text", "text": "And this?"}, image])]})
        assert "AAAA" * 7000 in json.dumps(client.requests[-1])
    assert len(client.requests) > 8
