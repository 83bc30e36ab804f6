"""What each provider is sent after a rewrite, on a last answer, and on a move to a spare."""

import json
import sys
from itertools import permutations

import pytest
from langchain.agents.middleware import dynamic_prompt
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from pydantic import BaseModel

import langchain_middlewares as ours
from langchain_middlewares._core import view
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.providers.clients import CLIENTS, Client, can_call, turn
from tests.providers.scripts import Fault
from tests.support import Runner, on_thread, stopped_by

pytestmark = pytest.mark.filterwarnings("ignore:Tool messages")  # Bedrock's, on a last answer.

LOOKUP = tool_call("lookup", order=1)
CLAUDES = ["anthropic", "anthropic-v1", "bedrock"]
invoke = Runner("invoke")


class Answer(BaseModel):
    text: str


def any_of_ours():
    return ours.ModelCallLimitMiddleware(run_limit=50)


def thoughts(body):
    return [number for number in range(1, 9) if f"Thought {number}." in json.dumps(body)]


def setting(**settings):
    @ours.wrap_model_call
    def with_settings(request, handler):
        return handler(request.override(model_settings=settings))

    return with_settings


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", CLAUDES)
def test_thinking_is_kept_until_something_before_it_changes(providers, shop, run, kind, streamed):
    prompt = ["Be brief."]
    client = Client(providers, kind, [LOOKUP, "One."] * 3)
    agent = shop.agent(client.model, any_of_ours(), dynamic_prompt(lambda request: prompt[0]))
    turn(run, agent, "one", streamed)
    turn(run, agent, "two", streamed)
    prompt[0] = "Be kind."
    state = turn(run, agent, "three", streamed)
    assert list(map(thoughts, client.requests)) == [[], [1], [1, 2], [1, 2, 3], [], [5]]
    assert "Thought 1." in str(state["messages"][1].content)


@pytest.mark.parametrize("kind", CLAUDES)
def test_an_edit_by_the_app_costs_only_the_thinking_after_it(providers, shop, run, kind):
    client = Client(providers, kind, ["One.", "Two.", "Three.", "Four."])
    agent = shop.agent(client.model, any_of_ours())
    run(agent, "one")
    second = run(agent, "two")["messages"][2]
    agent.update_state(on_thread(), {"messages": [HumanMessage("2", id=second.id)]})
    run(agent, "three")
    run(agent, "four")
    assert list(map(thoughts, client.requests))[2:] == [[1], [1, 3]]


def test_moving_cache_marks_is_no_rewrite(providers, shop, run):
    @ours.wrap_model_call
    def mark_last(request, handler):
        *earlier, last = request.messages
        block = {"type": "text", "text": last.text, "cache_control": {"type": "ephemeral"}}
        return handler(request.override(messages=[*earlier, HumanMessage([block])]))

    client = Client(providers, "anthropic", ["One.", "Two."])
    agent = shop.agent(client.model, any_of_ours(), mark_last)
    run(agent, "one")
    run(agent, "two")
    assert thoughts(client.requests[-1]) == [1]


@pytest.mark.parametrize("kind", [*CLAUDES, "responses", "chained", "gemini"])
def test_reasoning_that_is_refused_all_the_same_is_left_out_from_then_on(providers, shop, kind):
    client = Client(providers, kind, ["One."])
    agent = shop.agent(client.model, any_of_ours())
    invoke(agent, "one")
    client = Client(providers, kind, ["Two.", "Three."])  # It has forgotten all that it signed.
    assert invoke(agent, "two")["messages"][-1].text == "Two."
    assert invoke(agent, "three")["messages"][-1].text == "Three."
    assert len(providers.refusals) == 1
    assert "One." in client.calls[-1].text


@pytest.mark.parametrize("kind", CLAUDES)
def test_a_thread_begun_without_us_goes_on(providers, shop, kind):
    client = Client(providers, kind, [LOOKUP, "One.", "Two."])
    history = invoke(shop.agent(client.model), "one")["messages"]
    agent = shop.agent(client.model, ours.TodoListMiddleware())
    assert invoke(agent, {"messages": [*history, "two"]})["messages"][-1].text == "Two."
    assert providers.refusals == []


