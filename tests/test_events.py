import json
import logging
from decimal import Decimal
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.tools import tool
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider

from langchain_middlewares import EventsMiddleware, ModelRetryMiddleware, ToolRetryMiddleware, emit
from langchain_middlewares.testing import ScriptedModel, tool_call

pytestmark = pytest.mark.usefixtures("waits")


@tool
def flaky(email: str) -> str:
    """Fail."""
    raise TimeoutError(f"no answer for {email}")


def failing_agent(*middleware):
    calls = [{**tool_call("flaky", email="kim@example.com"), "id": name} for name in "ab"]
    stack = [*middleware, ToolRetryMiddleware(max_retries=1)]
    return create_agent(ScriptedModel([calls, "sorry"]), [flaky], middleware=stack)


def test_the_callback_the_stream_and_the_log_get_the_same_events(run, caplog):
    caplog.set_level(logging.INFO, "langchain_middlewares")
    events, run_id = [], uuid4()
    agent = failing_agent(EventsMiddleware(events.append, stream=True))
    streamed = run.stream(agent, "go", config={"run_id": run_id}, stream_mode="custom")
    expected = [("a", "gave up"), ("a", "retry"), ("b", "gave up"), ("b", "retry")]
    assert sorted((event.tool_call_id, event.name) for event in events) == expected
    assert sorted((record.tool_call_id, record.event) for record in caplog.records) == expected
    assert {(event.thread_id, event.run_id) for event in events} == {("main", str(run_id))}
    assert sorted(map(json.dumps, streamed)) == sorted(json.dumps(e.to_dict()) for e in events)
    assert "kim@" not in f"{streamed} {caplog.text}"


def test_nothing_is_streamed_unless_asked(run):
    assert run.stream(failing_agent(EventsMiddleware([].append)), "go", stream_mode="custom") == []


def test_a_sink_that_fails_ends_neither_the_run_nor_the_others(run, caplog):
    agent = failing_agent(EventsMiddleware(lambda event: 1 / 0, stream=True))
    assert len(run.stream(agent, "go", stream_mode="custom")) == 4
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_sub_agents_events_reach_the_parent_once(run, is_shared):
    events = []
    sink = EventsMiddleware(events.append, stream=True)
    stack = [ModelRetryMiddleware(), *([sink] if is_shared else [])]
    inner = create_agent(ScriptedModel([TimeoutError(), "ok"]), middleware=stack)

    @tool
    def delegate() -> str:
        """Ask."""
        return inner.invoke({"messages": "hi"})["messages"][-1].text

    model = ScriptedModel([{**tool_call("delegate"), "id": "outer"}, "done"])
    agent = create_agent(model, [delegate], middleware=[sink])
    streamed = run.stream(agent, "go", stream_mode="custom")
    assert [(e.name, e.thread_id, e.tool_call_id) for e in events] == [("retry", "main", "outer")]
    assert streamed == [events[0].to_dict()]


def test_a_users_hook_emits_any_facts_as_json(run, order, caplog):
    @before_model
    def audit(state, runtime):
        facts = {"cost": Decimal("0.1"), "who": "김\nx", "error": KeyError("secret")}
        emit("audit", "looked", logging.WARNING, ratio=float("nan"), tags={"a"}, **facts)

    stack = order([audit, EventsMiddleware(stream=True)])
    agent = create_agent(ScriptedModel(["hi"]), middleware=stack)
    [event] = run.stream(agent, "go", stream_mode="custom")
    facts = {"ratio": "nan", "tags": ["a"], "cost": "0.1", "who": "김\nx", "error": "KeyError"}
    assert (event["level"], event["facts"]) == ("WARNING", facts)
    assert "\n" not in caplog.records[0].getMessage()


def test_another_agents_events_stay_out(run):
    events = []
    run(create_agent(ScriptedModel(["hi"]), middleware=[EventsMiddleware(events.append)]), "go")
    run(failing_agent(), "go")
    emit("app", "started")
    assert events == []


def test_opentelemetry(run):
    exporter, provider = InMemoryLogRecordExporter(), LoggerProvider()
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    with TracerProvider().get_tracer("app").start_as_current_span("request") as span:
        run(failing_agent(EventsMiddleware(opentelemetry=provider)), "go")
    records = [finished.log_record for finished in exporter.get_finished_logs()]
    [retry] = [
        record
        for record in records
        if record.event_name == "langchain_middlewares.retry"
        and record.attributes["gen_ai.tool.call.id"] == "a"
    ]
    assert retry.attributes["gen_ai.conversation.id"] == "main"
    assert retry.attributes["error.type"] == "TimeoutError"
    assert retry.severity_number == SeverityNumber.INFO
    assert retry.span_id == span.get_span_context().span_id


def test_a_callback_that_would_never_run_is_refused():
    async def send(event):
        pass

    for wrong in (send, []):
        with pytest.raises(TypeError, match="function"):
            EventsMiddleware(wrong)
