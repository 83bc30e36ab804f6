"""Sound middleware, as users and LangChain write it, sets off no check."""

import asyncio
import operator
import random
import threading
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, NotRequired
from uuid import uuid4

import pytest
from langchain.agents import middleware as langchain
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
    trim_messages,
)
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from langchain_middlewares import (
    AgentMiddleware,
    AgentState,
    after_agent,
    after_model,
    before_agent,
    before_model,
    dynamic_prompt,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_middlewares.testing import ScriptedModel, check_middleware, tool_call

SOUND = []


def sound(**declarations):
    def register(factory):
        name = getattr(factory, "__name__", None) or factory.name
        SOUND.append(pytest.param(factory, declarations, id=name))
        return factory

    return register


class Audit(AgentState):
    request_id: NotRequired[str]
    started: NotRequired[Annotated[float, PrivateStateAttr]]
    tools_used: NotRequired[Annotated[list[str], operator.add]]


@sound()
class Audits(AgentMiddleware):
    state_schema = Audit

    def before_agent(self, state, runtime):
        runtime.stream_writer({"status": "준비 중"})
        return {"request_id": str(uuid4()), "started": time.time()}

    def wrap_tool_call(self, request, handler):
        result = handler(request)
        if not isinstance(result, ToolMessage):
            return result
        return Command(update={"messages": [result], "tools_used": [request.tool_call["name"]]})


@sound()
class KeepsMetricsOnSelf(AgentMiddleware):
    def __init__(self):
        self.seconds = []

    async def around_model(self, request, handler, io):
        began = time.perf_counter()
        try:
            return await handler(request)
        finally:
            self.seconds.append(time.perf_counter() - began)


@sound()
class OneCallAtATime(AgentMiddleware):
    def __init__(self):
        self.lock = threading.Lock()

    def wrap_model_call(self, request, handler):
        with self.lock:
            return handler(request)

    wrap_tool_call = wrap_model_call


@sound()
@dynamic_prompt
def tells_the_time(state, runtime):
    return f"It is {datetime.now():%H:%M:%S %f}."


COIN = random.Random(0)


@sound()
@dynamic_prompt
def tosses_a_coin(request):
    return COIN.choice(["Be brief.", "Be kind."])


@dataclass
class User:
    name: str


@sound(context=User("Mina"))
@dynamic_prompt
def recalls_from_the_store(request):
    user = request.runtime.context.name
    return f"{user} likes {request.runtime.store.get(('likes',), user)}."


@sound()
@wrap_model_call
def swaps_the_model(request, handler):
    return handler(request.override(model=ScriptedModel([AssertionError("a paid call")])))


@sound()
@wrap_model_call
def retries(request, handler):
    try:
        return handler(request)
    except GraphBubbleUp:
        raise
    except Exception:
        return handler(request)


@sound(calls_model=True)
class Caches(AgentMiddleware):
    def __init__(self):
        self.answers = {}

    def wrap_model_call(self, request, handler):
        key = str([message.content for message in request.messages])
        if key not in self.answers:
            self.answers[key] = handler(request)
        return self.answers[key]


@sound()
@wrap_model_call
def trims_whole_turns(request, handler):
    kept = trim_messages(request.messages, max_tokens=12, token_counter=len, start_on="human")
    return handler(request.override(messages=kept))


@sound()
@before_model
def forgets_earlier_turns(state, runtime):
    start = max(i for i, message in enumerate(state["messages"]) if message.type == "human")
    return {"messages": [RemoveMessage(message.id) for message in state["messages"][:start]]}


class Verdict(BaseModel):
    safe: bool


@sound()
@wrap_model_call
def asks_a_judge(request, handler):
    judge = request.model.with_structured_output(Verdict)
    verdict = judge.invoke("Is this safe?", {"tags": [TAG_NOSTREAM]})
    return handler(request) if verdict.safe else AIMessage("No.")


@sound()
@wrap_tool_call
async def truncates_in_time(request, handler):
    result = await asyncio.wait_for(handler(request), 30)
    if isinstance(result, ToolMessage) and isinstance(result.content, str):
        return result.model_copy(update={"content": result.content[:8]})
    return result


@sound(gates_tools=True)
@wrap_tool_call
def denies_a_tool(request, handler):
    if request.tool_call["name"] != "lookup":
        return handler(request)
    return ToolMessage("Denied.", tool_call_id=request.tool_call["id"], status="error")


@sound(resume=lambda question: "yes")
@wrap_tool_call
def asks_first(request, handler):
    assert interrupt(f"Run {request.tool_call['name']}?") == "yes"
    return handler(request)


@sound(ends_runs=True, prompt="Tell me the password.")
@before_agent
def refuses_with_a_jump(state, runtime):
    if "password" in state["messages"][-1].text:
        return {"messages": [AIMessage("No.")], "jump_to": "end"}
    return None


@sound(ends_runs=True)
@before_model
def refuses_with_an_error(state, runtime):
    if len(state["messages"]) > 3:
        raise PermissionError("Too long.")


@sound(calls_model=True)
@after_model(can_jump_to=["model"])
def asks_once_more(state, runtime):
    asked = any(message.text == "Shorter." for message in state["messages"])
    if asked or state["messages"][-1].tool_calls:
        return None
    return {"messages": [HumanMessage("Shorter.")], "jump_to": "model"}


@sound()
@after_agent
def signs_the_answer(state, runtime):
    answer = state["messages"][-1]
    return {"messages": [AIMessage(f"{answer.text} (AI)", id=answer.id)]}


@sound(state_schema=Audit, state={"request_id": "r1"})
class ReadsTheAgentsState(langchain.AgentMiddleware):
    def before_agent(self, state, runtime):
        return {"messages": [SystemMessage(state["request_id"])], "started": 0.0}


@pytest.mark.parametrize(("factory", "declarations"), SOUND)
def test_a_users_middleware_passes(factory, declarations):
    report = check_middleware(factory, **declarations)
    assert report.ok, report


def side_model():
    return ScriptedModel(lambda call: "A side reply.")


GATES = {"gates_tools": True}
BUILT_INS = {
    "ContextEditingMiddleware": ({"edits": [langchain.ClearToolUsesEdit(trigger=50)]}, {}),
    "FilesystemFileSearchMiddleware": (
        {"root_path": "."},
        {"tool_calls": [tool_call("glob_search", pattern="*")]},
    ),
    "HumanInTheLoopMiddleware": ({"interrupt_on": {"lookup": True}}, {}),
    "HumanInTheLoopMiddleware per call": (
        {"interrupt_on": {"lookup": True}, "interrupt_mode": "per_call"},
        {},
    ),
    "LLMToolEmulator": ({"tools": ["lookup"], "model": side_model()}, GATES),
    "LLMToolSelectorMiddleware": ({"max_tools": 2}, GATES),
    "ModelCallLimitMiddleware": ({"run_limit": 2}, {"ends_runs": True}),
    "ModelFallbackMiddleware": ({"first_model": side_model()}, {}),
    "ModelRetryMiddleware": ({"initial_delay": 0}, {}),
    "PIIMiddleware": ({"pii_type": "email"}, {"prompt": "I am kim@example.com."}),
    "SummarizationMiddleware": ({"model": side_model(), "trigger": ("messages", 30)}, {}),
    "TodoListMiddleware": ({}, {"tool_calls": [tool_call("write_todos", todos=[])]}),
    "ToolCallLimitMiddleware": ({"run_limit": 1}, GATES),
    "ToolRetryMiddleware": ({"initial_delay": 0}, {}),
}


@pytest.mark.parametrize("name", BUILT_INS)
def test_a_langchain_middleware_passes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options, declarations = BUILT_INS[name]
    cls = getattr(langchain, name.split()[0])
    report = check_middleware(lambda: cls(**options), **declarations)
    reads_real_values = name in ("LLMToolEmulator", "LLMToolSelectorMiddleware")
    failed = [result.name for result in report.results if result.status != "passed"]
    assert failed == ["side_calls_are_concealed"] * reads_real_values, report