def test_a_rewrite_breaks_the_chain_of_responses_once(providers, shop, run):
    client = Client(providers, "chained", ["One.", "Two.", "Three.", "Four."])
    writer = ScriptedModel(["The gist."])
    summary = ours.SummarizationMiddleware(writer, trigger=("messages", 5), keep=("messages", 1))
    agent = shop.agent(client.model, summary)
    for text in ("first " * 50, "second", "third", "fourth"):
        run(agent, text)
    assert ["previous_response_id" in body for body in client.requests] == [False, True] * 2
    assert "The gist." in client.calls[-1].text
    assert "first" not in client.calls[-1].text


def test_an_app_may_send_only_the_last_reply_of_a_chain(providers, shop):
    client = Client(providers, "chained", ["One.", "Two."])
    agent = shop.agent(client.model, any_of_ours(), checkpointer=None)
    reply = invoke(agent, "my name is Kim")["messages"][-1]
    invoke(agent, {"messages": [reply, "and?"]})
    assert "my name is Kim" in client.calls[-1].text


def lines_run_in_the_view(work):
    lines = []

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.startswith(view.__path__[0]):
            return None
        lines.append(event)
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(None)
    return len(lines)


@pytest.mark.parametrize("kind", ["anthropic", "mistral"])
def test_the_work_on_a_request_follows_what_is_new(providers, shop, kind):
    def work_of_a_late_round(earlier_turns):
        client = Client(providers, kind, [LOOKUP] * 4)
        stack = [
            ours.TodoListMiddleware(),
            ours.ContextEditingMiddleware(),
            *ours.production_stack(ScriptedModel([])),
        ]
        history = [("user", "Where is it?"), ("ai", "On its way.")] * earlier_turns
        steps = shop.agent(client.model, *stack).stream({"messages": [*history, "go"]}, on_thread())
        rounds = (step for step in steps if "tools" in step)
        for _ in range(3):
            next(rounds)
        return lines_run_in_the_view(lambda: next(rounds))

    assert 0 < work_of_a_late_round(100) <= work_of_a_late_round(2)


@pytest.mark.parametrize("kind", CLIENTS)
def test_a_thread_goes_on_after_errors_and_deletions(providers, shop, kind):
    script = [Fault(400), LOOKUP, Fault(400), "", LOOKUP, "Three.", "Four."]
    client = Client(providers, kind, script)
    agent = shop.agent(client.model, any_of_ours())
    for text in ("leaves a question", "leaves a result"):
        with pytest.raises(Exception, match="scripted fault"):
            invoke(agent, text)
    invoke(agent, "gets an empty reply")
    call = invoke(agent, "three")["messages"][-3]
    agent.update_state(on_thread(), {"messages": [RemoveMessage(call.id)]})
    assert invoke(agent, "four")["messages"][-1].text == "Four."
    assert providers.refusals == []
    assert client.calls[-1].text.count("order 1 is late") == 1


def last_answer(call):
    return LOOKUP if can_call(call) else '{"text": "Late."}'


@pytest.mark.parametrize("response_format", [None, ProviderStrategy(Answer)])
@pytest.mark.parametrize("kind", CLIENTS)
def test_a_last_answer_keeps_its_tools_where_they_can_be_forbidden(
    providers, shop, kind, response_format
):
    client = Client(providers, kind, last_answer)
    limit = ours.ModelCallLimitMiddleware(run_limit=2, exit_behavior="answer")
    result = invoke(shop.agent(client.model, limit, response_format=response_format), "go")
    assert (result["messages"][-1].text, stopped_by(result)) == ('{"text": "Late."}', limit.name)
    keeps = kind not in ("mistral", "bedrock", "bedrock-llama", "ollama")
    assert bool(client.calls[-1].tools) is keeps


@pytest.mark.parametrize("kind", ["openai", "azure", "mistral", "responses", "anthropic"])
def test_a_last_answer_has_no_stray_setting(providers, shop, kind):
    own = {"model_kwargs": {"parallel_tool_calls": False}} if kind != "anthropic" else {}
    client = Client(providers, kind, last_answer, **own)
    limit = ours.ModelCallLimitMiddleware(run_limit=2, exit_behavior="answer")
    result = invoke(shop.agent(client.model, limit, setting(parallel_tool_calls=False)), "go")
    assert stopped_by(result) == limit.name


