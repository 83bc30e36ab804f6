import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.messages import SystemMessage
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares.context_editing import ClearToolUsesEdit, ContextEditingMiddleware
from langchain_middlewares.testing import tool_call
from langchain_middlewares.todo_list import TodoListMiddleware
from tests.long_runs import PLAN, TASK, prefix_rewrites, provider, read, reads, size_of, summarizer
from tests.support import assert_takes_arguments_of, loop_nodes, on_thread, tool_results

WRITE = tool_call("write_todos", todos=PLAN)


def agent_with(model, *middleware, **options):
    stack = middleware or [TodoListMiddleware()]
    return create_agent(model, [read], middleware=stack, checkpointer=InMemorySaver(), **options)


def test_it_is_a_drop_in_with_no_node_and_a_fifth_of_the_prompt(run):
    assert_takes_arguments_of(TodoListMiddleware, langchain.TodoListMiddleware)
    ours, theirs = provider([WRITE]), provider([WRITE])
    agent = agent_with(ours)
    result, expected = (
        run(agent, TASK),
        run(agent_with(theirs, langchain.TodoListMiddleware()), TASK),
    )
    assert set(result) == set(expected) and result["todos"] == PLAN
    assert tool_results(result)[0].text == tool_results(expected)[0].text
    mine, built_in = (model.calls[0].tools[0]["function"] for model in (ours, theirs))
    assert {**mine, "description": ""} == {**built_in, "description": ""}
    assert size_of(ours.calls[0]) < size_of(theirs.calls[0]) / 4
    assert not loop_nodes(agent)


def test_a_wrong_option_fails_in_the_constructor():
    with pytest.raises(TypeError, match="system_prompt"):
        TodoListMiddleware(system_prompt=None)


def test_custom_prompts_and_the_users_cache_marks_are_kept(run):
    block = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    middleware = TodoListMiddleware(system_prompt="Plan {first}.", tool_description="Plans.")
    for prompt in ("Be brief.", SystemMessage([block])):
        model = provider([])
        run(agent_with(model, middleware, system_prompt=prompt), TASK)
        assert model.calls[0].messages[0].text == "Be brief.\n\nPlan {first}."
    assert model.calls[0].messages[0].content[0] == block
    assert model.calls[0].tools[0]["function"]["description"] == "Plans."


def test_parallel_writes_get_an_error_and_other_calls_still_run(run):
    empty = tool_call("write_todos", todos=[])
    result = run(agent_with(provider([WRITE, [empty, empty, *reads(1)]])), TASK)
    _, first, second, page = tool_results(result)
    assert (first.status, second.status, page.status) == ("error", "error", "success")
    assert "multiple times in parallel" in first.text and result["todos"] == PLAN


def test_a_malformed_list_gets_an_error(run):
    bad = tool_call("write_todos", todos=[{"content": "a", "status": "done"}])
    result = run(agent_with(provider([bad])), TASK)
    assert tool_results(result)[0].status == "error" and "todos" not in result


def test_nothing_is_added_while_the_last_write_is_in_view(run):
    model = provider([WRITE, *reads(2), tool_call("write_todos", todos=PLAN[:1]), *reads(2)])
    result = run(agent_with(model), TASK)
    assert model.calls[-1].messages[1:] == result["messages"][:-1] and not prefix_rewrites(model)


def test_a_plan_edited_from_outside_is_shown_in_one_steady_place(run):
    model = provider(["Hello.", *reads(3)])
    agent = agent_with(model)
    run(agent, TASK)
    agent.update_state(on_thread(), {"todos": PLAN})
    result = run(agent, "Go on")
    assert all("- [in_progress] 보고서 읽기" in call.text for call in model.calls[1:])
    assert not prefix_rewrites(model) and "보고서" not in str(
        [m.content for m in result["messages"]]
    )


@pytest.mark.parametrize("restored", [PLAN, PLAN[1:]])
def test_a_plan_edited_from_outside_comes_after_the_models_own_writes(run, restored):
    model = provider([WRITE, tool_call("write_todos", todos=PLAN[:1]), "Planned.", *reads(3)])
    agent = agent_with(model)
    run(agent, TASK)
    agent.update_state(on_thread(), {"todos": restored})
    run(agent, "Go on")
    *_, reminder = model.calls[-1].text.split("Updated todo list")
    assert "- [pending] Write the fix" in reminder and prefix_rewrites(model) == 0


class DropsPlans:
    def apply(self, messages, *, count_tokens):
        if len(messages) > 4:
            del messages[1:3]


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    "other",
    [
        lambda: ContextEditingMiddleware(edits=[DropsPlans()]),
        lambda: ContextEditingMiddleware(edits=[ClearToolUsesEdit(2400, 0, 1, True)]),
        lambda: langchain.SummarizationMiddleware(
            summarizer(), trigger=("messages", 12), keep=("messages", 2)
        ),
    ],
)
def test_the_plan_survives_what_others_remove(run, other, first):
    model = provider([WRITE, *reads(9)])
    run(agent_with(model, *[TodoListMiddleware(), other()][:: 1 if first else -1]), TASK)
    assert all(call.text.count("보고서 읽기") == 1 for call in model.calls[1:])
    assert 1 <= prefix_rewrites(model) <= 3


def test_overrides(run):
    class Mine(TodoListMiddleware):
        def check_todos(self, todos, previous):
            return "Drop nothing." if len(todos) < len(previous) else None

        def format_todos(self, todos):
            return f"{len(todos)} things to do"

    model = provider([WRITE, tool_call("write_todos", todos=[])])
    result = run(agent_with(model, Mine(), ContextEditingMiddleware(edits=[DropsPlans()])), TASK)
    assert result["todos"] == PLAN and tool_results(result)[1].text == "Drop nothing."
    assert "2 things to do" in model.calls[-1].text
