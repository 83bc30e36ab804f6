"""A decision is carried out once, and as it was made."""

import asyncio

import pytest
from langchain.agents import middleware as builtin
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from langchain_middlewares import (
    EventsMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ToolRetryMiddleware,
)
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.human_in_the_loop.support import REFUND, answer, asked, calling, edit, gate, said
from tests.stacks.savers import run_on
from tests.support import decide, on_thread

CLERK, MANAGER = {"role": "clerk"}, {"role": "manager"}
FOR_CLERKS = {
    "allowed_decisions": ["approve", "reject"],
    "when": lambda request: request.runtime.context["role"] == "clerk",
}


def failing_refund(shop):
    @tool
    def refund(amount: int) -> str:
        """Pay, and then lose the connection."""
        shop.ran.append(("refund", amount))
        raise TimeoutError

    return refund


@pytest.mark.parametrize("again", ["answer", "continue"])
def test_a_tool_that_raised_is_not_run_again(run, shop, mode, again):
    events = []
    stack = gate(mode), EventsMiddleware(events.append)
    agent = shop.agent(calling(REFUND), *stack, tools=[failing_refund(shop)])
    approval = answer(run(agent, "go"))
    with pytest.raises(TimeoutError):
        run(agent, approval)
    assert "outcome is unknown" in said(run(agent, approval if again == "answer" else None))
    assert shop.ran == [("refund", 50)]
    assert [event.name for event in events] == ["approve", "outcome unknown"]


def test_a_parallel_call_that_raises_does_not_repeat_it(shop, mode):
    started, calls = asyncio.Event(), []

    @tool
    async def refund(amount: int) -> str:
        """Pay, and wait for the receipt."""
        calls.append(amount)
        started.set()
        await asyncio.Event().wait()

    @tool
    async def notify() -> str:
        """Fail the first time."""
        await started.wait()
        calls.append("notify")
        if calls.count("notify") == 1:
            raise OSError
        return "sent"

    async def play():
        model, both = calling(REFUND, tool_call("notify")), gate(mode, refund=True, notify=True)
        agent = shop.agent(model, both, tools=[refund, notify])
        approval = answer(await agent.ainvoke({"messages": "go"}, on_thread()))
        with pytest.raises(OSError):
            await agent.ainvoke(approval, on_thread())
        return await agent.ainvoke(approval, on_thread())

    assert said(asyncio.run(play())).count("outcome is unknown") == 2
    assert calls == [50, "notify"]


