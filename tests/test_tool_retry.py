import threading

import httpx
import pytest
from langchain.agents import middleware as builtin
from langchain_core.tools import StructuredTool, ToolException
from langgraph.types import Command, interrupt

from langchain_middlewares import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import Shop, decide, tool_results

pytestmark = pytest.mark.usefixtures("waits")


def charging(outcomes, *middleware, **tool_options):
    """An agent whose `charge` tool has each outcome in turn, and the list of its attempts."""
    attempts = []

    def charge():
        """Charge the card."""
        outcome = outcomes[min(len(attempts), len(outcomes) - 1)]
        attempts.append(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome() if callable(outcome) else outcome

    tools = [StructuredTool.from_function(charge, **tool_options)]
    model = ScriptedModel([tool_call("charge"), "done"])
    return Shop().agent(model, *middleware, tools=tools), attempts


def told(result):
    [message] = tool_results(result)
    return message.text


def http_error(status, **headers):
    request = httpx.Request("GET", "https://api.test/x")
    response = httpx.Response(status, request=request, headers=headers)
    return httpx.HTTPStatusError(str(status), request=request, response=response)


def test_retries_until_it_works(run, waits):
    outcomes = [OSError(), http_error(429, **{"Retry-After": "20"}), "paid"]
    agent, _ = charging(outcomes, ToolRetryMiddleware(jitter=False))
    assert told(run(agent, "go")) == "paid"
    assert waits == [1, 20]


def test_tells_the_model_when_retries_run_out(run):
    agent, _ = charging([OSError("down")], ToolRetryMiddleware())
    assert told(run(agent, "go")) == (
        "Tool 'charge' failed after 3 attempts with OSError: down. Please try again."
    )


@pytest.mark.parametrize("error", [http_error(404), http_error(422), FileNotFoundError("a.txt")])
def test_a_permanent_error_is_reported_without_a_retry(run, error):
    agent, attempts = charging([error], ToolRetryMiddleware())
    assert "after 1 attempt with" in told(run(agent, "go"))
    assert len(attempts) == 1


@pytest.mark.parametrize(
    ("options", "tries"),
    [({"retry_on": TimeoutError}, 1), ({"on_failure": "error"}, 3), ({"tools": ["other"]}, 1)],
)
def test_raises(run, options, tries):
    agent, attempts = charging([KeyError()], ToolRetryMiddleware(**options))
    with pytest.raises(KeyError):
        run(agent, "go")
    assert len(attempts) == tries


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(("tools", "tries"), [(None, 1), (["charge"], 3)])
def test_an_approved_call_is_retried_only_if_named(run, order, mode, tools, tries):
    gate = HumanInTheLoopMiddleware({"charge": True}, interrupt_mode=mode)
    stack = order([ToolRetryMiddleware(tools=tools, timeout=60), gate])
    agent, attempts = charging([TimeoutError()], *stack)
    run(agent, "go")
    if mode == "per_call":
        with pytest.raises(ValueError, match="aprove"):
            run(agent, Command(resume={"type": "aprove"}))
    result = run(
        agent, decide("approve") if mode == "batched" else Command(resume={"type": "approve"})
    )
    assert len(attempts) == tries
    assert ("may have taken effect" in told(result)) == (tools is None)


def test_langchains_retry_outside_the_gate_cannot_repeat_an_approved_call(run):
    retry = builtin.ToolRetryMiddleware(initial_delay=0)
    agent, attempts = charging([TimeoutError()], retry, HumanInTheLoopMiddleware({"charge": True}))
    run(agent, "go")
    assert "may have taken effect" in told(run(agent, decide("approve")))
    assert len(attempts) == 1


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("GET https://a.test/x?key=S3CRET&appid=S3CRET", "GET https://a.test/x?key=***&appid=***"),
        ("with url: /v1?sig=S3CRET (refused)", "with url: /v1?sig=*** (refused)"),
        ("postgres://admin:S3@CRET@db.test/main", "postgres://***@db.test/main"),
        ("Authorization: Bearer S3CRET.S3CRET", "Authorization: Bearer ***"),
        ("{'X-Api-Key': 'S3CRET', 'n': 1}", "{'X-Api-Key': '***', 'n': 1}"),
        ("Authorization: KakaoAK S3CRETS3CRET", "Authorization: KakaoAK ***"),
        ("{'Authorization': 'S3CRETS3CRET'}", "{'Authorization': '***'}"),
        ("authorization: required permission", "authorization: required permission"),
        ("{'serviceKey': 'S3CRET', 'sortKey': 'a'}", "{'serviceKey': '***', 'sortKey': 'a'}"),
        ("AccountName=a;AccountKey=S3CRET==;", "AccountName=a;AccountKey=***;"),
        ("host=db password=S3CRET port=1", "host=db password=*** port=1"),
        ("키sk-S3CRETS3CRETS3CRET가 틀림", "키***가 틀림"),
        ("https://t.test/bot123:S3CRET/send", "https://t.test/bot***/send"),
        (
            "basic validation of task-specification-file",
            "basic validation of task-specification-file",
        ),
    ],
)
def test_credentials_are_removed(run, text, clean):
    agent, _ = charging([OSError(text)], ToolRetryMiddleware(on_failure=str))
    assert told(run(agent, "go")) == clean


