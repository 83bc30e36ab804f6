import logging

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares.summarization import SummarizationMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.long_runs import (
    TASK,
    chat,
    events,
    marks,
    prefix_rewrites,
    prose,
    provider,
    read,
    read_by,
    reads,
    size_of,
    summarizer,
    tool_round,
)
from tests.providers.scripts import Fault
from tests.support import (
    assert_takes_arguments_of,
    assert_valid_history,
    loop_nodes,
    on_thread,
    tool_results,
)


def agent_with(model, writer, **options):
    middleware = SummarizationMiddleware(writer, **options)
    return create_agent(model, [read], middleware=[middleware], checkpointer=InMemorySaver())


def texts(result):
    return [message.text for message in result["messages"]]


def test_it_is_a_drop_in_with_no_node():
    assert_takes_arguments_of(SummarizationMiddleware, langchain.SummarizationMiddleware)
    assert SummarizationMiddleware(summarizer()).name == "SummarizationMiddleware"
    assert not loop_nodes(agent_with(provider([]), summarizer()))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"triger": ("tokens", 1)}, TypeError, "triger"),
        ({"trigger": 4000}, TypeError, "pairs"),
        ({"trigger": ("token", 1)}, ValueError, "token"),
        ({"trigger": ("tokens", 0)}, ValueError, "greater than 0"),
        ({"trigger": {"messages": True}}, ValueError, "whole number"),
        ({"trigger": [{}]}, ValueError, "at least one"),
        ({"trigger": ("fraction", 80)}, ValueError, "up to 1"),
        ({"keep": 20}, TypeError, "keep"),
        ({"summary_prompt": "Summarize."}, ValueError, "{messages}"),
        ({"summary_prompt": '{messages} as {"a": 1}'}, ValueError, "twice"),
        ({"trim_tokens_to_summarize": 0}, ValueError, "trim_tokens"),
        ({"token_counter": 3}, TypeError, "token_counter"),
        ({"summarizer": 3}, TypeError, "summarizer"),
    ],
)
def test_a_wrong_option_fails_in_the_constructor(options, error, words):
    with pytest.raises(error, match=words):
        SummarizationMiddleware(summarizer(), **options)


def test_one_long_turn_gets_a_real_summary_and_keeps_its_request(run, caplog):
    caplog.set_level(logging.INFO, "langchain_middlewares")
    model, writer = provider(reads(45)), summarizer()
    result = run(agent_with(model, writer, trigger=("tokens", 20_000)), TASK)
    task, summary, *rest = result["messages"]
    assert task.text == TASK and summary.text.endswith("SUMMARY1X")
    assert summary.additional_kwargs == {"lc_source": "summarization"}
    assert len(marks(read_by(writer)) | marks(str(rest))) == 45
    assert model.calls[-1].messages == result["messages"][:-1]
    assert (prefix_rewrites(model), events(caplog)) == (1, ["summarizing", "summarized"])


def test_a_second_summary_builds_on_the_first_and_replaces_it(run):
    writer = summarizer()
    agent = agent_with(provider(reads(12)), writer, trigger=("tokens", 3000), keep=("messages", 2))
    result = run(agent, TASK)
    assert len(writer.calls) == 2 and "SUMMARY1X" in writer.calls[1].text
    assert [text[-9:] for text in texts(result) if "SUMMARY" in text] == ["SUMMARY2X"]


@pytest.mark.parametrize("options", [{}, {"trigger": ("fraction", 0.8)}])
def test_it_fires_at_80_percent_of_the_agents_window(run, options):
    model = provider(reads(25), 10_000)
    run(agent_with(model, summarizer(1_000_000), **options), TASK)
    assert 7_400 < max(map(size_of, model.calls)) < 8_000
    assert "SUMMARY" in model.calls[-1].text


def test_a_fraction_uses_the_given_models_window_if_the_agents_is_unknown(run):
    agent = agent_with(
        provider([]), summarizer(4000), trigger=("fraction", 0.5), keep=("fraction", 0.1)
    )
    assert len(run(agent, chat(5))["messages"]) == 4


def test_a_fraction_of_no_window_is_a_clear_error(run):
    with pytest.raises(ValueError, match="max_input_tokens"):
        run(agent_with(provider([]), summarizer(), trigger=("fraction", 0.5)), "hi")


@pytest.mark.parametrize(
    ("trigger", "fires"),
    [
        (("messages", 11), True),
        (("messages", 12), False),
        (["messages", 11], True),
        ({"messages": 11, "tokens": 2000}, True),
        ({"messages": 11, "tokens": 4000}, False),
        ([("messages", 12), {"tokens": 2000}], True),
        ([], False),
        (None, False),
    ],
)
def test_triggers(run, trigger, fires):
    writer = summarizer()
    run(agent_with(provider([]), writer, trigger=trigger, keep=("messages", 2)), chat(5))
    assert bool(writer.calls) == fires


