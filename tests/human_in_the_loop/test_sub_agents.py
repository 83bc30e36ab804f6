"""Approvals cover each tool call beneath the run, and ask once."""

import pytest
from deepagents import FilesystemPermission, create_deep_agent
from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain.tools import ToolRuntime
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command, interrupt

from langchain_middlewares import (
    EventsMiddleware,
    HumanInTheLoopMiddleware,
    ToolRetryMiddleware,
    production_stack,
)
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.human_in_the_loop.support import (
    REFUND,
    answer,
    asked,
    calling,
    edit,
    gate,
    payload,
    resume,
    said,
)
from tests.support import decide, node_hook, on_thread

DELEGATE = tool_call("delegate")


def as_tool(agent):
    def delegate():
        return agent.invoke({"messages": "go"})["messages"][-1].text

    async def adelegate():
        return (await agent.ainvoke({"messages": "go"}))["messages"][-1].text

    return StructuredTool.from_function(delegate, adelegate, "delegate", "Ask a clerk.")


def office(shop, *middleware, inner=(), model=None, tools=None, **options):
    """An agent that hands its work to a clerk."""
    model, tools = model or calling(REFUND), tools or shop.tools
    clerk = create_agent(model, tools, middleware=inner, **options)
    return shop.agent(calling(DELEGATE), *middleware, tools=[as_tool(clerk)])


@pytest.mark.parametrize(
    ("decision", "ran", "told"),
    [
        ({"type": "approve"}, [("refund", 50)], "refunded 50"),
        (edit("refund", amount=5), [("refund", 5)], "Tool response:\nrefunded 5"),
        ({"type": "reject", "message": "no"}, [], "with reason: no"),
        ({"type": "respond", "message": "Done by hand"}, [], "Done by hand"),
    ],
)
def test_each_decision(run, shop, mode, decision, ran, told):
    events = []
    agent = office(shop, gate(mode), EventsMiddleware(events.append))
    paused = run(agent, "go")
    assert shop.ran == []
    assert said(run(agent, answer(paused, decision))).endswith(told)
    assert shop.ran == ran
    assert [event.name for event in events if event.name != "unknown tool"] == [decision["type"]]


def test_the_payload_is_the_usual_one_and_a_bad_answer_is_not_kept(run, shop, mode):
    call = {**REFUND, "id": "c"}
    agent = office(shop, gate(mode), model=calling(call))
    assert payload(run(agent, "go")) == payload(run(shop.agent(calling(call), gate(mode)), "go"))
    with pytest.raises(ValueError, match="Invalid arguments"):
        run(agent, resume(mode, edit("refund", amount="lots")))
    assert said(run(agent, resume(mode, {"type": "approve"}))) == "refunded 50"


@pytest.mark.parametrize("kind", [HumanInTheLoopMiddleware, builtin.HumanInTheLoopMiddleware])
@pytest.mark.parametrize("decision", [{"type": "approve"}, edit("refund", amount=5)])
def test_a_call_gated_at_two_levels_is_reviewed_once(run, shop, mode, kind, decision):
    model = ScriptedModel([REFUND, REFUND, "done"])
    agent = office(shop, gate(), inner=[kind({"refund": True}, interrupt_mode=mode)], model=model)
    result = run(agent, "go")
    for paid in range(2):
        assert len(shop.ran) == paid
        result = run(agent, answer(result, decision))
    assert said(result) == "done"
    assert shop.ran == [("refund", 5 if decision["type"] == "edit" else 50)] * 2


@pytest.mark.parametrize("kind", [HumanInTheLoopMiddleware, builtin.HumanInTheLoopMiddleware])
def test_a_sub_agents_rule_does_not_waive_the_parents(run, shop, kind):
    large = {"allowed_decisions": ["approve"], "when": lambda r: r.tool_call["args"]["amount"] > 9}
    model = calling(REFUND, tool_call("refund", amount=1))
    agent = office(shop, gate(), inner=[kind({"refund": large})], model=model)
    second = run(agent, answer(run(agent, "go")))
    assert asked(second) == [("refund", {"amount": 1})]
    run(agent, answer(second, "reject"))
    assert shop.ran == [("refund", 50)]


