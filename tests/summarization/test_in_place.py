"""The agent's own model writes the summary, from the prefix that its provider has cached."""

import re

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

import langchain_middlewares as ours
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.long_runs import PLAN, TASK, chat, marks, read, read_by, reads
from tests.providers.clients import CLIENTS, Client
from tests.support import Runner, on_thread, stopped_by


def is_in_place(call):
    return "Pause the task" in call.text


def is_transcript(call):
    return "<messages>" in call.text


def script(replies, in_place="Gist."):
    replies = iter(replies)

    def answer(call):
        if is_in_place(call):
            return in_place
        return "Gist." if is_transcript(call) else next(replies, "done")

    return answer


def summarization(model, **options):
    options = {"trigger": ("messages", 9), "keep": ("messages", 2), **options}
    return ours.SummarizationMiddleware(model, **options)


@pytest.mark.parametrize("kind", CLIENTS)
def test_each_provider_is_sent_its_last_request_again(providers, kind):
    client = Client(providers, kind, script([tool_call("write_todos", todos=PLAN), *reads(4, 50)]))
    stack = [summarization(client.model), ours.TodoListMiddleware()]
    stack.append(dynamic_prompt(lambda request: "Be brief."))
    result = Runner("invoke")(create_agent(client.model, [read], middleware=stack), TASK)
    assert providers.refusals == [] and "Gist." in result["messages"][1].text
    assert list(map(is_in_place, client.calls)) == [False] * 4 + [True, False, False]
    last, asked = client.calls[3:5]
    assert (asked.tools, asked.settings) == (last.tools, last.settings)
    assert asked.text.startswith(last.text)
    if kind != "chained":  # There, the provider holds the prefix.
        key = next(key for key in ("messages", "input", "contents") if key in client.requests[3])
        before, again = client.requests[3:5]
        assert again[key][: len(before[key]) - 1] == before[key][:-1]
        assert {**again, key: None} == {**before, key: None}


def test_the_call_is_marked_charged_and_kept_from_the_stream_and_the_limits(run, order):
    class Sources(BaseCallbackHandler):
        def on_chat_model_start(self, *args, metadata, **details):
            sources.append(metadata.get("lc_source"))

    sources, model = [], ScriptedModel(script(reads(9, 5)), count_tokens=lambda _: 5)
    limit = ours.ModelCallLimitMiddleware(run_limit=5, exit_behavior="answer")
    stack = [summarization(model), limit, ours.BudgetMiddleware(run_tokens=10**6)]
    agent = create_agent(model, [read], middleware=order(stack), checkpointer=InMemorySaver())
    streamed = run.stream(agent, TASK, config={"callbacks": [Sources()]})
    assert "Gist" not in "".join(chunk.text for chunk, _ in streamed)
    assert sources == [None] * 4 + ["summarization", None]
    assert is_in_place(model.calls[4]) and "Answer now" not in model.calls[4].text
    state = agent.get_state(on_thread()).values
    assert (state["run_spend"]["tokens"], stopped_by(state)) == (60, limit.name)


@pytest.mark.parametrize(
    "reply",
    [
        tool_call("read", page=99),
        "",
        AIMessage("It began", response_metadata={"finish_reason": "length"}),
        ValueError(),
    ],
)
def test_a_model_that_does_not_comply_is_given_a_transcript(run, reply):
    model = ScriptedModel(script(reads(4, 5), in_place=reply))
    result = run(create_agent(model, [read], middleware=[summarization(model)]), TASK)
    assert is_transcript(model.calls[5]) and result["messages"][1].text.endswith("Gist.")
    assert "MARK99X" not in str(result)


def test_a_transcript_brings_back_what_was_cleared(run):
    model = ScriptedModel(script(reads(4)))
    editing = ours.ContextEditingMiddleware(edits=[ours.ClearToolUsesEdit(100, keep=1)])
    run(create_agent(model, [read], middleware=[summarization(model), editing]), TASK)
    assert is_transcript(model.calls[4]) and len(marks(model.calls[4].text)) == 3


def test_a_forced_answer_or_a_prompt_of_ones_own_needs_a_transcript(run):
    schema = {"title": "Answer", "type": "object", "properties": {}}
    model = ScriptedModel(script([tool_call("Answer")]))
    stack = [summarization(model)]
    run(create_agent(model, middleware=stack, response_format=ToolStrategy(schema)), chat(4))
    stack = [summarization(model, summary_prompt="In Korean: <messages>{messages}")]
    run(create_agent(model, middleware=stack), chat(4))
    assert list(map(is_transcript, model.calls)) == [True, False] * 2


def test_a_model_given_by_name_is_the_agents_own(run, openai, monkeypatch):
    openai.model(script([]), name="named")
    monkeypatch.setenv("OPENAI_BASE_URL", openai.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    run(create_agent("openai:named", middleware=[summarization("openai:named")]), chat(4))
    assert list(map(is_in_place, openai.calls_to("named"))) == [True, False]


def test_a_selector_offers_the_last_turns_tools_for_the_summary(run, shop):
    model = ScriptedModel(script([]))
    picks = [tool_call("ToolSelectionResponse", tools=[name]) for name in ("lookup", "refund")]
    selector = ours.LLMToolSelectorMiddleware(model=ScriptedModel(picks), max_tools=1)
    agent = shop.agent(model, summarization(model), selector)
    run(agent, chat(3))
    run(agent, "Refund it")
    assert [call.tool_names[1:] for call in model.calls] == [["lookup"], ["lookup"], ["refund"]]


@pytest.mark.parametrize("strategy", ["pseudonymize", "redact"])
def test_pii_rules_cover_the_call_and_do_not_stream_it(run, order, strategy):
    def echo(call):
        return f"Gist of {re.search(r'\[\w*EMAIL\w*\]', call.text)[0]}"

    model = ScriptedModel(script(reads(4, 5), in_place=echo))
    pii = ours.PIIMiddleware("email", strategy=strategy, apply_to_output=strategy == "redact")
    agent = create_agent(model, [read], middleware=order([pii, summarization(model)]))
    streamed = run.stream(agent, "I am kim@example.com")
    assert "Gist" not in "".join(chunk.text for chunk, _ in streamed)
    assert model.calls[4].text.startswith(model.calls[3].text) and is_in_place(model.calls[4])
    assert "Gist of [" in model.calls[5].text and "example.com" not in read_by(model)