def test_a_result_that_was_lost_on_its_way_out_is_reused(run, shop, mode):
    failures = [OSError()]

    class Flaky(builtin.AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return self.passed(handler(request))

        async def awrap_tool_call(self, request, handler):
            return self.passed(await handler(request))

        def passed(self, result):
            if failures:
                raise failures.pop()
            return result

    agent = shop.agent(calling(REFUND), Flaky(), gate(mode))
    approval = answer(run(agent, "go"))
    with pytest.raises(OSError):
        run(agent, approval)
    assert said(run(agent, approval)) == "refunded 50"
    assert shop.ran == [("refund", 50)]


def test_an_approved_tool_may_pause_itself(run, shop, mode):
    @tool
    def refund(amount: int) -> str:
        """Ask for two codes."""
        codes = interrupt("first code?") + interrupt("second code?")
        shop.ran.append(codes)
        return "paid"

    agent = shop.agent(calling(REFUND), gate(mode), tools=[refund])
    result = run(agent, answer(run(agent, "go")))
    for code in "12":
        [pause] = result["__interrupt__"]
        result = run(agent, Command(resume={pause.id: code}))
    assert (said(result), shop.ran) == ("paid", ["12"])


def test_a_late_click_does_not_approve_the_next_call(run, shop, mode):
    agent = shop.agent(ScriptedModel([REFUND, tool_call("refund", amount=900)]), gate(mode))
    approval = answer(run(agent, "go"))
    for _ in range(2):
        assert asked(run(agent, approval)) == [("refund", {"amount": 900})]
    assert shop.ran == [("refund", 50)]


def test_a_second_click_that_names_the_checkpoint_runs_nothing(run, shop, mode):
    agent = shop.agent(calling(REFUND), gate(mode))
    approval = answer(run(agent, "go"))
    paused_at = agent.get_state(on_thread()).config
    for _ in range(2):
        run(agent, approval, config=paused_at)
    assert shop.ran == [("refund", 50)]


def test_the_same_call_in_a_later_turn_is_a_new_one(run, shop, mode):
    agent = shop.agent(calling({**REFUND, "id": "call_0"}), gate(mode))
    for _ in range(2):
        run(agent, answer(run(agent, "go")))
    assert shop.ran == [("refund", 50)] * 2


@pytest.mark.parametrize("retry", [ToolRetryMiddleware, builtin.ToolRetryMiddleware])
def test_a_hook_that_strips_private_keys_causes_no_repeat(run, shop, mode, order, retry):
    class Strips(builtin.AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            state = {key: value for key, value in request.state.items() if key == "messages"}
            return handler(request.override(state=state))

        async def awrap_tool_call(self, request, handler):
            return await self.wrap_tool_call(request, handler)

    stack = order([retry(initial_delay=0, retry_on=(TimeoutError,)), Strips(), gate(mode)])
    agent = shop.agent(calling(REFUND), *stack, tools=[failing_refund(shop)])
    assert "may have taken effect" in said(run(agent, answer(run(agent, "go"))))
    assert shop.ran == [("refund", 50)]


def test_a_checkpointer_that_drops_the_claim_runs_nothing(run, shop, mode):
    class Forgetful(InMemorySaver):
        def put_writes(self, config, writes, task_id, task_path=""):
            if writes[0][0] != "middleware_note":
                super().put_writes(config, writes, task_id, task_path)

    agent = shop.agent(calling(REFUND), gate(mode), checkpointer=Forgetful())
    with pytest.raises(Exception, match="did not keep a write"):
        run(agent, answer(run(agent, "go")))
    assert shop.ran == []


def test_a_rejection_stands_when_the_rule_changes_its_mind(run, shop, mode):
    agent = shop.agent(calling(REFUND), gate(mode, refund=FOR_CLERKS))
    rejection = answer(run(agent, "go", context=CLERK), "reject")
    assert "rejected" in said(run(agent, rejection, context=MANAGER))
    assert shop.ran == []


def test_a_decision_goes_to_the_call_that_was_shown(run, shop):
    rule = {**FOR_CLERKS, "when": lambda r: r.tool_call["args"]["amount"] == r.runtime.context}
    agent = shop.agent(calling(tool_call("refund", amount=1), REFUND), gate(refund=rule))
    paused = run(agent, answer(run(agent, "go", context=50), "reject"), context=1)
    assert asked(paused) == [("refund", {"amount": 1})]
    run(agent, answer(paused), context=1)
    assert shop.ran == [("refund", 1)]


def role_of(request):
    return request.runtime.context["role"]


@pytest.mark.parametrize(
    "rules",
    [
        {"refund": FOR_CLERKS},
        {"refund": True, "delete_user": FOR_CLERKS},
        {"refund": {**FOR_CLERKS, "when": lambda request: role_of(request) == "clerk"}},
        {
            "refund": {
                "allowed_decisions": ["approve"],
                "description": lambda c, s, r: r.context["role"],
            }
        },
    ],
)
def test_a_resume_without_the_context_of_a_rule_runs_nothing(run, shop, mode, rules):
    agent = shop.agent(calling(REFUND), gate(mode, **rules))
    approval = answer(run(agent, "go", context=CLERK))
    with pytest.raises(ValueError, match="Pass `context=`"):
        run(agent, approval)
    assert shop.ran == []
    assert said(run(agent, approval, context=CLERK)) == "refunded 50"


def test_a_resume_without_the_context_of_a_limit_leaves_the_review_open(run, shop, mode):
    events = []
    limit = ModelCallLimitMiddleware(run_limit=lambda context: len(context["role"]))
    agent = shop.agent(calling(REFUND), gate(mode), limit, EventsMiddleware(events.append))
    paused = run(agent, "go", context=CLERK)
    with pytest.raises(ValueError, match="Pass context="):
        run(agent, answer(paused))
    assert (shop.ran, events) == ([], [])
    assert list(agent.get_state(on_thread()).interrupts) == paused["__interrupt__"]
    assert "rejected" in said(run(agent, answer(paused, "reject"), context=CLERK))


def test_a_context_that_no_rule_reads_may_be_left_out(run, shop, mode):
    agent = shop.agent(calling(REFUND), gate(mode, refund={**FOR_CLERKS, "when": bool}))
    assert said(run(agent, answer(run(agent, "go", context=CLERK)))) == "refunded 50"


def test_sync_overrides_of_the_node_hooks_work_on_a_real_checkpointer(run, shop, tmp_path):
    class Custom(HumanInTheLoopMiddleware):
        def before_agent(self, state, runtime):
            return super().before_agent(state, runtime)

        def after_model(self, state, runtime):
            return super().after_model(state, runtime)

    def build(saver):
        return shop.agent(calling(REFUND), Custom({"refund": True}), checkpointer=saver)

    result, _ = run_on(run, tmp_path / "db", build, "go", "go on", decide("reject"))
    assert "rejected" in said(result)
    assert shop.ran == []


def test_an_edit_holds_beside_langchains_own_gate(run, shop, order):
    class Approvals(HumanInTheLoopMiddleware):
        pass

    stack = order([Approvals({"refund": True}), builtin.HumanInTheLoopMiddleware({"lookup": True})])
    agent = shop.agent(calling(REFUND), *stack)
    run(agent, answer(run(agent, "go"), edit("refund", amount=5)))
    assert shop.ran == [("refund", 5)]


@pytest.mark.parametrize(
    ("decision", "facts"),
    [
        ({"type": "approve"}, {}),
        ({"type": "reject", "message": "secret"}, {}),
        ({"type": "respond", "message": "secret"}, {}),
        (edit("refund", amount=5), {"edited_tool": "refund"}),
    ],
)
def test_a_decision_is_one_event_that_names_its_reviewer(run, shop, mode, decision, facts):
    events = []
    agent = shop.agent(calling({**REFUND, "id": "c"}), gate(mode), EventsMiddleware(events.append))
    run(agent, answer(run(agent, "go"), {**decision, "reviewer": "staff-7"}))
    [event] = events
    assert (event.name, event.tool_call_id, event.thread_id) == (decision["type"], "c", "main")
    assert event.facts == {"tool": "refund", "reviewer": "staff-7", **facts}


class ByRole:
    def __call__(self, request):
        return self.is_clerk(request)

    def is_clerk(self, request):
        return role_of(request) == "clerk"


@pytest.mark.parametrize("when", [lambda request: role_of(request) == "clerk", ByRole()])
def test_a_later_rules_helper_needs_the_context_before_anything_runs(run, shop, when):
    rules = gate(refund=True, delete_user={**FOR_CLERKS, "when": when})
    agent = shop.agent(calling(REFUND), rules)
    with pytest.raises(ValueError, match="Pass `context=`"):
        run(agent, answer(run(agent, "go", context=CLERK)))
    assert shop.ran == []
