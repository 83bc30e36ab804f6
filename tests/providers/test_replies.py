"""Replies that were cut off, are malformed, or have ids that cannot be used."""

import json

import pytest
from langchain.agents.structured_output import ToolStrategy
from pydantic import BaseModel

import langchain_middlewares as ours
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.providers.clients import CLIENTS, Client, turn
from tests.providers.scripts import Call, says
from tests.support import Runner, assert_valid_history, decide, stopped_by, tool_results

invoke = Runner("invoke")
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


class Answer(BaseModel):
    numbers: list[int]


def any_of_ours():
    return ours.ModelRetryMiddleware()


def cut(call):
    return says("", Call("delete_user", '{"user": "kim'), finish="length")


def refunds(*ids):
    return says("", *(Call("refund", json.dumps({"amount": n}), id) for n, id in enumerate(ids)))


@both_ways
@pytest.mark.parametrize("kind", CLIENTS)
def test_a_call_that_was_cut_off_never_runs(providers, shop, kind, streamed):
    client = Client(providers, kind, [cut, tool_call("delete_user", user="kim2"), "Done."])
    state = turn(invoke, shop.agent(client.model, any_of_ours()), "go", streamed)
    assert shop.ran == [("delete_user", "kim2")]
    assert "cut off" in client.calls[1].messages[-1].text
    assert_valid_history(state["messages"])


@pytest.mark.parametrize(
    "middleware",
    [
        lambda: ours.PIIMiddleware("email"),
        lambda: ours.TodoListMiddleware(),
        lambda: ours.ToolRetryMiddleware(),
        lambda: ours.ToolCallLimitMiddleware(run_limit=1),
        lambda: ours.HumanInTheLoopMiddleware({"delete_user": True}),
    ],
)
def test_any_one_of_ours_keeps_it_from_running(providers, shop, run, middleware):
    client = Client(providers, "openai", [cut, tool_call("lookup", order=1), "Done."])
    assert (
        turn(run, shop.agent(client.model, middleware()), "go", True)["messages"][-1].text
        == "Done."
    )
    assert shop.ran == [("lookup", 1)]


def test_text_that_was_cut_off_is_still_the_answer(providers, shop, run):
    client = Client(providers, "openai", [says("It is la", finish="length")])
    assert run(shop.agent(client.model, any_of_ours()), "go")["messages"][-1].text == "It is la"


@pytest.mark.parametrize("tools", [True, False])
def test_a_model_that_is_always_cut_off_ends_the_run(providers, shop, run, tools):
    client = Client(providers, "openai", cut)
    options = {} if tools else {"tools": [], "response_format": ToolStrategy(Answer)}
    agent = shop.agent(client.model, any_of_ours(), **options)
    for turns in (1, 2):
        state = run(agent, "go")
        assert stopped_by(state) == "reply_check"
        assert "max_tokens" in state["messages"][-1].text
        assert len(client.calls) == 3 * turns
    assert_valid_history(state["messages"])


def test_structured_output_that_was_cut_off_is_not_the_result(providers, shop, run):
    partial = says("", Call("Answer", '{"numbers": [1, 2'), finish="length")
    client = Client(providers, "anthropic", [partial, tool_call("Answer", numbers=[1, 2, 3])])
    agent = shop.agent(client.model, any_of_ours(), response_format=ToolStrategy(Answer))
    assert turn(run, agent, "go", True)["structured_response"] == Answer(numbers=[1, 2, 3])


@both_ways
@pytest.mark.parametrize("kind", ["openai", "mistral", "azure", "responses", "chained"])
def test_broken_arguments_are_answered_and_never_sent_back(providers, shop, run, kind, streamed):
    broken = says("", Call("refund", "amount=7}"), Call("lookup", '{"order": 1}'))
    alone = says("", Call("refund", "amount=7}"))
    client = Client(providers, kind, [broken, alone, tool_call("refund", amount=7), "Done."])
    state = turn(run, shop.agent(client.model, any_of_ours()), "go", streamed)
    assert shop.ran == [("lookup", 1), ("refund", 7)]
    assert "not valid JSON" in client.calls[2].messages[-1].text
    assert "amount=7" not in json.dumps(client.requests)
    assert_valid_history(state["messages"])