@pytest.mark.parametrize(
    ("keep", "pages"),
    [(("messages", 1), 3), (("messages", 4), 3), (("messages", 5), 4), (("tokens", 2400), 4)],
)
def test_the_kept_tail_never_parts_a_call_from_its_result(run, keep, pages):
    history = [HumanMessage(TASK), *tool_round(0), *tool_round(1), *tool_round(2, 3, 4)]
    agent = agent_with(provider([]), summarizer(), trigger=("messages", 5), keep=keep)
    result = run(agent, {"messages": history})
    assert_valid_history(result["messages"])
    assert len(tool_results(result)) == pages


def test_a_custom_counter_measures_the_trigger_and_the_tail(run):
    agent = agent_with(
        provider([]), summarizer(), trigger=("tokens", 11), keep=("tokens", 3), token_counter=len
    )
    assert len(run(agent, chat(4), "short")["messages"]) == 10
    assert len(run(agent, chat(5), "long")["messages"]) == 1 + 3 + 1


@pytest.mark.parametrize("part", ["system_prompt", "tools"])
def test_the_system_prompt_and_tool_schemas_count(run, part):
    wordy = StructuredTool.from_function(lambda: "", name="wordy", description=prose(3000))
    writer = summarizer()
    middleware = SummarizationMiddleware(writer, trigger=("tokens", 3000), keep=("messages", 1))
    options = {part: [wordy] if part == "tools" else prose(3000)}
    run(create_agent(provider([]), middleware=[middleware], **options), chat(2, 10))
    assert writer.calls


@pytest.mark.parametrize("factor", [1.5, 5])
def test_reported_usage_corrects_the_count(run, factor):
    model = provider(reads(20, 100), usage=lambda call: factor * size_of(call))
    run(agent_with(model, summarizer(), trigger=("tokens", 3000), keep=("messages", 2)), TASK)
    assert 2500 < max(factor * size_of(call) for call in model.calls) < 3400


def test_usage_that_is_too_low_does_not_delay_a_summary(run):
    model = provider(reads(12), usage=lambda _: 1)
    run(agent_with(model, summarizer(), trigger=("tokens", 3000), keep=("messages", 2)), TASK)
    assert max(map(size_of, model.calls)) < 3000


@pytest.mark.parametrize("trigger", [("tokens", 3000), ("tokens", 5700), ("messages", 10)])
def test_a_tail_near_or_above_the_trigger_does_not_thrash(run, trigger):
    writer = summarizer()
    run(agent_with(provider(reads(30)), writer, trigger=trigger), TASK)
    assert 1 <= len(writer.calls) <= 3


def test_system_messages_stay(run):
    history = [SystemMessage("Answer in Korean."), *chat(5)["messages"]]
    agent = agent_with(provider([]), summarizer(), trigger=("messages", 4), keep=("messages", 1))
    kept = texts(run(agent, {"messages": history}))
    assert (kept[0], kept[1][-9:], kept[2]) == ("Answer in Korean.", "SUMMARY1X", TASK)


def test_overrides(run):
    class Mine(SummarizationMiddleware):
        def must_keep(self, message):
            return "MARK1X" in message.text

        def format_messages(self, messages):
            return super().format_messages(messages).replace("Reply", "Answer")

    writer = summarizer()
    middleware = Mine(writer, trigger=("messages", 4), keep=("messages", 1))
    history = [HumanMessage(TASK), *tool_round(0), *tool_round(1), AIMessage("Reply"), "Go on"]
    result = run(create_agent(provider([]), middleware=[middleware]), {"messages": history})
    assert marks(str(result)) == {"MARK1X"} and "Answer" in read_by(writer)
    assert_valid_history(result["messages"])


def test_the_summary_stays_out_of_the_users_stream(run):
    agent = agent_with(provider([]), summarizer(), trigger=("messages", 4), keep=("messages", 1))
    streamed = [chunk for chunk, _ in run.stream(agent, chat(5))]
    assert {chunk.type for chunk in streamed} == {"AIMessageChunk"}
    assert "".join(chunk.text for chunk in streamed) == "done"
    assert "SUMMARY1X" in agent.get_state(on_thread()).values["messages"][0].text


def test_dangling_and_malformed_calls_leave_no_stray_result(run):
    malformed = AIMessage("", invalid_tool_calls=[{"name": "read", "args": "{", "id": "bad"}])
    call, result = tool_round(1)
    history = [
        "Hi",
        tool_round(0)[0],
        "Well?",
        malformed,
        call,
        "Wait",
        result,
        result.model_copy(),
    ]
    agent = agent_with(provider([]), summarizer(), trigger=("messages", 4), keep=("messages", 1))
    assert_valid_history(run(agent, {"messages": [*history, TASK]})["messages"])
    assert [message.type for message in run(agent, "Again")["messages"]] == ["human", "human", "ai"]


