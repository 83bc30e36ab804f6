import copy
import json
import pickle

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentState
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares import (
    AgentMiddleware,
    BudgetMiddleware,
    HumanInTheLoopMiddleware,
    LoopDetectionMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
)
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.stack import StackMember, with_update
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import on_thread


class Outer(StackMember):
    def __init__(self):
        super().__init__()
        self.seen = []

    async def around_model(self, request, handler, io):
        return await self.observe(request, handler)

    async def around_tool(self, request, handler, io):
        return await self.observe(request, handler)

    async def observe(self, request, handler):
        before = dict(current_step().note(dict))
        result = await handler(request)
        names = [member.name for member in current_step().all(StackMember)]
        self.seen.append((names, before, dict(current_step().note(dict))))
        return result


class Inner(StackMember):
    async def around_model(self, request, handler, io):
        current_step().note(dict)["from"] = "model"
        return await handler(request)

    async def around_tool(self, request, handler, io):
        current_step().note(dict)["from"] = request.tool_call["args"]["text"]
        return await handler(request)


@tool
def echo(text: str, runtime: ToolRuntime) -> str:
    """Echo."""
    return json.dumps({**copy.deepcopy(runtime.state), "messages": text})


def test_members_find_each_other_and_each_call_has_its_own_notes(run):
    outer = Outer()
    model = ScriptedModel([[tool_call("echo", text="a"), tool_call("echo", text="b")], "done"])
    run(create_agent(model, [echo], middleware=[outer, Inner()]), "hi")
    assert all(names == ["Outer", "Inner"] and not before for names, before, _ in outer.seen)
    assert sorted(after["from"] for *_, after in outer.seen) == ["a", "b", "model", "model"]


def test_no_nameplate_is_stored_even_when_a_hook_returns_the_whole_state(run):
    class Echoes(AgentMiddleware):
        def before_model(self, state, runtime):
            return dict(state)

    agent = create_agent(
        ScriptedModel(["done"]), middleware=[Inner(), Echoes()], checkpointer=InMemorySaver()
    )
    assert set(run(agent, "hi")) == {"messages"}
    assert set(agent.get_state(on_thread()).values) == {"messages", "middleware_turn"}


def test_a_subclass_schema_adds_to_its_parents(run):
    class ParentState(AgentState):
        a: int

    class ChildState(AgentState):
        b: int

    class Parent(StackMember):
        state_schema = ParentState

        async def around_model(self, request, handler, io):
            return with_update(await handler(request), {"a": 1, "b": 2})

    class Child(Parent):
        state_schema = ChildState

    result = run(create_agent(ScriptedModel(["done"]), middleware=[Child()]), "hi")
    assert (result["a"], result["b"]) == (1, 2)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))]
)
def test_a_copy_is_a_member_in_its_own_right(run, clone):
    original = Outer()
    create_agent(ScriptedModel([]), middleware=[original])
    twin = clone(original)
    found = []

    class Finder(StackMember):
        def before_agent(self, state, runtime):
            found.extend(current_step().all(Outer))

    run(create_agent(ScriptedModel(["hi"]), middleware=[Finder(), twin]), "go")
    assert found == [twin]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copied_guard_still_guards(run, clone):
    model = ScriptedModel(["hi"])
    run(create_agent(model, middleware=[clone(PIIMiddleware("email"))]), "kim@example.com")
    assert model.calls[0].text == "[REDACTED_EMAIL]"


def test_a_schema_set_in_a_constructor_adds_to_the_class_s(run):
    class Mine(AgentState):
        mine: int

    class Limit(ModelCallLimitMiddleware):
        def __init__(self):
            super().__init__(thread_limit=1)
            self.state_schema = Mine

    agent = create_agent(ScriptedModel(["hi"]), middleware=[Limit()], checkpointer=InMemorySaver())
    assert run(agent, {"messages": "go", "mine": 1})["mine"] == 1
    assert agent.get_state(on_thread()).values["thread_model_call_count"] == 1


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (ModelCallLimitMiddleware, {"run_limit": 2}),
        (ToolCallLimitMiddleware, {"run_limit": 2}),
        (BudgetMiddleware, {"run_tokens": 2}),
        (LoopDetectionMiddleware, {}),
        (HumanInTheLoopMiddleware, {"interrupt_on": {"echo": True}}),
    ],
)
def test_two_that_would_share_their_records_are_refused(run, kind, options):
    stack = [kind(**options), type("Mine", (kind,), {})(**options)]
    with pytest.raises(ValueError, match=f"{kind.__name__} and Mine do the same job"):
        run(create_agent(ScriptedModel([]), [echo], middleware=stack), "go")
