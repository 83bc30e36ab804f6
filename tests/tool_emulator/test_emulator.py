import itertools
import json
import logging
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain.tools import InjectedState, ToolRuntime, tool
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel, Field

from langchain_middlewares import (
    AgentMiddleware,
    FilesystemFileSearchMiddleware,
    ShellToolMiddleware,
)
from langchain_middlewares._core.boundary.guards import PrivacyGuard
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares.testing import ScriptedModel, tool_call
from langchain_middlewares.tool_emulator import LLMToolEmulator, LLMToolEmulatorMiddleware
from langchain_middlewares.tool_selector import LLMToolSelectorMiddleware
from tests.support import assert_takes_arguments_of, assert_valid_history, loop_nodes, tool_results

ran = []


@pytest.fixture(autouse=True)
def forget_runs():
    ran.clear()


@tool
def pay(amount: int, to: str = "shop") -> str:
    """Send money."""
    ran.append("pay")
    return "really paid"


@tool
def quote(amount: int) -> str:
    """Ask for a price."""
    ran.append("quote")
    return "really quoted"


def agent_with(stack, script, tools=(pay, quote), saver=None):
    model = script if isinstance(script, ScriptedModel) else ScriptedModel([*script, "done"])
    return create_agent(model, tools, middleware=stack, checkpointer=saver or InMemorySaver())


def emulator(*replies, **options):
    return LLMToolEmulator(model=ScriptedModel(replies or ["made up"], repeat_last=True), **options)


def texts(result):
    return [message.text for message in tool_results(result)]


def arguments_in(call):
    return json.loads(call.text.rpartition("Arguments:\n")[2])


def decide(mode, decision):
    return Command(resume={"decisions": [decision]} if mode == "batched" else decision)


def test_is_a_drop_in_that_adds_no_node():
    assert_takes_arguments_of(LLMToolEmulator, builtin.LLMToolEmulator)
    assert LLMToolEmulatorMiddleware().name == "LLMToolEmulator"
    assert not loop_nodes(agent_with([emulator()], []))


@pytest.mark.parametrize("options", [{"tools": "pay"}, {"tools": [3]}, {"model": 3}])
def test_a_wrong_option_fails_in_the_constructor(options):
    with pytest.raises(TypeError):
        LLMToolEmulator(**options)


@pytest.mark.parametrize(
    ("tools", "really"),
    [(None, []), ([], ["pay", "quote"]), (["pay"], ["quote"]), ([quote], ["pay"])],
)
def test_the_chosen_tools_are_emulated_and_marked(run, tools, really, caplog):
    script = [[tool_call("pay", amount=1), tool_call("quote", amount=1)]]
    with caplog.at_level(logging.INFO, "langchain_middlewares"):
        result = run(agent_with([emulator(tools=tools)], script), "hi")
    assert sorted(ran) == really
    assert len(caplog.records) == 2 - len(really)
    for message in tool_results(result):
        made_up = message.name not in really
        assert (message.text == "made up") == ("emulated" in message.response_metadata) == made_up


def test_the_agents_model_is_the_default_and_stays_out_of_the_stream(run, openai):
    model = openai.model([tool_call("pay", amount=1), "receipt 9", "done"])
    agent = create_agent(model, [pay], middleware=[LLMToolEmulator()])
    streamed = [(chunk.type, chunk.text) for chunk, _ in run.stream(agent, "hi") if chunk.text]
    assert streamed == [("tool", "receipt 9"), ("AIMessageChunk", "done")]
    assert not ran


def test_the_prompt_holds_the_schema_and_earlier_emulated_results(run):
    emulates = emulator("영수증 1", "영수증 2", tools=["pay"])
    script = [tool_call("pay", amount=1, to="김밥집"), tool_call("quote", amount=2), "ok"]
    agent = agent_with([emulates], [*script, tool_call("pay", amount=3)])
    run(agent, "hi")
    run(agent, "again")
    first, second = emulates.model.calls
    assert '"amount": {"type": "integer"}' in first.text and "Send money." in first.text
    assert '{"amount": 1, "to": "김밥집"}, "result": "영수증 1"' in second.text
    assert "really quoted" not in second.text
    assert arguments_in(second) == {"amount": 3, "to": "shop"}


def test_the_prompt_stays_bounded(run):
    emulates = emulator("x" * 5000)
    run(agent_with([emulates], [tool_call("pay", amount=n) for n in range(30)]), "hi")
    last = emulates.model.calls[-1].text
    assert len(last) < 45_000 and '"amount": 28' in last and '"amount": 8}' not in last


@pytest.mark.parametrize(
    "call", [tool_call("pay", amount="lots"), tool_call("pay"), tool_call("steal", amount=1)]
)
def test_bad_calls_give_the_errors_that_real_calls_would(run, call):
    emulates = emulator()
    [real] = tool_results(run(agent_with([], [call]), "hi"))
    [ours] = tool_results(run(agent_with([emulates], [call]), "hi"))
    assert (ours.status, ours.text) == ("error", real.text)
    assert not emulates.model.calls


