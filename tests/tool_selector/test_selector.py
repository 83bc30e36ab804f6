import json
import logging
import random
import unicodedata

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_middlewares import AgentMiddleware, PIIMiddleware
from langchain_middlewares._core.failures import GuardError
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.tool_names import all_tools
from langchain_middlewares.testing import ScriptedModel, tool_call
from langchain_middlewares.tool_selector import LLMToolSelectorMiddleware
from tests.pii.samples import in_parent
from tests.providers.scripts import Fault
from tests.support import assert_takes_arguments_of, loop_nodes, on_thread, tool_results

MORE = "request_more_tools"


def make_tool(name, description=None):
    schema = {"type": "object", "properties": {}}
    return StructuredTool(
        name=name, description=description or f"Does {name}.", args_schema=schema, func=lambda: name
    )


NAMES = ["lookup", "refund", "weather", "email"]
TOOLS = [make_tool(name) for name in NAMES]


def picks(*names):
    return tool_call("ToolSelectionResponse", tools=list(names))


class Setup:
    def __init__(self, answers, script=("done",), tools=TOOLS, outer=(), inner=(), **options):
        self.selector = ScriptedModel(answers)
        self.model = ScriptedModel(script, repeat_last=True)
        kind = options.pop("kind", LLMToolSelectorMiddleware)
        self.agent = create_agent(
            self.model,
            tools,
            middleware=[*outer, kind(model=self.selector, **options), *inner],
            checkpointer=InMemorySaver(),
        )

    @property
    def shown(self):
        return [call.tool_names for call in self.model.calls]


class Offers(AgentMiddleware):
    """Offers only the named tools, a set for each step."""

    def __init__(self, *steps):
        self.steps = iter(steps)

    async def around_model(self, request, handler, io):
        names = {MORE, *next(self.steps)}
        return await handler(request.override(tools=[t for t in request.tools if t.name in names]))


def test_is_a_drop_in_that_adds_no_node():
    assert_takes_arguments_of(LLMToolSelectorMiddleware, builtin.LLMToolSelectorMiddleware)
    assert LLMToolSelectorMiddleware().name == builtin.LLMToolSelectorMiddleware().name
    assert not loop_nodes(Setup([]).agent)


@pytest.mark.parametrize(
    "options",
    [
        {"max_tools": -1},
        {"max_tools": "3"},
        {"max_retries": -1},
        {"always_include": "refund"},
        {"on_parsing_failure": "everything"},
        {"on_parsing_failure": [1]},
        {"system_prompt": None},
        {"model": 3},
    ],
)
def test_a_wrong_option_fails_in_the_constructor(options):
    with pytest.raises((TypeError, ValueError)):
        LLMToolSelectorMiddleware(**options)


def test_a_turn_of_ten_steps_selects_once_and_the_next_turn_again(run):
    s = Setup([picks("lookup"), picks("weather")], [*[tool_call("lookup")] * 9, "done"])
    assert set(run(s.agent, "find order 7")) == {"messages"}
    assert s.shown == [[MORE, "lookup"]] * 10
    assert len(s.selector.calls) == 1
    run(s.agent, "will it rain?")
    assert s.shown[-1] == [MORE, "lookup", "weather"]


def test_earlier_tools_stay_in_their_order_and_the_least_recently_wanted_goes(run):
    turns = [["weather", "refund"], [], ["refund"], ["lookup"], ["email", "lookup"]]
    s = Setup([picks(*names) for names in turns], max_tools=3)
    for _ in turns:
        run(s.agent, "next")
    assert [shown[1:] for shown in s.shown] == [
        *[["refund", "weather"]] * 3,
        ["refund", "weather", "lookup"],
        ["refund", "lookup", "email"],
    ]


