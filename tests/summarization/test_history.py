"""What state, a stream and a parent graph hold once there is a summary."""

import itertools
import random

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES

import langchain_middlewares as ours
from langchain_middlewares._core.view import tokens
from langchain_middlewares.testing import ScriptedModel
from tests.long_runs import (
    TASK,
    chat,
    marks,
    prefix_rewrites,
    provider,
    read,
    read_by,
    reads,
    summarizer,
    tool_round,
)
from tests.support import assert_valid_history, on_thread


def agent_with(model, writer, *others, saver=InMemorySaver, keep_history=True):
    summarization = ours.SummarizationMiddleware(
        writer, trigger=("messages", 8), keep=("messages", 2), keep_history=keep_history
    )
    return create_agent(model, [read], middleware=[*others, summarization], checkpointer=saver())


def in_parent(agent):
    graph = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    return graph.compile(checkpointer=InMemorySaver())


def talk(run, agent, turns):
    return [run(agent, f"MARK{turn}X") for turn in range(turns)][-1]["messages"]


def shown(model):
    return [[(message.type, message.text) for message in call.messages] for call in model.calls]


def test_the_model_sees_the_same_whether_or_not_the_history_is_kept(run):
    views = []
    for keep_history in (False, True):
        rng = random.Random(1)
        script = [reply for _ in range(8) for reply in (*reads(rng.randrange(6), 5), "done")]
        model = provider(script)
        history = talk(run, agent_with(model, summarizer(), keep_history=keep_history), 8)
        views.append(shown(model))
    assert views[0] == views[1] and "SUMMARY5X" in read_by(model)
    assert [m.text for m in history if m.type == "human"] == [f"MARK{n}X" for n in range(8)]
    assert sum(message.type == "ai" for message in history) == len(script)
    assert not any("summarization" in m.response_metadata for m in model.calls[-1].messages)


@pytest.mark.parametrize("saver", [lambda: None, lambda: True])
@pytest.mark.parametrize("keep_history", [False, True])
def test_a_parent_graph_keeps_its_transcript_and_pays_for_no_more_summaries(
    run, keep_history, saver
):
    alone, nested = provider([]), provider([])
    talk(run, agent_with(alone, summarizer()), 12)
    parent = in_parent(agent_with(nested, summarizer(), saver=saver, keep_history=keep_history))
    history = talk(run, parent, 12)
    assert shown(nested) == shown(alone)
    assert [message.text for message in history[::2]] == [f"MARK{n}X" for n in range(12)]


@pytest.mark.parametrize("keep_history", [False, True])
def test_an_app_that_stores_the_messages_itself_keeps_the_summary(run, keep_history):
    writer, model = summarizer(), provider([])
    agent = agent_with(model, writer, saver=lambda: None, keep_history=keep_history)
    stored = [message.model_dump() for message in run(agent, chat(4))["messages"]]
    run(agent, {"messages": [*stored, "And then?"]})
    assert len(writer.calls) == 1 and prefix_rewrites(model) == 0


@pytest.mark.parametrize("keep_history", [False, True])
def test_every_update_is_a_dict_or_none(run, keep_history):
    agent = agent_with(provider(reads(9, 5)), summarizer(), keep_history=keep_history)
    chunks = run.stream(agent, TASK, stream_mode="updates")
    assert all(isinstance(update, dict | None) for chunk in chunks for update in chunk.values())
    replies = [chunk["model"]["messages"] for chunk in chunks if "model" in chunk]
    assert [[message.type for message in messages] for messages in replies] == [["ai"]] * 10
    assert ("SUMMARY" in str(chunks[-1])) is not keep_history


def test_the_summary_has_an_id_of_its_own(run):
    history = [HumanMessage(f"Message {n}", id=str(n)) for n in range(9)]
    agent = agent_with(provider([]), summarizer(), keep_history=False)
    summary, *rest = run(agent, {"messages": history})["messages"]
    assert summary.id not in [*map(str, range(9)), None]
    assert [message.id for message in rest[:2]] == ["7", "8"]


@pytest.mark.parametrize("deleted", range(10))
def test_the_app_may_delete_any_message(run, deleted):
    writer, model = summarizer(), provider([])
    agent = agent_with(model, writer)
    history = run(
        agent, {"messages": ["Hi", *tool_round(0), *tool_round(1), *chat(2)["messages"][1:]]}
    )
    agent.update_state(on_thread(), {"messages": [RemoveMessage(history["messages"][deleted].id)]})
    run(agent, "And then?")
    assert len(writer.calls) == 1 and "SUMMARY1X" in model.calls[-1].text
    assert not marks(model.calls[-1].text)


@pytest.mark.parametrize("left", [0, 2])
def test_a_thread_that_the_app_takes_back_forgets_its_summary(run, left):
    model = provider([])
    agent = agent_with(model, summarizer())
    history = run(agent, chat(5))["messages"]
    rewound = [RemoveMessage(REMOVE_ALL_MESSAGES), *history[:left]]
    agent.update_state(on_thread(), {"messages": rewound}, as_node="__start__")
    run(agent, "Again")
    assert model.calls[-1].messages[:-1] == history[:left]


def test_a_reply_that_another_layer_replaces_does_not_lose_the_summary(run):
    @ours.wrap_model_call
    def restyle(request, handler):
        return AIMessage(handler(request).result[0].text.upper())

    writer = summarizer()
    agent = agent_with(provider([]), writer, restyle)
    run(agent, chat(4))
    run(agent, "And then?")
    assert len(writer.calls) == 1


def test_what_an_outer_layer_hides_is_neither_read_nor_removed(run):
    @ours.wrap_model_call
    def hide(request, handler):
        return handler(request.override(messages=[m for m in request.messages if m.id != "ui"]))

    history = chat(5)["messages"]
    history.insert(2, HumanMessage("For the screen only", id="ui"))
    writer = summarizer()
    agent = agent_with(provider([]), writer, hide, keep_history=False)
    assert "screen" in str(run(agent, {"messages": history})) and "screen" not in read_by(writer)


def test_an_outer_editor_measures_the_summarized_request(run):
    editing = ours.ContextEditingMiddleware(edits=[ours.ClearToolUsesEdit(3000, keep=0)])
    model = provider(reads(20))
    assert_valid_history(run(agent_with(model, summarizer(), editing), TASK)["messages"])
    assert "[cleared]" not in read_by(model)


@pytest.mark.parametrize("trigger", [("messages", 100), ("tokens", 10**9)])
def test_a_round_reads_only_what_is_new(run, monkeypatch, trigger):
    class Watched(dict):
        def get(self, *args):
            looks.append(len(model.calls))
            return super().get(*args)

        def put(self, owner, value):
            return value

    looks, model = [], provider(reads(6, 5))
    monkeypatch.setattr(tokens, "_bounds", Watched())
    stack = [ours.SummarizationMiddleware(summarizer(), trigger=trigger, keep_history=True)]
    run(create_agent(model, [read], middleware=stack), chat(500, 1))
    assert 0 < looks.count(6) < 20


def test_the_production_stack_keeps_the_history_and_summarizes_on_its_fallback(run, waits):
    def answer(call):
        return "Gist." if "summary only" in call.messages[-1].text else "done"

    down, spare = provider(itertools.repeat(ConnectionError()), 3000), ScriptedModel(answer)
    stack = ours.production_stack(down, fallback=spare)
    result = run(create_agent(down, middleware=stack), chat(12))
    assert len(result["messages"]) == 26 and "Gist." in spare.calls[-1].text
