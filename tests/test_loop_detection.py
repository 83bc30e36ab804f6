import re
from itertools import count, cycle

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages.content import create_text_block
from langchain_core.tools import StructuredTool, tool
from pydantic import BaseModel

from langchain_middlewares import (
    HumanInTheLoopMiddleware,
    LoopDetectedError,
    LoopDetectionMiddleware,
    ShellToolMiddleware,
)
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import assert_valid_history, decide, loop_nodes, node_hook, stopped_by

LOOKUP = tool_call("lookup", order=1)


def nudged(model):
    return ["repeating" in call.text for call in model.calls]


@pytest.mark.parametrize(("length", "calls"), [(1, 5), (2, 6), (3, 8), (4, 10)])
def test_a_cycle_is_nudged_and_then_stopped(run, shop, length, calls):
    orders = cycle(range(length))
    model = ScriptedModel(lambda _: tool_call("lookup", order=next(orders)))
    agent = shop.agent(model, LoopDetectionMiddleware())
    result = run(agent, "go")
    assert nudged(model) == [False] * (calls - 2) + [True] * 2
    assert stopped_by(result) == "LoopDetectionMiddleware"
    assert_valid_history(result["messages"])
    assert loop_nodes(agent) == []


def test_a_model_that_takes_the_nudge_goes_on(run, shop):
    model = ScriptedModel([LOOKUP] * 3 + [tool_call("lookup", order=2), LOOKUP, "done"])
    assert not stopped_by(run(shop.agent(model, LoopDetectionMiddleware()), "go"))
    assert [call.text.count("repeating") for call in model.calls] == [0, 0, 0, 1, 1, 1]


class IgnoresResults(LoopDetectionMiddleware):
    def fingerprint(self, call, result):
        return call["name"]


@pytest.mark.parametrize(
    ("kind", "stops"), [(LoopDetectionMiddleware, False), (IgnoresResults, True)]
)
def test_polling_whose_result_changes_is_no_loop(run, shop, kind, stops):
    progress = count()

    @tool
    def poll() -> int:
        """Poll."""
        return next(progress)

    model = ScriptedModel([tool_call("poll")] * 15 + ["done"])
    assert bool(stopped_by(run(shop.agent(model, kind(), tools=[poll]), "go"))) == stops


def test_each_turn_starts_afresh(run, shop):
    model = ScriptedModel([LOOKUP, LOOKUP, "late"] * 4)
    agent = shop.agent(model, LoopDetectionMiddleware())
    for _ in range(4):
        run(agent, "and now?")
    assert not any(nudged(model))


def test_ignored_tools_may_repeat(run, shop):
    model = ScriptedModel([LOOKUP] * 8 + ["done"])
    assert not stopped_by(
        run(shop.agent(model, LoopDetectionMiddleware(ignore_tools=["lookup"])), "go")
    )


def test_repeated_rejections_are_a_loop(run, shop, order):
    stack = order([LoopDetectionMiddleware(), HumanInTheLoopMiddleware({"lookup": True})])
    agent = shop.agent(ScriptedModel([LOOKUP] * 5), *stack)
    result = run(agent, "go")
    while "__interrupt__" in result:
        result = run(agent, decide("reject"))
    assert stopped_by(result)


def test_answer_and_error(run, shop):
    model = ScriptedModel(lambda call: LOOKUP if call.tools else "It is late.")
    result = run(shop.agent(model, LoopDetectionMiddleware(exit_behavior="answer")), "go")
    assert (result["messages"][-1].text, stopped_by(result)) == (
        "It is late.",
        "LoopDetectionMiddleware",
    )
    with pytest.raises(LoopDetectedError):
        run(shop.agent(model, LoopDetectionMiddleware(exit_behavior="error")), "go")


def test_a_hook_that_keeps_jumping_back_ends_in_the_error(run, shop):
    again = node_hook(
        "after_model", lambda state: {"jump_to": "model"} if stopped_by(state) else None
    )
    with pytest.raises(LoopDetectedError):
        run(shop.agent(ScriptedModel([LOOKUP] * 5), LoopDetectionMiddleware(), again), "go")


def test_the_random_ids_of_content_blocks_hide_no_loop(run, shop):
    @tool
    def search() -> list:
        """Search."""
        return [create_text_block("결과 없음")]

    model = ScriptedModel([tool_call("search")] * 5)
    assert stopped_by(run(shop.agent(model, LoopDetectionMiddleware(), tools=[search]), "go"))


def rounds_run(run, call, result, *, rounds=12, **options):
    """Play `call(n)` and `result(n)` for each round, and count those that ran."""
    numbers = count()

    def answer(**_):
        return result(next(numbers))

    calls = [call(n) for n in range(rounds)]
    schema = {"type": "object", "properties": {}}
    tools = [
        StructuredTool(name=name, description="A tool.", args_schema=schema, func=answer)
        for name in {item["name"] for item in calls}
    ]
    middleware = [LoopDetectionMiddleware(**options)]
    run(create_agent(ScriptedModel([*calls, "done"]), tools, middleware=middleware), "go")
    return next(numbers)


def bash(command, **more):
    return tool_call("bash", command=command, **more)


