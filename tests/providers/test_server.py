"""The server carries each real client's traffic, and refuses what it should."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langchain_middlewares.testing import tool_call
from tests.providers.server import WIRES

CALL = AIMessage("", tool_calls=[{"name": "lookup", "args": {"order": 1}, "id": "a"}])
RESULT = ToolMessage("late", tool_call_id="a")


@pytest.mark.parametrize("wire", WIRES)
def test_a_bare_agent_is_served_whole_and_streamed(providers, shop, wire):
    script = [
        tool_call("lookup", order=1),
        "늦었습니다.",
        tool_call("lookup", order=2),
        "Late too.",
    ]
    agent = shop.agent(providers.model(script, wire=wire, thinks=True))
    config = {"configurable": {"thread_id": "main"}}
    agent.invoke({"messages": ["One?"]}, config)
    *_, state = agent.stream({"messages": ["Two?"]}, config, stream_mode=["messages", "values"])
    assert shop.ran == [("lookup", 1), ("lookup", 2)]
    assert state[1]["messages"][-1].text == "Late too."
    last = providers.calls_to(WIRES[wire].default_name)[-1]
    assert last.tool_names == ["lookup", "refund", "delete_user"]
    said = ["One?", "", "order 1 is late", "늦었습니다.", "Two?", "", "order 2 is late"]
    assert [message.text for message in last.messages] == said


@pytest.mark.parametrize("wire", [wire for wire in WIRES if wire != "ollama"])
def test_a_call_with_no_result_is_refused(providers, shop, wire):
    model = providers.model(["ok"], wire=wire).bind_tools(shop.tools)
    with pytest.raises(Exception, match="has no result"):
        model.invoke([HumanMessage("hi"), CALL, HumanMessage("well?")])
    assert providers.refusals == ["a tool call has no result"]


@pytest.mark.parametrize("wire", ["openai", "bedrock", "ollama"])
def test_strict_roles_refuse_text_after_a_result(providers, shop, wire):
    model = providers.model(["ok"], wire=wire, alternates=True).bind_tools(shop.tools)
    with pytest.raises(Exception, match="tool"):
        model.invoke([HumanMessage("hi"), CALL, RESULT, HumanMessage("well?")])
    assert providers.refusals


@pytest.mark.parametrize("wire", ["anthropic", "bedrock"])
def test_thinking_is_refused_once_its_prefix_has_changed(providers, wire):
    model = providers.model(["one", "two"], wire=wire, thinks=True)
    first = model.invoke("hi")
    assert model.invoke(["hi", first, "more"]).text == "two"
    with pytest.raises(Exception, match="bound to a different conversation"):
        model.invoke(["hello", first, "more"])