def test_credentials_are_removed_from_an_error_that_the_tool_handled(run):
    error = ToolException("https://a.test/?key=S3CRET")
    agent, _ = charging([error], ToolRetryMiddleware(), handle_tool_error=True)
    assert told(run(agent, "go")) == "https://a.test/?key=***"


def test_a_slow_attempt_times_out(run):
    released = threading.Event()
    outcomes = [lambda: released.wait(30), lambda: released.set() or "paid"]
    agent, _ = charging(outcomes, ToolRetryMiddleware(timeout=0.3))
    assert told(run(agent, "go")) == "paid"


def test_a_tools_own_interrupt_passes_through(run):
    agent, attempts = charging([lambda: interrupt("pin?")], ToolRetryMiddleware(retry_on=Exception))
    assert run(agent, "go")["__interrupt__"]
    assert len(attempts) == 1
    assert told(run(agent, Command(resume="1234"))) == "1234"


def test_tool_names_are_checked(run):
    with pytest.raises(TypeError, match="list of tools"):
        ToolRetryMiddleware(tools="charge")
    agent, _ = charging(["paid"], ToolRetryMiddleware(tools=["charges"]))
    with pytest.raises(ValueError, match="Did you mean 'charge'"):
        run(agent, "go")


def test_an_approved_call_of_an_agent_inside_the_tool_is_not_repeated(run):
    inner, attempts = charging([TimeoutError()], HumanInTheLoopMiddleware({"charge": True}))
    inner.checkpointer = None  # It pauses and resumes with the agent around it.
    agent, _ = charging([lambda: str(inner.invoke({"messages": "pay"}))], ToolRetryMiddleware())
    run(agent, "go")
    assert "may have taken effect" in told(run(agent, decide("approve")))
    assert len(attempts) == 1


def test_credentials_are_removed_from_an_error_in_content_blocks(run):
    blocks = [{"type": "text", "text": "no https://api.test/x?key=s3cret"}]
    agent, _ = charging(
        [ToolException()], ToolRetryMiddleware(), handle_tool_error=lambda _: blocks
    )
    assert told(run(agent, "go")) == "no https://api.test/x?key=***"


def test_public_attributes_are_read_as_in_langchain(run):
    retry = ToolRetryMiddleware(tools=["charge"], retry_on=KeyError)
    assert retry.tools == []
    retry.retry_on = (OSError,)
    agent, _ = charging([OSError(), "paid"], retry)
    assert told(run(agent, "go")) == "paid"
