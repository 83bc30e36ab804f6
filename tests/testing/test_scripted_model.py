import pytest
from langchain.agents import create_agent
from langchain.tools import tool

from langchain_middlewares.testing import ScriptedModel, tool_call


@tool
def add(a: int, b: int) -> int:
    """Add."""
    return a + b


SCRIPT = [tool_call("add", a=1, b=2), lambda call: f"It is {call.messages[-1].text}."]


def test_replies_and_records(run):
    model = ScriptedModel(SCRIPT)
    answer = run(create_agent(model, [add]), "1 + 2?")["messages"][-1]
    assert answer.text == "It is 3."
    assert answer.usage_metadata["input_tokens"] > answer.usage_metadata["output_tokens"] > 0
    assert [(call.tool_names, len(call.messages)) for call in model.calls] == [
        (["add"], 1),
        (["add"], 3),
    ]


def test_streams_words(run):
    chunks = run.stream(create_agent(ScriptedModel(SCRIPT), [add]), "1 + 2?")
    assert [chunk.text for chunk, _ in chunks if chunk.text] == ["3", "It", " is", " 3."]


def test_raises_scripted_errors_and_says_when_it_runs_out(run):
    agent = create_agent(ScriptedModel([KeyError("boom")]))
    with pytest.raises(KeyError):
        run(agent, "hi")
    with pytest.raises(AssertionError, match="no reply for model call 2"):
        run(agent, "hi")


def test_a_repeated_call_gets_a_new_id():
    model = ScriptedModel([tool_call("add", a=1, b=2)], repeat_last=True)
    assert len({model.invoke("hi").tool_calls[0]["id"] for _ in range(3)}) == 3


def test_the_same_script_runs_through_chat_openai(run, openai):
    assert run(create_agent(openai.model(SCRIPT), [add]), "hi")["messages"][-1].text == "It is 3."
    chunks = run.stream(create_agent(openai.model(SCRIPT), [add]), "hi")
    assert "".join(chunk.text for chunk, _ in chunks) == "3It is 3."