@pytest.mark.parametrize(
    "result",
    [
        lambda n: f"1 failed in 0.3{n}s",
        lambda n: f" 1 failed in {8 + n}.31s ".center(80, "="),
        lambda n: f"real\t{n}m3.{n}s\nTime: {n} ms, {n}.5 it/s, took {n} seconds",
        lambda n: f"2027-01-05T09:52:{n:02}.{n}Z refused\n-rw- 0 Jan  5 09:{n:02} log",
        lambda n: {"status": "queued", "timestamp": 1799142751 + n, "elapsed_ms": n * 7},
        lambda n: f"테스트 1개 실패 ({n}.2초), 오전 9시 {n}분 {n}초에 확인",
        lambda n: f"/tmp/pytest-of-me/pytest-{n}/a: <Order object at 0x7f3a5c1{n:05}>",
        lambda n: [create_text_block(f"failed in {n}ms")],
        lambda n: f"started {n}s ago\n" + "a line\n" * 20_000 + f"failed in {9 + n}s",
    ],
)
def test_timings_hide_no_loop(run, result):
    assert rounds_run(run, lambda _: bash("pytest"), result) == 5


@pytest.mark.parametrize(
    "text",
    [
        "{}% done in 3s",
        "[09:00:01] {}/50 steps",
        "{} sent, retried {} times",
        '{{"rows": {}, "elapsed": 1}}',
        "ETA {}s",
        '{{"remaining_seconds": {}}}',
        "eta: 00:00:1{}",
        "{} seconds remaining",
        "{}초 남음",
        "{}건 처리",
        "climbed {}m",
    ],
)
def test_a_number_that_advances_is_progress(run, text):
    assert rounds_run(run, lambda _: bash("status"), lambda n: text.format(n, n), rounds=8) == 8


@pytest.mark.parametrize(
    ("call", "ran"),
    [
        (lambda n: bash("pytest", description=f"Try {n}"), 5),
        (lambda n: tool_call("search", query="x", explanation=f"Try {n}"), 5),
        (lambda n: tool_call("add_task", project="a", description=f"Task {n}"), 12),
        (lambda n: tool_call("logs", since=f"09:00:{n:02}"), 12),
    ],
)
def test_only_remarks_are_left_out_of_a_call(run, call, ran):
    assert rounds_run(run, call, lambda _: "ok") == ran


@pytest.mark.parametrize(
    ("call", "ran"),
    [
        (lambda _: bash("sleep 2; cat log"), 10),
        (lambda n: bash(f"cd app && sleep {n + 0.5} && cat log"), 10),
        (lambda _: bash("python -c 'import time; time.sleep(5)'; cat log"), 10),
        (lambda n: bash("cat log" if n % 2 else "sleep 30"), 10),
        (lambda n: tool_call("status") if n % 2 else tool_call("wait", seconds=5), 10),
        (lambda _: tool_call("status", wait=30), 10),
        (lambda _: bash("kill -0 4242 && echo running"), 10),
        (lambda _: bash("jobs"), 10),
        (lambda _: bash("cat jobs/build.log"), 5),
        (lambda _: bash("sleep 0; cat log"), 5),
        (lambda _: bash("grep 'sleep 2' run.sh"), 5),
        (lambda _: tool_call("write", text="sleep 2"), 5),
        (lambda _: tool_call("waitlist"), 5),
    ],
)
def test_waiting_has_a_bound_of_its_own(run, call, ran):
    assert rounds_run(run, call, lambda _: "", max_waits=8) == ran


def test_waiting_is_no_loop_by_default(run):
    assert rounds_run(run, lambda _: bash("sleep 2; cat log"), lambda _: "", rounds=20) == 20


@pytest.mark.parametrize(("command", "calls"), [("tail {log}", 10), ("tail -f /dev/null &", 5)])
def test_polling_a_shell_job_is_waiting_and_starting_it_anew_is_not(run, tmp_path, command, calls):
    def reply(call):
        log = re.search(r"`tail (\S+)`", call.text)
        if not log:
            return tool_call("shell", command="tail -f /dev/null &")
        if len(model.calls) == 10:
            return "done"
        return tool_call("shell", command=command.format(log=log[1]))

    model, shell = ScriptedModel(reply), ShellToolMiddleware(tmp_path)
    try:
        run(create_agent(model, middleware=[shell, LoopDetectionMiddleware()]), "go")
    finally:
        shell.close()
    assert len(model.calls) == calls


class Rating(BaseModel):
    stars: int


@pytest.mark.parametrize("with_tools", [False, True])
@pytest.mark.parametrize(
    "response_format", [Rating, ToolStrategy(Rating), ToolStrategy(Rating, handle_errors="No.")]
)
def test_invalid_structured_output_that_varies_is_a_loop(run, shop, response_format, with_tools):
    model = ScriptedModel([tool_call("Rating", stars="many" * n) for n in range(1, 9)])
    agent = create_agent(
        model,
        shop.tools if with_tools else [],
        response_format=response_format,
        middleware=[LoopDetectionMiddleware()],
    )
    assert stopped_by(run(agent, "go"))
    assert nudged(model) == [False] * 3 + [True] * 2
