import gc
import logging
import re
import weakref

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares._core.record.stopping import stop_message
from langchain_middlewares._core.view.tokens import count_messages
from langchain_middlewares.context_editing import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_middlewares.summarization import SummarizationMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.long_runs import (
    TASK,
    events,
    marks,
    prefix_rewrites,
    prose,
    provider,
    read,
    reads,
    size_of,
    summarizer,
    tool_round,
)
from tests.pii.samples import in_parent
from tests.support import assert_takes_arguments_of, loop_nodes, node_hook, tool_results


def agent_with(model, *edits, saver=None, **options):
    middleware = [ContextEditingMiddleware(edits=edits, **options)]
    return create_agent(model, [read], middleware=middleware, checkpointer=saver or InMemorySaver())


def history(rounds):
    return {"messages": [TASK, *(m for page in range(rounds) for m in tool_round(page))]}


def shown(model):
    return [m.text[:6] for m in model.calls[-1].messages if m.type == "tool"]


def test_it_is_a_drop_in_with_no_node():
    assert_takes_arguments_of(ContextEditingMiddleware, langchain.ContextEditingMiddleware)
    assert_takes_arguments_of(ClearToolUsesEdit, langchain.ClearToolUsesEdit)
    assert ContextEditingMiddleware().edits == [ClearToolUsesEdit(100_000, 0, 3)]
    assert not ContextEditingMiddleware().tools
    assert not loop_nodes(agent_with(provider([])))


@pytest.mark.parametrize(
    "build",
    [
        lambda: ClearToolUsesEdit(trigger=("tokens", 5)),
        lambda: ClearToolUsesEdit(keep=-1),
        lambda: ClearToolUsesEdit(exclude_tools="read"),
        lambda: ClearToolUsesEdit(placeholder=None),
        lambda: ContextEditingMiddleware(edits=[ClearToolUsesEdit]),
        lambda: ContextEditingMiddleware(token_count_method="exact"),
        lambda: ContextEditingMiddleware(token_counter=5),
    ],
)
def test_a_wrong_option_fails_in_the_constructor(build):
    with pytest.raises((TypeError, ValueError)):
        build()


def test_old_results_are_cleared_in_the_request_only(run):
    model = provider([])
    result = run(
        agent_with(model, ClearToolUsesEdit(2000, keep=2, placeholder="[gone]")), history(5)
    )
    assert shown(model) == ["[gone]"] * 3 + ["MARK3X", "MARK4X"]
    assert model.calls[0].messages[2].response_metadata["context_editing"] == {
        "cleared": True,
        "strategy": "clear_tool_uses",
    }
    assert len(marks(str(result))) == 5 and set(result) == {"messages"}


def test_below_the_trigger_nothing_changes(run):
    model = provider([])
    result = run(agent_with(model, ClearToolUsesEdit(3000)), history(5))
    assert model.calls[0].messages == result["messages"][:-1]


@pytest.mark.parametrize("usage", [None, size_of])
@pytest.mark.parametrize(
    ("options", "batches"),
    [
        ({"trigger": 10_000}, 2),
        ({"trigger": 10_000, "clear_tool_inputs": True}, 2),
        ({"trigger": 10_000, "clear_at_least": 1}, 5),
        ({"trigger": 1000}, 11),
    ],
)
def test_it_clears_in_batches_and_the_prefix_holds_between_them(
    run, options, batches, usage, caplog
):
    caplog.set_level(logging.INFO, "langchain_middlewares")
    model = provider(reads(40), usage=usage)
    run(agent_with(model, ClearToolUsesEdit(**options)), TASK)
    assert 2 <= prefix_rewrites(model) == len(events(caplog)) <= batches
    assert max(map(size_of, model.calls)) <= max(options["trigger"], 6000)


def test_what_was_cleared_stays_cleared_for_another_worker(run):
    saver, model = InMemorySaver(), provider([])
    run(agent_with(model, ClearToolUsesEdit(2000), saver=saver), history(5))
    run(agent_with(model, ClearToolUsesEdit(2000), saver=saver), "And now?")
    assert shown(model)[:3] == ["[clear", "[clear", "MARK2X"] and prefix_rewrites(model) == 0
    run(agent_with(model, ClearToolUsesEdit(9000), saver=saver), history(5), "other")
    assert "[clear" not in shown(model)