def test_two_gated_ancestors_ask_once(run, shop):
    middle = create_agent(
        calling(DELEGATE), [as_tool(create_agent(calling(REFUND), shop.tools))], middleware=[gate()]
    )
    agent = shop.agent(calling(DELEGATE), gate(), tools=[as_tool(middle)])
    assert said(run(agent, answer(run(agent, "go")))) == "refunded 50"
    assert shop.ran == [("refund", 50)]


def test_parallel_calls_each_take_their_own_answer(run, shop, mode):
    agent = office(shop, gate(mode), model=calling(REFUND, tool_call("refund", amount=1)))
    result = run(agent, "go")
    for _ in range(2):
        one = {"__interrupt__": result["__interrupt__"][:1]}
        [(_, args)] = asked(one)
        result = run(agent, answer(one, "approve" if args["amount"] == 1 else "reject"))
    assert "rejected" in said(result)
    assert shop.ran == [("refund", 1)]


def test_a_late_click_does_not_approve_the_next_call(run, shop):
    agent = office(shop, gate(), model=ScriptedModel([REFUND, REFUND]))
    approval = answer(run(agent, "go"))
    for _ in range(2):
        assert asked(run(agent, approval))
    assert asked(run(agent, None))
    assert shop.ran == [("refund", 50)]


def test_a_rejection_stands_when_the_rule_changes_its_mind(run, shop):
    rule = {"allowed_decisions": ["reject"], "when": lambda r: r.runtime.context == "clerk"}
    agent = office(shop, gate(refund=rule))
    run(agent, answer(run(agent, "go", context="clerk"), "reject"), context="manager")
    assert shop.ran == []
    assert said(run(agent, "go", context="manager")).endswith("refunded 50")


@pytest.mark.parametrize("where", ["parent", "clerk"])
@pytest.mark.parametrize("retry", [ToolRetryMiddleware, builtin.ToolRetryMiddleware])
def test_no_retry_repeats_an_approved_call(run, shop, where, retry):
    @tool
    def refund(amount: int) -> str:
        """Pay, and then lose the connection."""
        shop.ran.append(amount)
        raise TimeoutError

    retries = [retry(initial_delay=0, retry_on=(TimeoutError,))]
    outer, inner = (retries, []) if where == "parent" else ([], retries)
    agent = office(shop, gate(), *outer, inner=inner, tools=[refund])
    run(agent, answer(run(agent, "go")))
    assert shop.ran == [50]


def test_an_approved_tool_gets_its_injected_arguments_and_may_pause(run, shop):
    @tool(response_format="content_and_artifact")
    def refund(amount: int, runtime: ToolRuntime) -> tuple[str, int]:
        """Ask for a code."""
        return f"{amount} {runtime.state['messages'][0].text} {interrupt('code?')}", amount

    agent = office(shop, gate(), tools=[refund])
    [pause] = run(agent, answer(run(agent, "go"), edit("refund", amount=5)))["__interrupt__"]
    assert said(run(agent, Command(resume={pause.id: "1234"}))).endswith("5 go 1234")


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_tool_that_calls_a_gated_tool_from_code(run, shop, decision):
    @tool
    def delegate() -> str:
        """Pay twice."""
        return " and ".join(shop.tools[1].invoke({"amount": 50}) for _ in range(2))

    agent = shop.agent(calling(DELEGATE), gate(), tools=[delegate])
    result = run(agent, answer(run(agent, "go")))
    assert shop.ran == [("refund", 50)]
    told = said(run(agent, answer(result, decision)))
    assert shop.ran == [("refund", 50)] * (2 if decision == "approve" else 1)
    assert ("refunded 50 and refunded 50" if decision == "approve" else "rejected") in told


def test_a_sub_agent_that_cannot_pause_is_refused(run, shop):
    assert "cannot pause here" in said(run(office(shop, gate(), checkpointer=False), "go"))
    assert shop.ran == []


