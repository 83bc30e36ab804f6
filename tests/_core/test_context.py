"""Summaries, clearing and the plan together, in every order and beside other layers."""

import itertools
import random
import re

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares import AgentMiddleware, LLMToolSelectorMiddleware
from langchain_middlewares._core.boundary.guards import PrivacyGuard
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares.context_editing import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_middlewares.pii.content import Walker
from langchain_middlewares.summarization import SummarizationMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from langchain_middlewares.todo_list import TodoListMiddleware
from tests.long_runs import (
    PLAN,
    TASK,
    chat,
    marks,
    prefix_rewrites,
    prose,
    provider,
    read,
    read_by,
    reads,
    size_of,
    summarizer,
)
from tests.providers.scripts import Fault
from tests.support import assert_valid_history, on_thread

WRITE = tool_call("write_todos", todos=PLAN)


def trio(writer, clear_at=4000, **options):
    edit = ClearToolUsesEdit(clear_at, clear_tool_inputs=True)
    return [
        SummarizationMiddleware(writer, **options),
        ContextEditingMiddleware(edits=[edit]),
        TodoListMiddleware(),
    ]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_every_order_keeps_the_task_the_plan_and_a_steady_prefix(run, order):
    model, writer = provider([WRITE, *reads(40)], 8000, usage=size_of), summarizer()
    stack = trio(writer, trigger=[("messages", 40), ("tokens", 5000)], keep=("messages", 4))
    result = run(create_agent(model, [read], middleware=[stack[i] for i in order]), TASK)
    assert all(TASK in call.text and "보고서 읽기" in call.text for call in model.calls[1:])
    assert len(writer.calls) == 2, "clearing alone keeps the request under the token trigger"
    assert len(marks(read_by(writer) + str(result))) == 40 and "[cleared]" not in read_by(writer)
    assert prefix_rewrites(model) <= 11


def test_a_thousand_steps_in_an_8k_window_keep_the_task_and_the_plan(run):
    steps = 299 if run.is_async else 999  # Both share one body, and a thousand steps are slow.
    model, writer = provider([WRITE, *reads(steps, 150)], 8000), summarizer(8000)
    result = run(create_agent(model, [read], middleware=trio(writer, 5000)), TASK)
    assert len(model.calls) == steps + 2 and result["todos"] == PLAN
    assert all(call.messages[1].text == TASK for call in model.calls)
    assert all("보고서 읽기" in call.text for call in model.calls[1:])
    assert len(marks(read_by(writer) + str(result))) == steps