def test_an_unread_result_is_never_cleared(run):
    model = provider([reads(22), *reads(1, start=22)])
    run(agent_with(model, ClearToolUsesEdit(1000)), TASK)
    assert len(marks(model.calls[1].text)) == 22
    assert marks(model.calls[2].text) == {"MARK20X", "MARK21X", "MARK22X"}


def test_a_stop_message_is_no_sign_that_results_were_read(run):
    model = provider([])
    messages = [TASK, *tool_round(0, 1), stop_message("limit", "Stopped."), "Go on"]
    run(agent_with(model, ClearToolUsesEdit(10, keep=0)), {"messages": messages})
    assert shown(model) == ["MARK0X", "MARK1X"]


def test_clear_at_least_stops_early(run):
    model = provider([])
    run(agent_with(model, ClearToolUsesEdit(5000, clear_at_least=2400, keep=0)), history(10))
    assert shown(model).count("[clear") == 5


def test_excluded_tools_stay_and_a_misspelt_one_is_an_error(run):
    model = provider([])
    messages = {"messages": [TASK, *tool_round(0), *tool_round(1, name="other"), AIMessage("ok")]}
    run(agent_with(model, ClearToolUsesEdit(10, keep=0, exclude_tools=["read"])), messages)
    assert shown(model) == ["MARK0X", "[clear"]
    with pytest.raises(ValueError, match="Did you mean 'read'"):
        run(agent_with(model, ClearToolUsesEdit(exclude_tools=["Read"])), "hi")


def test_inputs_are_cleared_wherever_a_provider_keeps_them(run):
    call, *results = tool_round(0, 1, 2)
    call.content = [
        {"type": "tool_use", "id": "call0", "name": "read", "input": {"page": 0}},
        {"type": "function_call", "id": "fc", "call_id": "call1", "arguments": '{"page": 1}'},
    ]
    model = provider([])
    agent = agent_with(model, ClearToolUsesEdit(10, keep=1, clear_tool_inputs=True))
    result = run(agent, {"messages": [TASK, call, *results, AIMessage("ok"), "More"]})
    sent = model.calls[0].messages[1]
    assert [c["args"] for c in sent.tool_calls] == [{}, {}, {"page": 2}]
    assert (sent.content[0]["input"], sent.content[1]["arguments"]) == ({}, "{}")
    assert result["messages"][1].tool_calls[0]["args"] == {"page": 0}


def test_call_ids_that_repeat_do_not_clear_a_new_result(run):
    model = provider([{**call, "id": "call_0"} for call in reads(8)])
    run(agent_with(model, ClearToolUsesEdit(2000, keep=1)), TASK)
    assert all(call.messages[-1].text.startswith("MARK") for call in model.calls[1:])
    assert shown(model)[0] == "[clear"


@pytest.mark.parametrize("task", [2000, 2700])
@pytest.mark.parametrize("declared", [True, False])
def test_a_small_batch_does_not_wait_when_the_window_is_nearly_full(run, declared, task):
    model = provider(reads(10), 5000, declared=declared)
    result = run(agent_with(model, ClearToolUsesEdit(3000)), prose(task))
    assert result["messages"][-1].text == "done"
    assert (len(model.calls) == 11) == declared


def test_an_overflow_that_clearing_cannot_help_is_raised(run):
    model = provider([], 100)
    with pytest.raises(ContextOverflowError):
        run(agent_with(model), prose(500))
    assert len(model.calls) == 1


def test_other_ways_to_count(run):
    class Counting(ScriptedModel):
        def get_num_tokens_from_messages(self, messages, tools=None):
            assert tools == [read]
            return 10**6

    model = Counting(["done"], repeat_last=True)
    run(agent_with(model, token_count_method="model"), history(4))
    assert shown(model)[0] == "[clear"
    run(agent_with(model, ClearToolUsesEdit(9), token_counter=len), history(4))
    assert shown(model)[0] == "MARK0X"


