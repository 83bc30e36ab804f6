from itertools import count, cycle

import pytest
from langchain_core.messages.content import create_text_block
from langchain_core.tools import tool

from langchain_middlewares import (
    HumanInTheLoopMiddleware,
    LoopDetectedError,
    LoopDetectionMiddleware,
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
    assert nudged(model).count(True) == 1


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