@pytest.mark.parametrize(
    ("request_text", "tool"),
    [("Where are my parcels?", "trackParcel"), ("환불을 받고 싶어요", "give_back")],
)
def test_an_outage_gives_a_shortlist_that_a_provider_accepts(run, openai, request_text, tool):
    tools = [make_tool(f"tool_{n}", "Where my records are. 기록을 봅니다.") for n in range(300)]
    tools += [make_tool("trackParcel"), make_tool("give_back", "주문을 환불합니다.")]
    model = openai.model([tool_call(MORE, need="refund: 환불, parcel"), "done"])
    stack = [LLMToolSelectorMiddleware(model=ScriptedModel([OSError()], repeat_last=True))]
    run(create_agent(model, tools, middleware=stack), request_text)
    first, second = (call.tool_names for call in openai.calls_to("test-model"))
    assert tool in first and len(first) == 21
    assert {"trackParcel", "give_back"} <= set(second) and second[:21] == first


def test_an_answer_that_names_too_many_is_cut_to_what_a_provider_accepts(run):
    tools = [make_tool(f"tool_{n}") for n in range(200)]
    s = Setup([picks(*(tool.name for tool in tools))], tools=tools, always_include=["tool_199"])
    run(s.agent, "hi")
    assert len(s.shown[0]) == 128


def test_the_selector_reads_how_a_long_description_opens(run):
    s = Setup([picks()], tools=[make_tool("find", "Finds an order by its number. " * 99)])
    run(s.agent, "hi")
    assert (
        s.selector.calls[0]
        .messages[0]
        .text.endswith("- find:" + " Finds an order by its number." * 6)
    )


def test_nothing_is_asked_when_all_tools_fit(run):
    s = Setup([], max_tools=3, always_include=["email"])
    run(s.agent, "hi")
    assert s.shown == [NAMES] and not s.selector.calls


def test_the_selector_sees_recent_context(run):
    s = Setup([picks("refund")] * 2, [tool_call("lookup"), "Refund $20?", "done"])
    run(s.agent, "Refund order 7")
    run(s.agent, "yes")
    seen = [(m.type, m.text) for m in s.selector.calls[1].messages[1:]]
    assert seen == [("human", "Refund order 7"), ("ai", "Refund $20?"), ("human", "yes")]


def test_only_the_last_reply_is_read_and_user_messages_are_joined(run):
    s = Setup([picks("refund")])
    said = [HumanMessage("Refund"), AIMessage("Which?"), HumanMessage("7"), AIMessage("$20?")]
    run(s.agent, {"messages": [*said, HumanMessage("yes")]})
    seen = [(m.type, m.text) for m in s.selector.calls[0].messages[1:]]
    assert seen == [("human", "Refund\n\n7"), ("ai", "$20?"), ("human", "yes")]


def test_a_change_of_tools_in_a_long_thread_fills_the_room_so_that_the_next_needs_none(run):
    turns = [["lookup"], ["lookup"], ["refund"], ["weather"], ["email"]]
    s = Setup([picks(*names) for names in turns], max_tools=3)
    for text in ["Hello. " * 1000, "And?", "Refund it, for the weather", "Is it wet?", "Mail me"]:
        run(s.agent, text)
    assert [shown[1:] for shown in s.shown] == [
        *[["lookup"]] * 2,
        *[["lookup", "refund", "weather"]] * 2,
        ["refund", "weather", "email"],
    ]


def test_context_is_bounded_but_the_latest_message_is_whole(run):
    history = [m for _ in range(200) for m in (HumanMessage("q" * 9000), AIMessage("a" * 9000))]
    latest = [{"type": "text", "text": "x" * 9000}, {"type": "image", "url": "data:,"}]
    s = Setup([picks("refund")])
    run(s.agent, {"messages": [*history, HumanMessage(latest)]})
    assert len(s.selector.calls[0].text) < 30_000
    assert s.selector.calls[0].messages[-1].content == latest


def test_tools_keep_their_order_and_max_tools_keeps_the_first_named(run):
    provider = {"type": "function", "function": {"name": "native", "parameters": {}}}
    s = Setup(
        [picks("email", "invented", "email", "refund", "weather")],
        tools=[*TOOLS, provider],
        max_tools=2,
        always_include=["lookup"],
        allow_more_tools=False,
    )
    run(s.agent, "hi")
    assert s.shown == [["lookup", "refund", "email", "native"]]


