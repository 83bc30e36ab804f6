"""Recovery from each way in which a provider refuses a request for its size."""

import pytest
from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares import SummarizationMiddleware
from langchain_middlewares.testing import tool_call
from tests.long_runs import TASK, chat, read, reads, size_of, summarizer
from tests.providers.scripts import Fault

IMAGE = {"type": "image", "base64": "QUJD" * 25_000, "mime_type": "image/png"}


def screenshot() -> list:
    """Take a screenshot."""
    return [{"type": "text", "text": "The screen:"}, IMAGE]


def agent_with(model, writer):
    stack = [SummarizationMiddleware(writer, keep_history=True)]
    return create_agent(model, [read, screenshot], middleware=stack, checkpointer=InMemorySaver())


def taking_images(providers, most, replies):
    replies = iter(replies)

    def answer(call):
        if str(providers.requests[-1]).count(IMAGE["base64"]) > most:
            return Fault(413, "request_too_large", "Request exceeds the maximum size")
        return next(replies, "done")

    return providers.model(answer, wire="anthropic")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "request (40000 tokens) exceeds the available context size (2000 tokens)"),
        (400, "This model's maximum context length is 2000 tokens. However, you requested 40000"),
        (400, "input length and `max_tokens` exceed context limit: 40000 + 1000 > 3000"),
    ],
)
def test_a_stated_window_is_met_at_once_and_then_kept_to(run, openai, status, message):
    replies, refused = iter(reads(10)), []

    def answer(call):
        if size_of(call) <= 2000:
            return next(replies, "done")
        refused.append(call)
        return Fault(status, message=message)

    result = run(agent_with(openai.model(answer), summarizer()), chat(40))
    assert result["messages"][-1].text == "done" and len(refused) == 1


def test_ollama_is_never_sent_more_than_num_ctx(run, providers):
    model = providers.model([*reads(10), "done"], name="small", wire="ollama", num_ctx=3000)
    run(agent_with(model, summarizer()), TASK)
    calls = providers.calls_to("small")
    assert max(map(size_of, calls)) < 3000 and "SUMMARY" in calls[-1].text


@pytest.mark.parametrize("side_by_side", [1, 8])
def test_piled_up_images_give_way_to_the_newest(run, providers, side_by_side):
    shots = [[tool_call("screenshot") for _ in range(side_by_side)]] * (8 // side_by_side)
    writer = summarizer()
    agent = agent_with(taking_images(providers, 3, shots), writer)
    run(agent, TASK)
    sent = len(providers.requests)
    result = run(agent, "And now?")
    assert len(providers.requests) == sent + 1 and not writer.calls
    assert str(result).count(IMAGE["base64"]) == 8
    last = str(providers.requests[-1])
    assert last.rindex("It is left out") < last.index(IMAGE["base64"])


def test_the_users_own_images_are_not_dropped_until_the_next_turn(run, providers):
    agent = agent_with(taking_images(providers, 1, []), summarizer())
    with pytest.raises(ContextOverflowError, match="Shorten the last message"):
        run(agent, {"messages": [HumanMessage([IMAGE, IMAGE])]})
    result = run(agent, {"messages": [HumanMessage([IMAGE])]})
    assert result["messages"][-1].text == "done"
    assert str(providers.requests[-1]).count(IMAGE["base64"]) == 1


def test_a_413_for_text_is_met_with_a_summary(run, openai):
    model = openai.model(lambda call: Fault(413) if len(call.text) > 9000 else "done")
    assert run(agent_with(model, summarizer()), chat(10))["messages"][-1].text == "done"