def random_history(rng):
    numbers = itertools.count(1000)
    image = {"type": "image", "base64": "QUJD" * 500, "mime_type": "image/png"}

    def text(*sizes):
        filler = rng.choice([prose, lambda n, _: "긴 보고서 " * (n // 4)])
        return f"MARK{next(numbers)}X {filler(rng.choice(sizes), 0)} MARK{next(numbers)}X"

    def content(*sizes):
        return (
            [{"type": "text", "text": text(*sizes)}, image] if rng.random() < 0.1 else text(*sizes)
        )

    messages = [SystemMessage("Be brief.")] * rng.randrange(2)
    for _ in range(rng.randint(1, 4)):
        messages.append(HumanMessage(content(5, 300)))
        for _ in range(rng.randrange(6)):
            ids = [f"call{next(numbers)}" for _ in range(rng.choice([1, 1, 2, 7]))]
            thought = [{"type": "reasoning", "reasoning": text(5, 200)}] * rng.randrange(2)
            calls = [{"name": "read", "args": {}, "id": key} for key in ids]
            messages.append(AIMessage(thought, tool_calls=calls))
            messages += [ToolMessage(content(5, 99, 99, 900, 12_000), tool_call_id=i) for i in ids]
        messages += [AIMessage(text(5, 500))] * rng.randrange(2)
    return messages


@pytest.mark.parametrize("seed", range(25))
def test_random_histories_stay_valid_fit_and_lose_nothing(run, seed):
    rng = random.Random(seed)
    history, window, declared = random_history(rng), rng.choice([6000, 16_000]), seed % 3 > 0
    steps = [reads(rng.randint(1, 3), rng.choice([9, 900, 9000]), 10 * n) for n in range(4)]
    model, writer = provider(steps, window, declared=declared), summarizer(rng.choice([3000, None]))
    keep = rng.choice([("messages", 1), ("messages", 20), ("tokens", 2000)])
    stack = rng.sample(trio(writer, rng.choice([3000, 10**6]), keep=keep), 3)
    everything = marks(str(history)) | {f"MARK{c['args']['page']}X" for s in steps for c in s}
    task = [message for message in history if message.type == "human"][-1].content

    result = run(create_agent(model, [read], middleware=stack), {"messages": history})

    assert_valid_history(result["messages"])
    assert marks(str(result)) | marks(read_by(writer)) == everything
    assert all(any(m.content == task for m in call.messages) for call in model.calls)
    assert sum("SUMMARY" in message.text for message in result["messages"]) <= 1
    assert not declared or max(map(size_of, model.calls)) <= window


def test_an_outer_retry_pays_for_one_summary(run):
    model, writer = provider([ConnectionError(), ConnectionError()], 8000), summarizer()
    stack = [langchain.ModelRetryMiddleware(initial_delay=0), *trio(writer)]
    result = run(create_agent(model, middleware=stack), chat(14))
    assert len(writer.calls) == 1 and model.calls[0].messages == model.calls[2].messages
    assert result["messages"][:-1] == model.calls[2].messages[1:]


@pytest.mark.parametrize("fallback_first", [True, False])
def test_a_fallback_with_a_smaller_window_gets_a_request_that_fits(run, fallback_first):
    down, small = provider(itertools.repeat(ConnectionError()), 16_000), provider([], 3000)
    writer = summarizer()
    stack = [langchain.ModelFallbackMiddleware(small), SummarizationMiddleware(writer)]
    result = run(create_agent(down, middleware=stack[:: 1 if fallback_first else -1]), chat(28))
    assert result["messages"][:-1] == small.calls[-1].messages
    assert len(marks(read_by(writer) + str(result))) == 28
    assert sum(len(marks(call.text)) for call in writer.calls) == len(marks(read_by(writer)))


def test_a_fallback_with_no_profile_uses_the_first_models_window_for_fractions(run):
    stack = [
        langchain.ModelFallbackMiddleware(provider([])),
        SummarizationMiddleware(summarizer(), trigger=("fraction", 0.5)),
    ]
    agent = create_agent(provider([ConnectionError()], 8000), middleware=stack)
    assert run(agent, "hi")["messages"][-1].text == "done"


@pytest.mark.parametrize("key", [None, "mine"])
def test_messages_that_another_layer_adds_to_the_request_stay(run, key):
    class Adds(AgentMiddleware):
        async def around_model(self, request, handler, io):
            before, after = HumanMessage("Background", id=key), HumanMessage("Be careful")
            return await handler(request.override(messages=[before, *request.messages, after]))

    model = provider(reads(12), 4000)
    stack = [Adds(), SummarizationMiddleware(summarizer())]
    result = run(create_agent(model, [read], middleware=stack), TASK)
    assert all(word in model.calls[-1].text for word in ("Background", "careful", "SUMMARY", TASK))
    assert "Background" not in str(result) and result["messages"][0].text == TASK


def test_the_summarizer_reads_what_langchains_editor_has_cleared(run):
    writer = summarizer()
    stack = [
        langchain.ContextEditingMiddleware(edits=[langchain.ClearToolUsesEdit(trigger=10)]),
        SummarizationMiddleware(writer, trigger=("messages", 16), keep=("messages", 2)),
    ]
    run(create_agent(provider(reads(8)), [read], middleware=stack), TASK)
    assert len(marks(read_by(writer))) == 7


class HidesSecrets(PrivacyGuard, StackMember, Walker):
    def text(self, text, label=""):
        return re.sub(r"secret-\d{30}", "[HIDDEN]", text)

    def _conceal(self, step, value):
        return self.data(value)


@pytest.mark.parametrize("place", range(4))
def test_no_private_value_or_part_of_one_gets_past_a_guard(run, place):
    secret = "secret-" + "7" * 30

    def leak(times: int) -> str:
        """Return private values."""
        return f"{secret} " * times

    todos = [{"content": secret, "status": "pending"}]
    script = [tool_call("write_todos", todos=todos), tool_call("leak", times=9000)]
    script += [lambda call: tool_call("recall_tool_result", ref=call.messages[-1].tool_call_id)]
    model, writer = provider([*script, *[tool_call("leak", times=50)] * 9], 8000), summarizer()
    stack = trio(writer, trigger=("messages", 14), keep=("messages", 2))
    stack[1] = ContextEditingMiddleware(edits=[ClearToolUsesEdit(500)], recall_tool=True)
    stack.insert(place, HidesSecrets())
    run(create_agent(model, [leak], middleware=stack), TASK)
    assert all(part in read_by(model) for part in ("omitted", "Characters 0 to", "- [pending]"))
    seen = read_by(model) + read_by(writer)
    assert not re.search(r"secret-|7{9}", seen)


def test_a_model_that_counts_at_its_provider_is_sent_no_private_value(run, order):
    counted = []

    class Counting(ScriptedModel):
        def get_num_tokens_from_messages(self, messages, tools=None):
            counted.extend(message.text for message in messages)
            return 1

    stack = order([ContextEditingMiddleware(token_count_method="model"), HidesSecrets()])
    run(create_agent(Counting(["done"]), middleware=stack), "secret-" + "7" * 30)
    assert counted == ["[HIDDEN]"]


def test_tools_that_a_selector_hides_do_not_count(run, order):
    wordy = [
        StructuredTool.from_function(lambda: "", name=f"wordy{n}", description=prose(500, n))
        for n in range(10)
    ]
    picks = ScriptedModel([tool_call("ToolSelectionResponse", tools=["read"])])
    model, writer = provider(reads(12), usage=size_of), summarizer()
    stack = [*trio(writer, 5000, trigger=("tokens", 6000), keep=("messages", 2))]
    stack.append(LLMToolSelectorMiddleware(model=picks))
    run(create_agent(model, [read, *wordy], middleware=order(stack)), TASK)
    assert not writer.calls and prefix_rewrites(model) == 1
    assert 4400 < max(map(size_of, model.calls)) <= 5000


def test_a_korean_run_through_chat_openai(run, openai, order):
    task = "주문 내역을 모두 읽고, 늦은 배송을 {표}로 정리해 주세요."
    replies = iter([WRITE, *(tool_call("orders", page=page) for page in range(30)), "끝났습니다."])

    def orders(page: int) -> str:
        """주문 내역을 읽는다."""
        return f"MARK{page}X " + "배송이 사흘 늦었습니다. " * (3000 if page == 9 else 40)

    def reply(call):
        return Fault(400, "context_length_exceeded") if size_of(call) > 6000 else next(replies)

    writer = openai.model(["지금까지의 요약"], name="writer", repeat_last=True)
    stack = order(trio(writer, trigger=("messages", 24), keep=("messages", 4)))
    agent = create_agent(
        openai.model(reply), [orders], middleware=stack, checkpointer=InMemorySaver()
    )
    streamed = [chunk.text for chunk, _ in run.stream(agent, task) if chunk.type != "tool"]
    assert "".join(streamed) == "끝났습니다."
    sent = [str(body["messages"]) for body in openai.requests_to("test-model")]
    assert all(task in body and "보고서 읽기" in body for body in sent[1:])
    assert all(any(part in body for body in sent) for part in ("요약", "[cleared]", "omitted"))
    summarized = str(openai.requests_to("writer"))
    assert len(marks(summarized + str(agent.get_state(on_thread()).values))) == 30
    assert summarized.count("사흘") > 3000


def test_inside_a_deep_agent_with_its_delta_channel(run):
    from deepagents import create_deep_agent

    model, writer = provider([WRITE, *reads(30)], 16_000), summarizer()
    stack = trio(writer, 9000, trigger=("messages", 24), keep=("messages", 4))
    agent = create_deep_agent(model, [read], middleware=stack, checkpointer=InMemorySaver())
    result = run(agent, TASK)
    replayed = agent.get_state(on_thread()).values["messages"]
    assert replayed == result["messages"] and replayed[0].text == TASK
    assert [m.text for m in replayed[:-1]][:2] == [m.text for m in model.calls[-1].messages[1:3]]
    assert "SUMMARY" in replayed[1].text and "보고서 읽기" in model.calls[-1].text
    assert len(marks(read_by(writer) + str(replayed))) == 30
    assert_valid_history(run(agent, "Thanks")["messages"])
