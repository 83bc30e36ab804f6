import asyncio
from itertools import combinations
from xml.etree import ElementTree

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.messages import AIMessage

import langchain_middlewares as lm
from langchain_middlewares.testing import HookTrace, ScriptedModel, tool_call
from tests.support import decide, node_hook, tool_results

SVG = "{http://www.w3.org/2000/svg}"


class Outer(lm.AgentMiddleware):
    def before_model(self, state, runtime):
        return None

    def wrap_model_call(self, request, handler):
        return handler(request)

    def after_agent(self, state, runtime):
        return {"messages": [AIMessage("secret")]}


@lm.wrap_tool_call
async def audit(request, handler):
    return await handler(request)


def one_round():
    return ScriptedModel([tool_call("lookup", order=7), "It is late."])


def test_the_tree_shows_what_ran_inside_what_and_the_nodes(run, shop):
    trace = HookTrace([Outer(), audit])
    run(shop.agent(one_round(), *trace.middleware), "Where is it?")
    assert str(trace).splitlines() == [
        "Hooks that ran",
        "├─ Outer.before_model",
        "├─ Outer.wrap_model_call",
        "│  └─ model",
        "├─ audit.wrap_tool_call",
        "│  └─ tool lookup",
        "├─ Outer.before_model",
        "├─ Outer.wrap_model_call",
        "│  └─ model",
        "└─ Outer.after_agent  (set messages)",
        "Graph nodes added",
        "├─ Outer: before_model, after_agent",
        "└─ audit: none",
    ]
    trace.clear()
    assert trace.events == []


def test_tracing_changes_neither_the_graph_nor_the_result(run, shop):
    def play(observe):
        stack = [
            *lm.production_stack(one_round(), approve=["lookup"], pii_strategy="redact"),
            langchain.TodoListMiddleware(),
        ]
        model = one_round()
        agent = shop.agent(model, *observe(stack))
        run(agent, "I am kim@example.com")
        texts = [message.text for message in run(agent, decide("approve"))["messages"]]
        return stack, set(agent.nodes), texts, [(c.text, c.tool_names) for c in model.calls]

    stack, nodes, *plain = play(list)
    assert [nodes, *plain] == list(play(lambda stack: HookTrace(stack).middleware)[1:])
    listed = {node for added in HookTrace(stack).nodes.values() for node in added}
    assert listed == nodes - {"__start__", "model", "tools"}


def test_retries_failures_pauses_and_jumps_are_noted(run, shop):
    stack = [
        lm.ModelCallLimitMiddleware(run_limit=1),
        lm.HumanInTheLoopMiddleware({"refund": True}),
        lm.ModelRetryMiddleware(initial_delay=0),
    ]
    trace = HookTrace(stack)
    agent = shop.agent(
        ScriptedModel([ConnectionError("secret"), tool_call("refund", amount=5)]), *trace.middleware
    )
    run(agent, "A secret")
    run(agent, decide("approve"))
    assert trace.events.count("model") == 2
    for shown in (str(trace), trace.to_svg()):
        assert "secret" not in shown
        assert shown.count("raised ConnectionError") == shown.count("interrupted") == 1


def test_a_jump_is_noted(run, shop):
    trace = HookTrace([node_hook("before_model", lambda state: {"jump_to": "end"})])
    run(shop.agent(ScriptedModel([]), *trace.middleware), "hi")
    assert "jumped to end" in str(trace)


def test_a_hook_that_skips_its_handler_is_noted(run):
    trace = HookTrace([lm.wrap_model_call(lambda request, handler: AIMessage("x"), name="cache")])
    run(create_agent(ScriptedModel([]), middleware=trace.middleware), "hi")
    assert "└─ cache.wrap_model_call  (answered by itself)" in str(trace)


def test_parallel_calls_each_keep_their_own_branch(run, shop):
    @lm.wrap_tool_call
    async def slow(request, handler):
        await asyncio.sleep(0.01)
        return await handler(request)

    trace = HookTrace([slow])
    model = ScriptedModel([[tool_call("lookup", order=n) for n in range(3)], "Done."])
    assert len(tool_results(run(shop.agent(model, *trace.middleware), "hi"))) == 3
    assert trace.events == ["model", *["slow.wrap_tool_call", "tool lookup"] * 3, "model"]


def test_a_class_in_place_of_an_instance_is_refused():
    with pytest.raises(TypeError, match="must be an AgentMiddleware instance"):
        HookTrace([Outer])


def test_the_picture_names_each_hook_and_node_in_boxes_that_do_not_overlap(run, shop):
    named = lm.before_agent(lambda state, runtime: None, name="<권한 & 검사>")
    trace = HookTrace([named, Outer(), lm.ModelRetryMiddleware(initial_delay=0), audit])
    model = ScriptedModel([ConnectionError(), tool_call("lookup", order=7), "Late."])
    run(shop.agent(model, *trace.middleware), "hi")
    picture = ElementTree.fromstring(trace._repr_svg_())
    texts = [text.text for text in picture.iter(f"{SVG}text")]
    assert {"<권한 & 검사>", "+ node before_agent", "no graph nodes", "tool lookup"} <= set(texts)
    assert (texts.count("model"), texts.count("wrap_model_call")) == (3, 4)

    boxes = [
        [int(rect.get(key)) for key in ("x", "y", "width", "height")]
        for rect in picture.iter(f"{SVG}rect")
        if rect.get("fill") not in ("#ffffff", "#f6f8fa")  # The page and the lanes.
    ]
    assert len(boxes) == len(trace.events) + 3  # And the legend.
    for x, y, width, height in boxes:
        assert x + width <= int(picture.get("width"))
        assert y + height <= int(picture.get("height"))
    for (x, y, width, height), (x2, y2, width2, height2) in combinations(boxes, 2):
        assert x + width <= x2 or x2 + width2 <= x or y + height <= y2 or y2 + height2 <= y


def test_an_empty_trace_can_be_shown():
    trace = HookTrace([])
    assert ElementTree.fromstring(trace.to_svg()).tag == f"{SVG}svg"
    assert str(trace) == "Hooks that ran\nGraph nodes added"