def test_names_are_matched_whatever_their_case_or_normal_form(run):
    answer = picks(" Refund", unicodedata.normalize("NFD", "날씨"), {"a": 1}, None)
    s = Setup([answer], tools=[*TOOLS, make_tool("날씨")])
    run(s.agent, "hi")
    assert s.shown == [[MORE, "refund", "날씨"]]


def test_an_empty_selection_is_an_answer(run):
    s = Setup([picks()])
    run(s.agent, "hello")
    assert s.shown == [[MORE]]


@pytest.mark.parametrize(
    "answers",
    [
        [picks("invented")] * 2,
        ["I would use refund."] * 2,
        [tool_call("ToolSelectionResponse", tools="refund")] * 2,
        [tool_call("refund")] * 2,
        [ConnectionError("down")],
    ],
)
def test_a_useless_answer_or_an_outage_shows_all_of_a_few_tools_for_the_turn(run, answers, caplog):
    s = Setup(answers, [tool_call("lookup"), "done"], max_tools=1)
    with caplog.at_level(logging.INFO, "langchain_middlewares"):
        run(s.agent, "hi")
    assert s.shown == [NAMES] * 2
    assert len(s.selector.calls) == len(answers)
    assert [r.event for r in caplog.records] == ["selection failed"]


def test_a_useless_answer_is_retried(run):
    s = Setup(["hm", picks("refund")])
    run(s.agent, "hi")
    assert s.shown == [[MORE, "refund"]]


@pytest.mark.parametrize(
    ("policy", "shown"),
    [
        ("none", []),
        (["email", "lookup"], ["lookup", "email"]),
        (lambda answer: [answer["tools"][0].removesuffix("s")], ["refund"]),
    ],
)
def test_on_parsing_failure(run, policy, shown):
    s = Setup([picks("refunds")], on_parsing_failure=policy, max_retries=0, max_tools=1)
    run(s.agent, "hi")
    assert s.shown == [[MORE, *shown]]


def test_failures_can_be_errors_and_a_refusal_always_is(run):
    with pytest.raises(ValueError, match="malformed response after 1 retries"):
        run(Setup(["a", "b"], on_parsing_failure="error").agent, "hi")
    with pytest.raises(ConnectionError):
        run(Setup([ConnectionError()], on_parsing_failure="error").agent, "hi")
    with pytest.raises(GuardError):
        run(Setup([GuardError()]).agent, "hi")


def test_a_misspelt_name_is_an_error(run):
    with pytest.raises(ValueError, match=r"always_include not found in request: \['Refund'\]"):
        run(Setup([], always_include=["Refund"]).agent, "hi")
    with pytest.raises(ValueError, match="Did you mean 'refund'"):
        run(Setup([], on_parsing_failure=["refnud"]).agent, "hi")


def test_middlewares_tools_are_kept_and_inner_layers_know_the_whole_list(run):
    class Brings(StackMember):
        tools = (make_tool("shell"),)

        async def around_model(self, request, handler, io):
            self.known = {tool.name for tool in all_tools(request)}
            return await handler(request)

    brings = Brings()
    s = Setup([picks("refund")], inner=[brings, builtin.TodoListMiddleware()], max_tools=1)
    run(s.agent, "hi")
    assert s.shown == [[MORE, "shell", "write_todos", "refund"]]
    assert brings.known >= set(NAMES)
    assert "shell" not in s.selector.calls[0].text


def test_a_forced_tool_is_kept(run):
    class Forces(AgentMiddleware):
        async def around_model(self, request, handler, io):
            return await handler(request.override(tool_choice="email"))

    s = Setup([picks("refund")], outer=[Forces()])
    run(s.agent, "hi")
    assert s.shown == [[MORE, "refund", "email"]]