def test_only_what_changes_is_copied_and_only_once(run):
    model = provider(reads(2, 5, start=5))
    result = run(agent_with(model, ClearToolUsesEdit(2000)), history(5))
    first, last = model.calls[-2].messages, model.calls[-1].messages
    assert [a is b for a, b in zip(last, result["messages"], strict=False)].count(False) == 2
    assert first[2] is last[2]


def test_a_message_replaced_between_steps_is_shown_as_it_now_is(run):
    def correct(state):
        if len(state["messages"]) > 12:
            return {"messages": [state["messages"][8].model_copy(update={"content": "Corrected"})]}
        return None

    model = provider(reads(3, 5, start=5))
    stack = [ContextEditingMiddleware(edits=[ClearToolUsesEdit(2000)])]
    stack.append(node_hook("before_model", correct))
    run(create_agent(model, [read], middleware=stack), history(5))
    assert shown(model)[:5] == ["[clear", "[clear", "MARK2X", "Correc", "MARK4X"]


def test_a_finished_history_is_not_kept_alive(run):
    model = ScriptedModel([*reads(8), "done"])
    stack = [ContextEditingMiddleware(edits=[ClearToolUsesEdit(2000)])]
    result = run(create_agent(model, [read], middleware=stack), TASK)
    watched = list(map(weakref.ref, [*result["messages"], *model.calls[-1].messages]))
    del model, result
    gc.collect()
    assert not any(message() for message in watched)


def test_a_custom_edit_cannot_damage_state(run):
    class Careless:
        def apply(self, messages, *, count_tokens):
            assert count_tokens(messages) > 1000
            messages[0].content[0]["text"] = "changed"
            messages[1].tool_calls[0]["args"].clear()
            messages[2].artifact["rows"].clear()
            del messages[-1]

    call, first, second = tool_round(0, 1)
    first.artifact = {"rows": [1]}
    model = provider([])
    messages = [HumanMessage([{"type": "text", "text": TASK}]), call, first, second]
    kept = run(agent_with(model, Careless()), {"messages": messages})["messages"]
    assert model.calls[0].messages[0].text == "changed"
    assert (kept[0].text, kept[1].tool_calls[0]["args"]) == (TASK, {"page": 0})
    assert kept[2].artifact == {"rows": [1]} and kept[3].text.startswith("MARK1X")


def test_a_custom_edit_cannot_damage_an_artifact_of_any_type(run):
    class Table:
        def __init__(self):
            self.rows = [1]

        def __eq__(self, other):
            raise ValueError("ambiguous, as with an array")

    class Careless:
        def apply(self, messages, *, count_tokens):
            messages[-1].artifact.rows.clear()

    call, result = tool_round(0)
    result.artifact = Table()
    agent = create_agent(provider([]), middleware=[ContextEditingMiddleware(edits=[Careless()])])
    assert run(agent, {"messages": [TASK, call, result]})["messages"][2].artifact.rows == [1]


def test_a_custom_edit_counts_its_own_changes_and_every_tool(run):
    class Trims:
        def apply(self, messages, *, count_tokens):
            for message in messages:
                if message.type == "tool" and count_tokens(messages) > 4000:
                    message.content = "gone"

    wordy = StructuredTool.from_function(lambda: "", name="wordy", description=prose(2000))
    model, stack = provider(reads(12), usage=size_of), [ContextEditingMiddleware(edits=[Trims()])]
    run(create_agent(model, [read, wordy], middleware=stack), TASK)
    assert size_of(model.calls[-1]) > 3400 and max(map(size_of, model.calls)) <= 4000


def test_results_that_cost_far_more_than_they_seem_to_are_cleared_in_time(run):
    def billed(call):
        return size_of(call) + 20_000 * len(marks(call.text))  # Each is a long PDF, say.

    model = provider(reads(30), usage=billed)
    run(agent_with(model, ClearToolUsesEdit(150_000)), TASK)
    assert max(map(billed, model.calls)) < 190_000 and prefix_rewrites(model) <= 6


