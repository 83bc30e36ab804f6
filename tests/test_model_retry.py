import asyncio
import logging
import time
from email.utils import formatdate

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.exceptions import ModelError, ModelRateLimitError
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from openai import APIStatusError
from pydantic import BaseModel

from langchain_middlewares import ModelFallbackMiddleware, ModelRetryMiddleware
from langchain_middlewares.testing import ScriptedModel
from tests.providers.scripts import BrokenStream, Fault, slow
from tests.support import node_hook, stopped_by

pytestmark = pytest.mark.usefixtures("waits")


class Verdict(BaseModel):
    """The verdict."""

    late: bool


def retrying(model, **options):
    return create_agent(model, middleware=[ModelRetryMiddleware(**options)])


def test_backs_off_and_logs_no_text(run, openai, waits, caplog):
    model = openai.model([Fault(503, message="private"), Fault(429), Fault(500), "ok"])
    with caplog.at_level(logging.INFO, "langchain_middlewares"):
        result = run(retrying(model, max_retries=3, jitter=False, max_delay=3), "hi")
    assert result["messages"][-1].text == "ok"
    assert waits == [1, 2, 3]
    assert [record.facts["status"] for record in caplog.records] == [503, 429, 500]
    assert "private" not in caplog.text


def test_jitter_stays_within_a_quarter_and_under_the_cap(run, waits):
    run(retrying(ScriptedModel([OSError()] * 30 + ["ok"]), max_retries=30, max_delay=8), "hi")
    assert 0.75 <= waits[0] <= 1.25
    assert len(set(waits)) > 3
    assert max(waits) <= 8


def test_raises_when_retries_run_out(run, openai):
    with pytest.raises(ModelError):
        run(retrying(openai.model([Fault(503)] * 3)), "hi")
    assert len(openai.requests) == 3


def test_continue_gives_a_marked_message_without_credentials(run):
    model = ScriptedModel([OSError("https://api.test/v1?key=hunter2")], repeat_last=True)
    result = run(retrying(model, on_failure="continue"), "hi")
    assert result["messages"][-1].text == (
        "Model call failed after 3 attempts with OSError: https://api.test/v1?key=***"
    )
    assert stopped_by(result) == "ModelRetryMiddleware"


def test_continue_cannot_loop_on_structured_output(run):
    def agent(*others):
        retry = ModelRetryMiddleware(max_retries=0, on_failure=lambda error: "sorry")
        model = ScriptedModel([OSError()] * 2)
        return create_agent(
            model, middleware=[retry, *others], response_format=ToolStrategy(Verdict)
        )

    for others in ([], [node_hook("after_model", lambda _: None)]):
        messages = run(agent(*others), "hi")["messages"]
        assert [message.text for message in messages] == ["hi", "sorry"]
    with pytest.raises(OSError):
        run(agent(node_hook("after_model", lambda _: {"jump_to": "model"})), "hi")


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"Retry-After": "20"},
        lambda: {"retry-after-ms": "20000", "Retry-After": "1"},
        lambda: {"Retry-After": formatdate(time.time() + 20, usegmt=True)},
    ],
)
def test_waits_as_long_as_the_server_asks(run, openai, waits, headers):
    run(retrying(openai.model([lambda _: Fault(429, headers=headers()), "ok"])), "hi")
    assert waits == [pytest.approx(20, abs=3)]


def test_gives_up_at_once_beyond_max_delay(run, openai, waits):
    with pytest.raises(ModelRateLimitError):
        run(retrying(openai.model([Fault(429, headers={"Retry-After": "600"})])), "hi")
    assert waits == []


def test_an_unreadable_retry_after_means_backoff(run, openai, waits):
    run(
        retrying(openai.model([Fault(429, headers={"Retry-After": "soon"}), "ok"]), jitter=False),
        "hi",
    )
    assert waits == [1]


@pytest.mark.parametrize(
    "fault",
    [
        Fault(429, "insufficient_quota"),
        Fault(400, "context_length_exceeded"),
        *(Fault(status) for status in (400, 401, 402, 404, 413, 422)),
    ],
)
def test_permanent_errors_are_not_retried(run, openai, fault):
    with pytest.raises(APIStatusError):
        run(retrying(openai.model([fault]), on_failure="continue"), "hi")
    assert len(openai.requests) == 1


def test_a_bare_class_retries_that_class_only(run):
    model = ScriptedModel([TimeoutError(), KeyError()])
    with pytest.raises(KeyError):
        run(retrying(model, retry_on=TimeoutError), "hi")
    assert len(model.calls) == 2


def test_a_slow_attempt_times_out(run, openai):
    model = openai.model([slow(5, "late"), "ok"], repeat_last=True)
    assert run(retrying(model, timeout=1, max_retries=4), "hi")["messages"][-1].text == "ok"


def test_a_restarted_stream_has_a_new_id_in_the_same_step(run, openai):
    chunks = run.stream(retrying(openai.model([BrokenStream("Hel"), "Hello"])), "hi")
    texts = {}
    for chunk, _ in chunks:
        texts[chunk.id] = texts.get(chunk.id, "") + chunk.text
    assert list(texts.values()) == ["Hel", "Hello"]
    assert len({metadata["langgraph_step"] for _, metadata in chunks}) == 1


def test_sdk_retries_multiply_ours(run, openai):
    model = openai.model(
        [Fault(503, headers={"retry-after-ms": "1"})], repeat_last=True, max_retries=2
    )
    with pytest.raises(ModelError):
        run(retrying(model), "hi")
    assert len(openai.requests) == 9


def guards():
    spare = ScriptedModel([])
    return [ModelRetryMiddleware(retry_on=Exception, timeout=60), ModelFallbackMiddleware(spare)]


def test_interrupts_pass_through(run, order):
    model = ScriptedModel(lambda _: interrupt("ok?"))
    agent = create_agent(model, middleware=order(guards()), checkpointer=InMemorySaver())
    assert run(agent, "hi")["__interrupt__"]
    assert len(model.calls) == 1
    assert run(agent, Command(resume="yes"))["messages"][-1].text == "yes"


def test_cancellation_passes_through(openai, order):
    agent = create_agent(openai.model([slow(5, "late")]), middleware=order(guards()))

    async def cancel():
        running = asyncio.create_task(agent.ainvoke({"messages": ["hi"]}))
        while not openai.requests:
            await asyncio.sleep(0.01)
        running.cancel()
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert len(openai.requests) == 1


def test_overrides(run, waits):
    class Custom(ModelRetryMiddleware):
        def should_retry(self, error):
            return isinstance(error, PermissionError)

        def delay(self, error, attempts):
            return 7

    run(create_agent(ScriptedModel([PermissionError(), "ok"]), middleware=[Custom()]), "hi")
    assert waits == [7]


@pytest.mark.parametrize(
    "options",
    [
        {"max_retries": -1},
        {"on_failure": "raise"},
        {"retry_on": "x"},
        {"retry_on": int},
        {"timeout": 0},
    ],
)
def test_wrong_options_fail_in_the_constructor(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        ModelRetryMiddleware(**options)