class TestOverflow:
    @pytest.mark.parametrize("declared", [True, False])
    def test_the_history_is_compacted_and_the_call_is_tried_again(self, run, declared):
        model = provider(reads(30), 6000, declared=False)
        model.profile = {"max_input_tokens": 50_000} if declared else None
        writer = summarizer()
        result = run(agent_with(model, writer), TASK)
        assert (texts(result)[0], texts(result)[-1]) == (TASK, "done")
        assert len(marks(read_by(writer) + str(result))) == 30

    def test_openais_error_code_counts_as_one(self, run, openai):
        def reply(call):
            too_long = count_tokens_approximately(call.messages) > 3000
            return Fault(400, "context_length_exceeded") if too_long else "done"

        agent = agent_with(openai.model(reply), openai.model(["Gist."], name="writer"))
        kept = texts(run(agent, chat(10)))
        assert kept[0].endswith("Gist.") and kept[-1] == "done"

    def test_tries_are_bounded_and_state_is_left_whole(self, run):
        model = ScriptedModel([ContextOverflowError("too long")], repeat_last=True)
        agent = agent_with(model, summarizer())
        with pytest.raises(ContextOverflowError, match="even with the history summarized"):
            run(agent, chat(40))
        assert 2 <= len(model.calls) <= 5
        assert len(agent.get_state(on_thread()).values["messages"]) == 81

    def test_a_request_too_long_in_itself_fails_clearly_and_the_thread_lives(self, run):
        model, writer = provider([], 4000), summarizer(4000)
        agent = agent_with(model, writer)
        with pytest.raises(ContextOverflowError, match="Shorten the last message"):
            run(agent, f"{prose(9000)} MARK1X")
        assert len(model.calls) == 1
        assert texts(run(agent, "Then sum it up."))[1:] == ["Then sum it up.", "done"]
        assert "MARK1X" in read_by(writer)

    def test_arguments_too_long_for_the_window_are_summarized(self, run):
        writer = summarizer()
        call = tool_call("read", page=1, tokens=5, note=f"{prose(9000)} MARK2X")
        assert texts(run(agent_with(provider([call], 4000), writer), TASK))[::2] == [TASK, "done"]
        assert marks(read_by(writer)) == {"MARK1X", "MARK2X"}


class TestLongResults:
    @pytest.mark.parametrize("declared", [True, False])
    def test_the_request_shows_head_and_tail_and_state_keeps_it_whole(self, run, declared):
        model, writer = provider(reads(1, 200_000), 128_000, declared=declared), summarizer()
        agent = agent_with(model, writer)
        run(agent, TASK)
        result = run(agent, "And then?")
        assert len(model.calls) == (3 if declared else 4) and not writer.calls
        shown = model.calls[-1].messages[2].text
        assert shown.startswith("MARK0X") and shown.endswith("END0X") and "omitted" in shown
        assert shown == model.calls[-2].messages[2].text
        assert tool_results(result)[0].text == read.func(0, 200_000)

    def test_a_long_result_that_fits_is_shown_whole(self, run):
        model = provider(reads(1, 8500), 10_000)
        run(agent_with(model, summarizer()), TASK)
        assert model.calls[-1].messages[-1].text == read.func(0, 8500)

    def test_parallel_results_share_the_room_and_short_ones_stay_whole(self, run):
        model = provider([[*reads(5, 3000), *reads(1, 50, start=5)]], 8000)
        run(agent_with(model, summarizer()), TASK)
        assert len(model.calls) == 2
        shown = model.calls[-1].messages[2:]
        assert ["omitted" in message.text for message in shown] == [True] * 5 + [False]

    def test_media_beside_the_text_stays(self, run):
        image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
        call, result = tool_round(0)
        result.content = [{"type": "text", "text": prose(20_000)}, image]
        model = provider([], 8000)
        run(agent_with(model, summarizer()), {"messages": [TASK, call, result]})
        assert model.calls[0].messages[-1].content[1] == image

    def test_the_summarizer_later_reads_all_of_it(self, run):
        call, result = tool_round(0)
        result.content = "\n".join(f"MARK{n}X {prose(100, n)}" for n in range(100, 300))
        writer = summarizer(8000)
        agent = agent_with(provider(reads(12), 8000), writer)
        run(agent, {"messages": [TASK, call, result]})
        assert marks(result.text) <= marks(read_by(writer))
        assert agent.get_state(on_thread()).values["summarization"] == {
            "SummarizationMiddleware": {}
        }