def test_a_last_answer_can_still_be_structured_by_a_tool(providers, shop, run):
    client = Client(providers, "openai", [LOOKUP, tool_call("Answer", text="Late.")])
    limit = ours.ModelCallLimitMiddleware(run_limit=2, exit_behavior="answer")
    result = run(shop.agent(client.model, limit, response_format=ToolStrategy(Answer)), "go")
    assert result["structured_response"] == Answer(text="Late.")
    assert client.calls[-1].tool_names == ["Answer"]


def test_an_agent_without_tools_sends_no_empty_list(providers, shop, run):
    client = Client(providers, "openai", ['{"text": "Hi."}'])
    agent = shop.agent(client.model, any_of_ours(), tools=[], response_format=Answer)
    assert run(agent, "go")["structured_response"] == Answer(text="Hi.")


def test_a_notice_stays_in_the_view_and_out_of_the_record(providers, shop, run):
    client = Client(providers, "mistral", [LOOKUP, "Late.", "Yes."])
    agent = shop.agent(
        client.model, ours.ModelCallLimitMiddleware(run_limit=2, exit_behavior="answer")
    )
    run(agent, "go")
    state = run(agent, "sure?")
    assert "until the user's next message" in client.calls[-1].messages[2].text
    texts = ["go", "", "order 1 is late", "Late.", "sure?", "Yes."]
    assert [message.text for message in state["messages"]] == texts


SPARES = [
    "openai",
    "chained",
    "responses",
    "anthropic",
    "anthropic-v1",
    "gemini",
    "bedrock",
    "ollama",
]


@pytest.mark.parametrize(("first", "second"), list(permutations(SPARES, 2)))
def test_a_thread_moves_to_any_spare_and_back(providers, shop, first, second):
    down = Fault(400, message="down")
    primary = Client(providers, first, [LOOKUP, down, down, down, LOOKUP, "Back."])
    spare = Client(providers, second, [LOOKUP, "Spare.", LOOKUP])
    agent = shop.agent(primary.model, ours.ModelFallbackMiddleware(spare.model))
    assert turn(invoke, agent, "one")["messages"][-1].text == "Spare."
    assert turn(invoke, agent, "two", streamed=True)["messages"][-1].text == "Back."
    assert providers.refusals == []
    assert thoughts(spare.requests[0]) == []
    assert primary.calls[-1].text.count("order 1 is late") == 4


@pytest.mark.parametrize("kind", ["openai", "anthropic", "gemini", "bedrock-llama", "ollama"])
def test_a_spare_is_not_sent_bedrocks_cache_points(providers, shop, kind):
    point = {"cachePoint": {"type": "default"}}
    primary = Client(providers, "bedrock", [Fault(500)])
    spare = Client(providers, kind, ["Spare."])
    agent = shop.agent(
        primary.model,
        ours.ModelFallbackMiddleware(spare.model),
        system_prompt=SystemMessage([{"type": "text", "text": "Rules."}, point]),
    )
    question = HumanMessage([{"type": "text", "text": "Hi."}, point])
    assert invoke(agent, {"messages": [question]})["messages"][-1].text == "Spare."
    assert json.dumps(primary.requests).count("cachePoint") == 2
    assert spare.calls[0].text == "Rules.\nHi."


@pytest.mark.parametrize("kind", ["gemini", "bedrock", "ollama", "responses"])
def test_a_spare_is_not_sent_the_primarys_own_settings_and_tools(providers, shop, kind):
    primary = Client(providers, "anthropic", [Fault(500)])
    spare = Client(providers, kind, ["Spare."])
    agent = shop.agent(
        primary.model,
        setting(parallel_tool_calls=False, betas=["a-beta"]),
        ours.ModelFallbackMiddleware(spare.model),
        tools=[*shop.tools, {"type": "web_search_20250305", "name": "web_search"}],
    )
    assert invoke(agent, "hi")["messages"][-1].text == "Spare."
    assert spare.calls[0].tool_names == ["lookup", "refund", "delete_user"]


def test_a_history_with_repeated_ids_is_valid_in_the_view(providers, shop, run):
    def call(order):
        return AIMessage("", tool_calls=[{"name": "lookup", "args": {"order": order}, "id": "0"}])

    gemini = Client(providers, "gemini", ["Done."])
    model = ScriptedModel([call(1), call(2), OSError()])
    run(shop.agent(model, ours.ModelFallbackMiddleware(gemini.model)), "go")
    results = [message.text for message in gemini.calls[0].messages if message.type == "tool"]
    assert results == ["order 1 is late", "order 2 is late"]