@pytest.mark.parametrize("arguments", ['{"user": "kim', '{"user": "kim"}{"user": "lee"}'])
@pytest.mark.parametrize("kind", ["openai", "responses", "anthropic", "anthropic-v1", "bedrock"])
def test_streamed_arguments_that_only_look_whole_never_run(providers, shop, run, kind, arguments):
    """The server gives no sign of it, and LangChain makes a call for "kim" of both."""
    broken = says("", Call("delete_user", arguments), Call("lookup", '{"order": 1}'))
    client = Client(providers, kind, [broken, "Done."])
    state = turn(run, shop.agent(client.model, any_of_ours()), "go", streamed=True)
    assert shop.ran == [("lookup", 1)]
    assert "not valid JSON" in client.calls[1].text
    assert_valid_history(state["messages"])


@both_ways
@pytest.mark.parametrize("arguments", ["user=kim}", '{"user": "kim'])
def test_a_model_whose_arguments_stay_broken_ends_the_run(
    providers, shop, run, arguments, streamed
):
    client = Client(providers, "openai", lambda call: says("", Call("delete_user", arguments)))
    state = turn(run, shop.agent(client.model, any_of_ours()), "go", streamed)
    assert (stopped_by(state), len(client.calls), shop.ran) == ("reply_check", 3, [])
    assert_valid_history(state["messages"])


@both_ways
@pytest.mark.parametrize(
    ("kind", "finish"), [("gemini", "MALFORMED_FUNCTION_CALL"), ("bedrock", "malformed_tool_use")]
)
def test_a_reply_that_lost_its_call_is_asked_for_again(providers, shop, kind, finish, streamed):
    client = Client(providers, kind, [says(finish=finish), "Done."], thinks=False)
    state = turn(invoke, shop.agent(client.model, ours.TodoListMiddleware()), "go", streamed)
    assert [message.text for message in state["messages"]] == ["go", "Done."]


def test_a_spare_takes_over_from_a_model_whose_calls_stay_malformed(providers, shop, run, order):
    client = Client(providers, "gemini", lambda call: says(finish="MALFORMED_FUNCTION_CALL"))
    stack = order([ours.ModelFallbackMiddleware(ScriptedModel(["Spare."])), any_of_ours()])
    assert run(shop.agent(client.model, *stack), "go")["messages"][-1].text == "Spare."
    assert len(client.calls) == 3


ODD_IDS = pytest.mark.parametrize("id", ["same", "", None], ids=["repeated", "empty", "null"])


@both_ways
@ODD_IDS
def test_parallel_calls_with_one_id_each_get_their_result(providers, shop, run, id, streamed):
    client = Client(providers, "openai", [refunds(id, id, id), refunds(id), "Done."])
    state = turn(run, shop.agent(client.model, ours.ToolRetryMiddleware()), "go", streamed)
    assert sorted(shop.ran) == [("refund", n) for n in (0, 0, 1, 2)]
    assert len(tool_results(state)) == 4
    sent = [message.text for message in client.calls[-1].messages if message.type == "tool"]
    assert sent == [f"refunded {n}" for n in (0, 1, 2, 0)]


@ODD_IDS
def test_they_count_one_by_one_under_a_limit(providers, shop, run, id):
    client = Client(providers, "openai", [refunds(id, id, id, id), "Done."])
    run(shop.agent(client.model, ours.ToolCallLimitMiddleware(run_limit=1)), "go")
    assert shop.ran == [("refund", 0)]


@ODD_IDS
def test_they_each_get_their_own_decision(providers, shop, run, id):
    client = Client(providers, "openai", [refunds(id, id), "Done."])
    agent = shop.agent(client.model, ours.HumanInTheLoopMiddleware({"refund": True}))
    run(agent, "go")
    run(agent, decide("reject", "approve"))
    assert shop.ran == [("refund", 1)]


def test_a_lone_empty_id_stays_in_state(providers, shop, run):
    client = Client(providers, "openai", [refunds(""), "Done."])
    state = run(shop.agent(client.model, any_of_ours()), "go")
    assert state["messages"][1].tool_calls[0]["id"] == state["messages"][2].tool_call_id == ""


def test_structured_output_with_a_null_id_is_read(providers, shop, run):
    client = Client(providers, "openai", [says("", Call("Answer", '{"numbers": [1]}', None))])
    agent = shop.agent(client.model, any_of_ours(), response_format=ToolStrategy(Answer))
    assert run(agent, "go")["structured_response"] == Answer(numbers=[1])