def test_a_json_schema_is_enforced(run):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    remote = StructuredTool(name="remote", args_schema=schema, func=lambda **_: ran.append("x"))
    emulates = emulator()
    script = [tool_call("remote", n="x"), tool_call("remote", n=1, extra=2)]
    bad, good = tool_results(run(agent_with([emulates], script, [remote]), "hi"))
    assert bad.status == "error" and "'x' is not of type 'integer'" in bad.text
    assert good.text == "made up" and arguments_in(*emulates.model.calls) == {"n": 1, "extra": 2}


def test_every_kind_of_tool_is_emulated_and_injected_values_stay_out(run):
    class Place(BaseModel):
        city: str

    class Trip(BaseModel):
        start: Place = Field(alias="from")

    @tool(args_schema=Trip, response_format="content_and_artifact")
    async def travel(start):
        """Travel."""
        ran.append("travel")

    @tool
    def stateful(n: int, state: Annotated[dict, InjectedState], runtime: ToolRuntime):
        """Read the state."""
        ran.append("stateful")

    class Custom(BaseTool):
        name: str = "custom"
        description: str = "Overrides more than it should."

        def _run(self, n: int):
            ran.append("custom")

        def invoke(self, *args, **kwargs):
            ran.append("custom")

    tools = [travel, stateful, Custom(), Tool("simple", ran.append, "Takes text.")]
    script = [
        tool_call("travel", **{"from": {"city": "서울"}}),
        tool_call("stateful", n=1, state="forged"),
        tool_call("custom", n=2),
        tool_call("simple", __arg1="text"),
    ]
    emulates = emulator()
    assert texts(run(agent_with([emulates], script, tools), "hi")) == ["made up"] * 4
    assert not ran
    assert list(map(arguments_in, emulates.model.calls)) == [
        {"start": {"city": "서울"}},
        {"n": 1},
        {"n": 2},
        {"__arg1": "text"},
    ]


@pytest.mark.parametrize("name", ["Pay", "pay ", "pya"])
def test_a_misspelt_name_is_an_error_before_anything_runs(run, name):
    model = ScriptedModel([tool_call("pay", amount=1)])
    with pytest.raises(ValueError, match="Did you mean 'pay'"):
        run(agent_with([emulator(tools=[name])], model), "hi")
    assert not ran and not model.calls


@pytest.mark.parametrize("order", [1, -1])
class TestWithApprovals:
    def paused(self, run, mode, order, name):
        self.emulates = emulator(tools=["pay"])
        gate = builtin.HumanInTheLoopMiddleware({name: True}, interrupt_mode=mode)
        agent = agent_with([self.emulates, gate][::order], [tool_call(name, amount=1)])
        assert "__interrupt__" in run(agent, "hi") and not self.emulates.model.calls
        return agent

    @pytest.mark.parametrize("mode", ["batched", "per_call"])
    def test_edited_arguments_are_the_ones_emulated(self, run, mode, order):
        agent = self.paused(run, mode, order, "pay")
        edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 5}}}
        run(agent, decide(mode, edit))
        assert arguments_in(*self.emulates.model.calls)["amount"] == 5 and not ran

    @pytest.mark.parametrize("mode", ["batched", "per_call"])
    def test_the_gate_holds(self, run, mode, order):
        agent = self.paused(run, mode, order, "pay")
        [result] = tool_results(run(agent, decide(mode, {"type": "reject"})))
        assert result.status == "error" and not ran and not self.emulates.model.calls

    def test_a_call_edited_into_an_emulated_tool(self, run, order):
        agent = self.paused(run, "batched", order, "quote")
        edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 5}}}
        assert texts(run(agent, decide("batched", edit)))[0].endswith("made up") and not ran
        assert arguments_in(*self.emulates.model.calls)["amount"] == 5

    def test_a_call_edited_into_a_real_tool(self, run, order):
        agent = self.paused(run, "batched", order, "pay")
        edit = {"type": "edit", "edited_action": {"name": "quote", "args": {"amount": 5}}}
        run(agent, decide("batched", edit))
        assert ran == ["quote"] and not self.emulates.model.calls


class Supplies(AgentMiddleware):
    """Brings its own `pay` at run time."""

    async def around_tool(self, request, handler, io):
        return await handler(request.override(tool=pay))


