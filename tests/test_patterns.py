"""The ways in which people commonly write hooks, each on our imports."""

import pytest
from langchain.agents import create_agent
from langchain.tools import tool
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langchain_middlewares import AgentMiddleware, AgentState
from langchain_middlewares.decorators import (
    after_agent,
    after_model,
    before_agent,
    before_model,
    dynamic_prompt,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_middlewares.testing import HookTrace, ScriptedModel, check_middleware, tool_call
from tests.support import assert_valid_history, tool_results


@tool
def stock(item: str) -> str:
    """재고를 조회합니다."""
    return f"{item}: 3개 남았습니다"


def texts(result):
    return [message.text for message in result["messages"]]


def test_each_hook_runs_in_its_place_and_as_often_as_it_should(run):
    seen = []
    hooks = [
        before_agent(lambda state, runtime: seen.append("start"), name="a"),
        before_model(lambda state, runtime: seen.append("before"), name="b"),
        dynamic_prompt(lambda state, runtime: seen.append("prompt") or "p", name="c"),
        wrap_model_call(
            lambda request, handler: seen.append("model") or handler(request), name="d"
        ),
        after_model(lambda state, runtime: seen.append("after"), name="e"),
        wrap_tool_call(lambda request, handler: seen.append("tool") or handler(request), name="f"),
        after_agent(lambda state, runtime: seen.append("finish"), name="g"),
    ]
    model = ScriptedModel([[tool_call("stock", item="배"), tool_call("stock", item="감")], "끝"])
    run(create_agent(model, [stock], middleware=hooks), "재고?")
    loop = ["before", "prompt", "model", "after"]
    assert seen == ["start", *loop, "tool", "tool", *loop, "finish"]


def test_three_middlewares_run_inwards_and_then_outwards(run):
    seen = []

    class Layer(AgentMiddleware):
        def before_model(self, state, runtime):
            seen.append(f"before {self.name}")

        def wrap_model_call(self, request, handler):
            seen.append(f"into {self.name}")
            response = handler(request)
            seen.append(f"out of {self.name}")
            return response

        def after_model(self, state, runtime):
            seen.append(f"after {self.name}")

    stack = [type(name, (Layer,), {})() for name in "ABC"]
    run(create_agent(ScriptedModel(["끝"]), middleware=stack), "안녕")
    stages = [("before", "ABC"), ("into", "ABC"), ("out of", "CBA"), ("after", "CBA")]
    assert seen == [f"{stage} {name}" for stage, names in stages for name in names]


class Shop(AgentState):
    branch: str


async def open_shop(state, runtime):
    runtime.stream_writer({"status": "문 여는 중"})
    return {"branch": "부산"}


def test_an_async_hook_streams_a_status_and_sets_a_declared_key(run):
    agent = create_agent(
        ScriptedModel(["끝"]), middleware=[before_agent(state_schema=Shop)(open_shop)]
    )
    events = run.stream(agent, "안녕", stream_mode=["custom", "values"])
    assert ("custom", {"status": "문 여는 중"}) in events
    assert events[-1][1]["branch"] == "부산"


def test_without_its_schema_the_hook_runs_and_the_harness_reports_the_dropped_key(run):
    hook = before_agent(open_shop)
    assert "branch" not in run(create_agent(ScriptedModel(["끝"]), middleware=[hook]), "안녕")
    message = check_middleware(hook).failures["returned_keys_are_declared"]
    assert "'branch'" in message
    assert "state_schema" in message


def test_a_sync_wrapper_swaps_the_model(run):
    @wrap_model_call
    def night_rate(request, handler):
        return handler(request.override(model=ScriptedModel(["작은 모델"])))

    result = run(create_agent(ScriptedModel(["큰 모델"]), middleware=[night_rate]), "안녕")
    assert texts(result)[-1] == "작은 모델"


def test_a_sync_wrapper_retries_and_caches(run):
    answers = {}

    @wrap_model_call
    def stubborn(request, handler):
        question = request.messages[-1].text
        if question not in answers:
            try:
                answers[question] = handler(request)
            except ConnectionError:
                answers[question] = handler(request)
        return answers[question]

    agent = create_agent(ScriptedModel([ConnectionError(), "답"]), middleware=[stubborn])
    assert texts(run(agent, "질문")) == texts(run(agent, "질문")) == ["질문", "답"]


def test_a_sync_wrapper_rewrites_a_tool_result(run):
    @wrap_tool_call
    def first_word(request, handler):
        result = handler(request)
        return ToolMessage(result.content.split()[0], tool_call_id=result.tool_call_id)

    model = ScriptedModel([tool_call("stock", item="배"), "끝"])
    result = run(create_agent(model, [stock], middleware=[first_word]), "재고?")
    assert tool_results(result)[0].text == "배:"


@pytest.mark.parametrize(("given", "branch"), [({}, "본점"), ({"branch": "대구"}, "대구")])
def test_a_prompt_follows_the_state(run, given, branch):
    @dynamic_prompt(state_schema=Shop)
    def clerk(state, runtime):
        return f"{state.get('branch', '본점')} 직원입니다."

    model = ScriptedModel(["끝"])
    run(create_agent(model, middleware=[clerk]), {"messages": "안녕", **given})
    assert model.calls[0].messages[0].text == f"{branch} 직원입니다."


def test_a_class_with_settings_ends_the_run_with_no_declaration(run):
    class ClosingTime(AgentMiddleware):
        def __init__(self, longest):
            super().__init__()
            self.longest, self.replies = longest, []

        def before_model(self, state, runtime):
            if len(state["messages"]) >= self.longest:
                return {"messages": [AIMessage("영업 종료")], "jump_to": "end"}
            return None

        def after_model(self, state, runtime):
            self.replies.append(state["messages"][-1].content[:10])

    closing, model = ClosingTime(3), ScriptedModel([tool_call("stock", item="배")])
    result = run(create_agent(model, [stock], middleware=[closing]), "재고?")
    assert (texts(result)[-1], closing.replies) == ("영업 종료", [""])


@pytest.mark.parametrize("said", [[], ["답할 수 없습니다"]])
def test_a_function_jumps_to_the_end(run, said):
    @before_model(can_jump_to=["model", "end"])
    def refuse(state, runtime):
        return {"messages": [AIMessage(text) for text in said], "jump_to": "end"}

    assert texts(run(create_agent(ScriptedModel([]), middleware=[refuse]), "?")) == ["?", *said]


def test_a_function_jumps_to_the_tools(run):
    @before_model(can_jump_to=["tools"])
    def look_first(state, runtime):
        if state["messages"][-1].type != "human":
            return None
        call = {"name": "stock", "args": {"item": "감"}, "id": "first"}
        return {"messages": [AIMessage("", tool_calls=[call])], "jump_to": "tools"}

    model = ScriptedModel(["끝"])
    result = run(create_agent(model, [stock], middleware=[look_first]), "재고?")
    assert model.calls[0].messages[-1].text == "감: 3개 남았습니다"
    assert_valid_history(result["messages"])


def test_after_model_asks_the_model_again(run):
    @after_model(can_jump_to=["model"])
    def in_korean(state, runtime):
        if state["messages"][-1].text.isascii():
            return {"messages": [HumanMessage("한국어로요")], "jump_to": "model"}
        return None

    result = run(create_agent(ScriptedModel(["Hello", "안녕"]), middleware=[in_korean]), "인사")
    assert texts(result) == ["인사", "Hello", "한국어로요", "안녕"]


def test_before_model_jumps_to_the_model_by_restarting_the_hooks_ahead_of_it(run):
    @before_model(can_jump_to=["model"])
    def add_hint(state, runtime):
        if len(state["messages"]) == 1:
            return {"messages": [HumanMessage("짧게")], "jump_to": "model"}
        return None

    trace = HookTrace([before_model(lambda state, runtime: None, name="guard"), add_hint])
    run(create_agent(ScriptedModel(["끝"]), middleware=trace.middleware), "안녕")
    assert trace.events == [*["guard.before_model", "add_hint.before_model"] * 2, "model"]
    with pytest.raises(KeyError):  # LangChain builds no edge from the first hook to itself.
        run(create_agent(ScriptedModel(["끝"]), middleware=[add_hint]), "안녕")


def test_schemas_and_tools_of_several_functions_merge(run):
    class Basket(AgentState):
        items: list[str]

    @tool
    def price(item: str) -> str:
        """가격을 조회합니다."""
        return "천 원"

    @before_model(state_schema=Shop, tools=[stock])
    def locate(state: Shop, runtime):
        return {"branch": "광주"}

    @before_model(state_schema=Basket, tools=[price])
    def fill(state: Basket, runtime):
        return {"items": [*state.get("items", []), state["branch"]]}

    model = ScriptedModel([tool_call("price", item="배"), "끝"])
    result = run(create_agent(model, middleware=[locate, fill]), "얼마?")
    assert model.calls[0].tool_names == ["stock", "price"]
    assert (result["items"], tool_results(result)[0].text) == (["광주", "광주"], "천 원")
