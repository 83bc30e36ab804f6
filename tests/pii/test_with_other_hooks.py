"""What other hooks put into a request, beside the middlewares that read it."""

import re

import pytest
from langchain.tools import tool
from langchain_core.messages import HumanMessage

from langchain_middlewares import (
    ContextEditingMiddleware,
    LLMToolSelectorMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    wrap_model_call,
)
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import EMAIL, agent_with, received

READERS = {
    "pii": lambda: PIIMiddleware("ip"),
    "todo": lambda: TodoListMiddleware(system_prompt=""),
    "editing": ContextEditingMiddleware,
    "summary": lambda: summarizer(keep=2),
    "selector": lambda: LLMToolSelectorMiddleware(
        model=ScriptedModel([tool_call("ToolSelectionResponse", tools=["look_up"])])
    ),
}


@tool
def look_up() -> str:
    """Find the customer."""
    return EMAIL


def summarizer(keep):
    model = ScriptedModel(["Summary."], repeat_last=True)
    return SummarizationMiddleware(model, trigger=("messages", 5), keep=("messages", keep))


def adding(*added):
    @wrap_model_call
    def add(request, handler):
        return handler(request.override(messages=[*request.messages, *added]))

    return add


def contents(server):
    """A server that we do not know is sent a run of user messages as one."""
    return "\n\n".join(m["content"] for m in server.requests[-1]["messages"]).split("\n\n")


@pytest.mark.parametrize("reader", READERS)
def test_an_outer_hook_may_add_messages_in_shorthand(run, openai, reader):
    hook = adding({"role": "user", "content": "a"}, ("user", "b"), "c")
    run(agent_with(openai.model(["ok"]), hook, READERS[reader](), tools=[look_up]), "hi")
    assert contents(openai) == ["hi", "a", "b", "c"]


@pytest.mark.parametrize("step", [1, -1])
def test_shorthand_is_cleaned_in_either_order(run, openai, step):
    stack = [PIIMiddleware("email"), adding({"role": "user", "content": EMAIL}, ("user", EMAIL))]
    run(agent_with(openai.model(["ok"]), *stack[::step]), "hi")
    assert contents(openai) == ["hi", "[REDACTED_EMAIL]", "[REDACTED_EMAIL]"]


def test_an_inner_hook_may_go_on_adding_to_the_list_that_it_holds(run, openai):
    @wrap_model_call
    def add(request, handler):
        messages = request.messages
        messages.append(HumanMessage(EMAIL))
        messages.append(HumanMessage(f"after {len(request.messages)}"))
        return handler(request)

    run(agent_with(openai.model(["ok"]), PIIMiddleware("email"), add), "hi")
    assert contents(openai) == ["hi", "[REDACTED_EMAIL]", "after 2"]


def test_a_list_that_an_inner_hook_passes_is_not_changed(run, openai):
    fixed = [HumanMessage(EMAIL)]

    @wrap_model_call
    def swap(request, handler):
        return handler(request.override(messages=fixed))

    run(agent_with(openai.model(["ok"]), PIIMiddleware("email"), swap), "hi")
    assert (contents(openai), fixed[0].text) == (["[REDACTED_EMAIL]"], EMAIL)


@pytest.mark.parametrize("step", [1, -1])
def test_the_plan_keeps_its_pseudonyms_when_only_tool_results_are_covered(run, openai, step):
    def plan(call):
        todo = {"content": f"Mail {call.messages[-1].text}", "status": "pending"}
        return tool_call("write_todos", todos=[todo])

    model = openai.model([tool_call("look_up"), plan, *[tool_call("look_up")] * 3, "Done."])
    pii = PIIMiddleware("email", strategy="pseudonymize", apply_to_input=False)
    stack = [pii, TodoListMiddleware(), summarizer(keep=2)]
    run(agent_with(model, *stack[::step], tools=[look_up]), "go")
    assert re.search(r"\[pending\] Mail \[EMAIL_", received(openai))
    assert EMAIL not in received(openai)