def test_a_sub_agent_on_a_thread_of_its_own_is_refused(run, shop):
    clerk = shop.agent(calling(REFUND))

    @tool
    def delegate() -> str:
        """Ask a clerk."""
        return clerk.invoke({"messages": "go"}, on_thread("other"))["messages"][-1].text

    agent = shop.agent(calling(DELEGATE), gate(), tools=[delegate])
    assert "cannot pause here" in said(run(agent, "go"))
    assert shop.ran == []


@pytest.mark.parametrize("is_inner", [False, True])
def test_an_old_answer_without_an_id_does_not_approve_the_next_call(run, shop, is_inner):
    outer, inner = ([], [gate()]) if is_inner else ([gate()], [])
    clerk = create_agent(ScriptedModel([REFUND, REFUND]), shop.tools, middleware=inner)
    agent = create_agent(calling(DELEGATE), [as_tool(clerk)], middleware=outer)
    graph = StateGraph(MessagesState).add_node("agent", agent).set_entry_point("agent")
    graph = graph.compile(InMemorySaver())
    run(graph, "go")
    run(graph, decide("approve"))
    assert asked(run(graph, None))
    assert shop.ran == [("refund", 50)]


def test_an_approved_sub_agent_still_asks_for_its_own_calls(run, shop, mode):
    agent = office(shop, gate(mode, refund=True, delegate=True))
    second = run(agent, answer(run(agent, "go")))
    assert asked(second) == [("refund", {"amount": 50})]
    assert said(run(agent, answer(second))) == "refunded 50"


def test_an_approval_covers_one_of_two_sub_agents_with_the_same_call(run, shop):
    clerk = create_agent(calling({**REFUND, "id": "call_0"}), shop.tools)
    agent = shop.agent(calling(DELEGATE, DELEGATE), gate(), tools=[as_tool(clerk)])
    first, _ = run(agent, "go")["__interrupt__"]
    run(agent, answer(run(agent, answer({"__interrupt__": [first]})), "reject"))
    assert shop.ran == [("refund", 50)]


def test_a_hook_that_calls_a_gated_tool_pauses(run, shop):
    def pay(state):
        shop.tools[1].invoke({"amount": 1})

    agent = shop.agent(ScriptedModel(["hi"]), node_hook("before_model", pay), gate())
    assert said(run(agent, answer(run(agent, "go")))) == "hi"
    assert shop.ran == [("refund", 1)]


def deep_agent(shop, call, middleware, **options):
    def reply(request):
        if request.messages[-1].type == "tool":
            return request.messages[-1].text
        if request.messages[-1].text == "delegate":
            return tool_call("task", description="do it", subagent_type="general-purpose")
        return call

    model = ScriptedModel(reply)
    stack = middleware or production_stack(model, approve=["refund"])
    return create_deep_agent(
        model, shop.tools, middleware=stack, checkpointer=InMemorySaver(), **options
    )


@pytest.mark.parametrize("interrupt_on", [None, {"refund": True}])
def test_deepagents_task_pauses_the_parent_once(run, shop, interrupt_on):
    agent = deep_agent(shop, REFUND, None, interrupt_on=interrupt_on)
    paused = run(agent, "delegate")
    assert (asked(paused), shop.ran) == ([("refund", {"amount": 50})], [])
    assert said(run(agent, answer(paused))) == "refunded 50"
    assert shop.ran == [("refund", 50)]


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (tool_call("delete_user", user="7"), {"interrupt_on": {"delete_user": True}}),
        (
            tool_call("write_file", file_path="/etc/a", content=""),
            {"permissions": [FilesystemPermission(["write"], ["/etc/**"], mode="interrupt")]},
        ),
    ],
)
def test_deepagents_own_gates_are_never_dropped(run, shop, call, options):
    class Approvals(HumanInTheLoopMiddleware):
        pass

    with pytest.raises(ValueError, match=f"{call['name']}.*class Approvals"):
        deep_agent(shop, call, None, **options)
    for gated in (call, REFUND):
        agent = deep_agent(shop, gated, [Approvals({"refund": True})], **options)
        for request in ("do it", "delegate"):
            assert asked(run(agent, request, request)) == [(gated["name"], gated["args"])]
    assert shop.ran == []