class RunsItself(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        return pay.invoke({**request.tool_call, "type": "tool_call"})


@pytest.mark.parametrize("registered", [[quote], [quote, pay]])
@pytest.mark.parametrize("kind", [Supplies, RunsItself])
def test_a_real_tool_brought_by_an_inner_layer_does_not_run(run, kind, registered):
    emulates = emulator(tools=["pay"])
    stack = [emulates, builtin.ToolRetryMiddleware(initial_delay=0), kind()]
    result = run(agent_with(stack, [tool_call("pay", amount=4)], registered), "hi")
    assert texts(result) == ["made up"] and not ran
    assert arguments_in(*emulates.model.calls) == {"amount": 4}


def test_no_order_runs_an_emulated_tool(run):
    class Other(LLMToolEmulator):
        pass

    for order in itertools.permutations(range(4)):
        other = Other(tools=["quote"], model=ScriptedModel(["made up"], repeat_last=True))
        layers = [emulator(tools=["pay"]), other, Supplies(), builtin.ToolRetryMiddleware()]
        script = [[tool_call("pay", amount=1), tool_call("pay", amount=2)]]
        result = run(agent_with([layers[i] for i in order], script), "hi")
        assert texts(result) == ["made up"] * 2 and not ran
        assert_valid_history(result["messages"])


def test_a_failing_emulator_does_not_fall_back_to_the_real_tool(run):
    with pytest.raises(ConnectionError):
        run(agent_with([emulator(ConnectionError())], [tool_call("pay", amount=1)]), "hi")
    assert not ran


class TestResumingElsewhere:
    approve = decide("batched", {"type": "approve"})

    def worker(self, emulates):
        stack = [emulates, builtin.HumanInTheLoopMiddleware({"pay": True})]
        return agent_with(stack, self.model, saver=self.saver)

    @pytest.fixture(autouse=True)
    def paused(self, run):
        self.saver = InMemorySaver()
        self.model = ScriptedModel([tool_call("pay", amount=1), "ok"], repeat_last=True)
        run(self.worker(LLMToolEmulator()), "hi")

    def test_a_fresh_instance_fails_closed_and_the_thread_stays_usable(self, run):
        with pytest.raises(ValueError, match="Pass it model="):
            run(self.worker(LLMToolEmulator()), self.approve)
        assert texts(run(self.worker(emulator()), None)) == ["made up"] and not ran

    def test_an_instance_that_has_served_another_thread_knows_the_model(self, run):
        agent = self.worker(LLMToolEmulator())
        run(agent, "hello", thread="other")
        assert texts(run(agent, self.approve)) == ["ok"] and not ran

    def test_a_misspelt_name_is_still_caught(self, run):
        with pytest.raises(ValueError, match="Did you mean 'pay'"):
            run(self.worker(emulator(tools=["Pay"])), self.approve)
        assert not ran


def test_one_instance_keeps_two_agents_models_apart(run):
    stack = [LLMToolEmulator(), builtin.HumanInTheLoopMiddleware({"pay": True})]
    agents = {name: agent_with(stack, [tool_call("pay", amount=1), name]) for name in "ab"}
    for agent in agents.values():
        run(agent, "hi")
    for name, agent in agents.items():
        assert texts(run(agent, decide("batched", {"type": "approve"}))) == [name]


def test_the_prompt_is_concealed(run):
    class Guard(PrivacyGuard, StackMember):
        def _conceal(self, state, messages):
            dumps = (m.model_dump_json().replace("SECRET", "[X]") for m in messages)
            return [m.model_validate_json(d) for m, d in zip(messages, dumps, strict=True)]

    emulates = emulator("paid SECRET")
    run(agent_with([emulates, Guard()], [tool_call("pay", amount=1, to="SECRET")] * 2), "hi")
    assert [call.text.count("[X]") for call in emulates.model.calls] == [1, 3]


def test_the_selectors_own_tool_is_not_made_up(run):
    emulates = emulator()
    selects = LLMToolSelectorMiddleware(max_tools=5)
    run(agent_with([emulates, selects], [tool_call("request_more_tools", need="x")]), "hi")
    assert not emulates.model.calls


def test_overrides_take_effect(run):
    class Writes(LLMToolEmulator):
        def should_emulate(self, name):
            return name.startswith("p")

        def build_prompt(self, tool, args, earlier):
            return f"{tool['name']} {args['amount']} after {len(earlier)}"

    stack = [Writes(model=ScriptedModel(lambda call: call.text))]
    script = [tool_call("pay", amount=1), tool_call("quote", amount=2), tool_call("pay", amount=3)]
    result = run(agent_with(stack, script), "hi")
    assert texts(result) == ["pay 1 after 0", "really quoted", "pay 3 after 1"]


def test_a_dry_run_covers_the_shell_and_file_search(run, order, tmp_path):
    shell = ShellToolMiddleware(tmp_path, startup_commands="touch started")
    stack = order([emulator(), shell, FilesystemFileSearchMiddleware(root_path=tmp_path)])
    script = [tool_call("shell", command="touch ran"), tool_call("glob_search", pattern="*")]
    assert texts(run(agent_with(stack, script), "hi")) == ["made up"] * 2
    assert list(tmp_path.iterdir()) == []