def test_langchains_own_edit_works_and_its_clearing_lasts(run):
    model = provider(reads(20))
    run(agent_with(model, langchain.ClearToolUsesEdit(trigger=6000)), TASK)
    assert prefix_rewrites(model) == 2


def test_overrides(run):
    class OddPages(ClearToolUsesEdit):
        def should_clear(self, call, result):
            return call["args"]["page"] % 2 == 1

    class Mine(ContextEditingMiddleware):
        def edits_for(self, request):
            return [OddPages(10, keep=0)]

    model = provider([])
    run(create_agent(model, middleware=[Mine()]), history(3))
    assert shown(model) == ["MARK0X", "[clear", "MARK2X"]


class TestRecall:
    @staticmethod
    def follow(hint):
        ref, offset = re.findall(r'ref="(\w+)"(?:, offset=(\d+))?', hint)[-1]
        return tool_call("recall_tool_result", ref=ref, offset=int(offset or 0), length=1000)

    def test_the_model_pages_through_a_cleared_result(self, run):
        def reply(call):
            if len(model.calls) == 1:
                return self.follow(call.messages[2].text)
            last = call.messages[-1].text
            return self.follow(last) if "Next:" in last else "done"

        model = ScriptedModel(reply)
        result = run(agent_with(model, ClearToolUsesEdit(2000), recall_tool=True), history(5))
        pages = [page.text.rpartition("\n")[0] for page in tool_results(result)[5:]]
        assert len(pages) == 3 and "".join(pages) == read.func(0)

    def test_it_goes_on_from_the_head_of_a_shortened_result(self, run):
        model = provider([*reads(1, 20_000), lambda call: self.follow(call.text)], 8000)
        stack = [SummarizationMiddleware(summarizer()), ContextEditingMiddleware(recall_tool=True)]
        whole, page = tool_results(run(create_agent(model, [read], middleware=stack), TASK))
        head = model.calls[1].messages[-1].text.partition("\n")[0]
        assert whole.text.startswith(head + page.text[:1000])

    @pytest.mark.parametrize(
        ("args", "words"),
        [
            ({"ref": "nope"}, "No result has"),
            ({"ref": "call0", "offset": -1}, "offset must be"),
            ({"ref": "call0", "offset": 10**6}, "offset must be"),
            ({"ref": "call0", "length": 0}, "length at least"),
        ],
    )
    def test_a_bad_call_gets_an_error_that_the_model_can_read(self, run, args, words):
        model = provider([tool_call("recall_tool_result", **args)])
        answer = tool_results(run(agent_with(model, recall_tool=True), history(1)))[-1]
        assert answer.status == "error" and words in answer.text


def test_a_thread_that_stays_above_the_trigger_is_not_searched_at_each_step(run):
    class Counting(ClearToolUsesEdit):
        def should_clear(self, call, result):
            asked.append(result.id)
            return True

    asked = []
    old = [message for page in range(200) for message in tool_round(page, tokens=20)]
    model = provider(reads(8, 20, start=200))
    editing = ContextEditingMiddleware(edits=[Counting(500, keep=1)])
    run(create_agent(model, [read], middleware=[editing]), {"messages": [TASK, *old]})
    assert len(asked) == 199 and model.calls[-1].text.count("[cleared]") == 199


def test_a_parent_graph_clears_in_the_same_batches(run):
    def requests(build):
        model = ScriptedModel(
            lambda call: "ok" if call.messages[-1].type == "tool" else tool_call("read", page=1)
        )
        edit = ClearToolUsesEdit(trigger=4 * count_messages(tool_round(1)), keep=1)
        graph = build(model, ContextEditingMiddleware(edits=[edit]))
        for _ in range(8):
            run(graph, "go")
        return [call.text.count("[cleared]") for call in model.calls]

    alone = requests(lambda model, editing: agent_with(model, *editing.edits))
    nested = requests(lambda model, e: in_parent(create_agent(model, [read], middleware=[e])))
    assert alone[-1] and nested == alone
