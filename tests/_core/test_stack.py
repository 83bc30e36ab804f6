import copy
import json

from langchain.agents import create_agent
from langchain.agents.middleware import AgentState
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares import AgentMiddleware
from langchain_middlewares._core.stack import StackMember, members, notes, with_update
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
        before = dict(notes(request.state))
        result = await handler(request)
        names = [member.name for member in members(request.state, StackMember)]
        self.seen.append((names, before, dict(notes(request.state))))
        return result


class Inner(StackMember):
    async def around_model(self, request, handler, io):
        notes(request.state)["from"] = "model"
        return await handler(request)

    async def around_tool(self, request, handler, io):
        notes(request.state)["from"] = request.tool_call["args"]["text"]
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


def test_nothing_is_stored_even_when_a_hook_returns_the_whole_state(run):
    class Echoes(AgentMiddleware):
        def before_model(self, state, runtime):
            return dict(state)

    agent = create_agent(
        ScriptedModel(["done"]), middleware=[Inner(), Echoes()], checkpointer=InMemorySaver()
    )
    assert set(run(agent, "hi")) == set(agent.get_state(on_thread()).values) == {"messages"}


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