def test_the_agent_can_get_a_missing_tool_in_mid_turn(run):
    script = [tool_call(MORE, need="send a receipt"), tool_call("email"), "done"]
    s = Setup([picks("refund"), picks("email")], script, max_tools=1)
    result = run(s.agent, "refund order 7")
    assert s.shown == [[MORE, "refund"], *[[MORE, "refund", "email"]] * 2]
    assert "send a receipt" in s.selector.calls[1].text
    assert "- refund:" not in s.selector.calls[1].text
    assert tool_results(result)[-1].text == "email"


def test_the_last_hidden_tools_are_given_without_asking(run):
    s = Setup([picks("refund", "lookup")], [tool_call(MORE), "done"], max_tools=2)
    run(s.agent, "hi")
    assert s.shown[-1] == NAMES and len(s.selector.calls) == 1


def test_a_tool_withdrawn_in_mid_turn_costs_no_selection(run):
    offers = Offers(NAMES, ["lookup", "weather"], NAMES)
    script = [tool_call("lookup"), tool_call("lookup"), "done"]
    s = Setup([picks("lookup", "refund")], script, outer=[offers], always_include=["email"])
    run(s.agent, "hi")
    whole = [MORE, "lookup", "refund", "email"]
    assert s.shown == [whole, [MORE, "lookup"], whole]


def test_tools_that_appear_in_mid_turn_are_considered(run):
    offers = Offers(["lookup", "weather"], ["refund", "email"])
    s = Setup([picks("lookup"), picks("refund")], [tool_call("lookup"), "done"], outer=[offers])
    run(s.agent, "hi")
    assert s.shown == [[MORE, "lookup"], [MORE, "refund"]]


def test_an_outer_retry_neither_repeats_nor_loses_the_selection(run):
    retry = builtin.ModelRetryMiddleware(initial_delay=0, jitter=False)
    s = Setup([picks("lookup")], [TimeoutError(), tool_call("lookup"), "done"], outer=[retry])
    run(s.agent, "hi")
    assert s.shown == [[MORE, "lookup"]] * 3 and len(s.selector.calls) == 1


def test_a_summary_in_mid_turn_keeps_the_selection(run):
    class Summarizes(AgentMiddleware):
        def before_model(self, state, runtime):
            first = state["messages"][0]
            if len(state["messages"]) == 3:
                marks = {"lc_source": "summarization"}
                return {"messages": [HumanMessage("So far", id=first.id, additional_kwargs=marks)]}
            if len(state["messages"]) == 5:
                return {"messages": [RemoveMessage(first.id)]}
            return None

    s = Setup([picks("lookup")], [*[tool_call("lookup")] * 2, "done"], inner=[Summarizes()])
    run(s.agent, "hi")
    assert s.shown == [[MORE, "lookup"]] * 3 and len(s.selector.calls) == 1


def test_another_worker_resumes_with_the_selection(run):
    saver, selector = InMemorySaver(), ScriptedModel([picks("refund")])
    model = ScriptedModel([tool_call("refund"), "done"])

    def worker():
        approval = builtin.HumanInTheLoopMiddleware({"refund": True})
        stack = [LLMToolSelectorMiddleware(model=selector), approval]
        return create_agent(model, TOOLS, middleware=stack, checkpointer=saver)

    run(worker(), "hi")
    run(worker(), Command(resume={"decisions": [{"type": "approve"}]}))
    assert model.calls[1].tool_names == [MORE, "refund"] and len(selector.calls) == 1
    stored = worker().get_state(on_thread()).values["tool_selection"]
    assert json.loads(json.dumps(stored)) == stored


def test_with_no_user_message_all_tools_are_shown(run):
    s = Setup([])
    run(s.agent, {"messages": [("system", "Begin.")]})
    assert s.shown == [NAMES]


def test_the_selector_reads_concealed_text_wherever_the_guard_stands(run):
    guard = PIIMiddleware("code", detector="SECRET", apply_to_output=True)
    s = Setup([picks(), picks()], [tool_call(MORE, need="mail SECRET"), "done"], inner=[guard])
    run(s.agent, "I am SECRET")
    assert [call.text.count("[REDACTED_CODE]") for call in s.selector.calls] == [1, 2]


def test_the_agents_model_selects_by_default_and_outside_the_stream(run):
    model = ScriptedModel([picks("refund"), "all done"])
    agent = create_agent(model, TOOLS, middleware=[LLMToolSelectorMiddleware()])
    chunks = [chunk for chunk, _ in run.stream(agent, "hi")]
    assert "".join(c.text for c in chunks) == "all done"
    assert not any(c.tool_call_chunks for c in chunks)
    assert model.calls[1].tool_names == [MORE, "refund"]


def test_500_tools_with_korean_descriptions_on_a_real_client(run, openai):
    tools = [make_tool(f"tool_{n}", f"{n}번 창고의\n  재고를 조회합니다.") for n in range(500)]
    selector = openai.model([json.dumps({"tools": ["tool_499", "tool_7"]})], name="selector")
    model = openai.model([tool_call("tool_7"), "완료"])
    stack = [LLMToolSelectorMiddleware(model=selector, max_tools=5)]
    run(create_agent(model, tools, middleware=stack), "7번 창고 재고 알려줘")
    [asked] = openai.requests_to("selector")
    assert "- tool_499: 499번 창고의 재고를 조회합니다." in asked["messages"][0]["content"]
    assert "enum" not in json.dumps(asked["response_format"])
    for body in openai.requests_to("test-model"):
        assert [t["function"]["name"] for t in body["tools"]] == [MORE, "tool_7", "tool_499"]


@pytest.mark.parametrize(
    ("answers", "shown"),
    [([Fault(503)], NAMES), (["Use refund.", '{"tools": ["refund"]}'], [MORE, "refund"])],
)
def test_an_outage_and_prose_on_a_real_client(run, openai, answers, shown):
    model = ScriptedModel(["done"])
    stack = [LLMToolSelectorMiddleware(model=openai.model(answers))]
    run(create_agent(model, TOOLS, middleware=stack), "hi")
    assert model.calls[0].tool_names == shown


def test_overrides_take_effect(run):
    class Terse(LLMToolSelectorMiddleware):
        def describe(self, tool):
            return tool.name.upper()

        def recent_context(self, messages):
            return [HumanMessage("The billing page is open."), messages[-1]]

    s = Setup([picks()], kind=Terse)
    run(s.agent, "hi")
    assert "- refund: REFUND" in s.selector.calls[0].text
    assert s.selector.calls[0].text.endswith("The billing page is open.\n\nhi")


def test_any_answer_gives_an_ordered_subset_within_the_limit(run):
    rng = random.Random(6)
    for _ in range(25):
        limit, always = rng.randint(1, 2), rng.sample(NAMES, rng.randint(0, 1))
        named = rng.choices([*NAMES, "invented", ""], k=rng.randint(1, 6))
        s = Setup([picks(*named)], max_tools=limit, always_include=always, max_retries=0)
        run(s.agent, "hi")
        valid = [n for n in dict.fromkeys(named) if n in NAMES and n not in always][:limit]
        expected = [MORE, *(n for n in NAMES if n in valid + always)] if valid else NAMES
        assert s.shown == [expected]


def test_earlier_tools_stay_in_a_parent_graph(run):
    selector = ScriptedModel([picks("weather", "email"), picks("weather"), picks("lookup")])
    model = ScriptedModel(["done"], repeat_last=True)
    middleware = LLMToolSelectorMiddleware(model=selector, max_tools=3, allow_more_tools=False)
    graph = in_parent(create_agent(model, TOOLS, middleware=[middleware]))
    for _ in range(3):
        run(graph, "hi")
    first = ["weather", "email"]
    assert [call.tool_names for call in model.calls] == [first, first, [*first, "lookup"]]


def test_an_agent_that_takes_over_a_turn_makes_its_own_selection(run):
    selector = ScriptedModel([picks("weather"), picks("lookup")])
    model = ScriptedModel(["done"], repeat_last=True)
    agent = create_agent(model, TOOLS, middleware=[LLMToolSelectorMiddleware(model=selector)])
    run(agent, run(agent, "hi"))
    assert "lookup" in model.calls[1].tool_names
