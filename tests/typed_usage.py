"""A user's program, which test_decorators.py puts through `mypy --strict`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NotRequired

from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.messages import ToolMessage
from langgraph.runtime import Runtime
from langgraph.types import Command

import langchain_middlewares as lm
from langchain_middlewares import (
    IO,
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    ToolHandler,
    ToolResult,
    after_agent,
    after_model,
    before_agent,
    before_model,
    dynamic_prompt,
    hook_config,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_middlewares.testing import (
    HookTrace,
    MiddlewareConformance,
    ScriptedModel,
    check_middleware,
)


@dataclass
class Context:
    user: str


class Visits(AgentState[Any]):
    visits: NotRequired[int]


class Mood(AgentState[Any]):
    mood: NotRequired[str]


@before_agent(state_schema=Visits)
def count(state: Visits, runtime: Runtime[Context]) -> dict[str, Any]:
    return {"visits": state.get("visits", 0) + 1}


@before_model(can_jump_to=["end"], name="stop")
async def stop(state: AgentState[Any], runtime: Runtime) -> dict[str, Any] | None:
    return None


@after_model
def log(state: Mood, runtime: Runtime[Context]) -> None:
    print(state.get("mood"))


@after_agent
async def close(state: AgentState[Any], runtime: Runtime) -> None:
    return None


@dynamic_prompt
def greet(request: ModelRequest[Context]) -> str:
    return request.runtime.context.user


@dynamic_prompt(state_schema=Mood)
async def tone(state: Mood, runtime: Runtime[Context]) -> str:
    return state.get("mood", "")


@wrap_model_call
def once(request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]) -> ModelResponse:
    return handler(request)


@wrap_model_call(state_schema=Visits)
async def later(
    request: ModelRequest[Context],
    handler: Callable[[ModelRequest[Context]], Awaitable[ModelResponse]],
) -> ModelResponse:
    return await handler(request)


@wrap_tool_call
def audit(
    request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolMessage | Command[Any]]
) -> ToolMessage | Command[Any]:
    return handler(request)


class Counts(AgentMiddleware[Visits, Context]):
    state_schema = Visits

    @hook_config(can_jump_to=["model"])
    def after_model(self, state: Visits, runtime: Runtime[Context]) -> dict[str, Any] | None:
        return {"visits": 1}


class Cheers(AgentMiddleware[Mood]):
    state_schema = Mood


class Plain(AgentMiddleware):
    def before_model(self, state: AgentState[Any], runtime: Runtime) -> None:
        return None


model = ScriptedModel(["done"])
hooks = [count, stop, log, close, greet, tone, once, later, audit]
create_agent(model, middleware=hooks)
create_agent(
    model,
    middleware=[*hooks, Counts(), Cheers(), Plain(), lm.ModelRetryMiddleware()],
    context_schema=Context,
)
create_agent(model, middleware=[Cheers(), Plain(), log, langchain.TodoListMiddleware()])
stack: list[AgentMiddleware] = [Counts(), Cheers(), Plain(), lm.ModelRetryMiddleware(), log]
create_agent(model, middleware=stack, context_schema=Context)
create_agent(model, middleware=[Counts(), Cheers()], context_schema=Context)
create_agent(model, middleware=HookTrace([Counts(), Cheers(), Plain()]).middleware)


class Retries(lm.ToolRetryMiddleware):
    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        return await super().around_tool(request, handler, io)


everything = [
    lm.PIIMiddleware("email", strategy="pseudonymize"),
    lm.SummarizationMiddleware(model, trigger=("tokens", 4000), keep=("messages", 20)),
    lm.ContextEditingMiddleware(edits=[lm.ClearToolUsesEdit(trigger=50_000)]),
    lm.TodoListMiddleware(),
    lm.HumanInTheLoopMiddleware({"shell": True, "pay": {"allowed_decisions": ["approve"]}}),
    lm.ModelCallLimitMiddleware(run_limit=20, exit_behavior="answer"),
    lm.ToolCallLimitMiddleware(tool_name="shell", run_limit=5),
    lm.BudgetMiddleware(run_tokens=100_000, thread_cost=2.5),
    lm.LoopDetectionMiddleware(),
    lm.ModelFallbackMiddleware("openai:gpt-5-mini", model),
    lm.ModelRetryMiddleware(retry_on=(ConnectionError,)),
    lm.ToolRetryMiddleware(tools=["shell"]),
    lm.LLMToolSelectorMiddleware(max_tools=5),
    lm.LLMToolEmulator(tools=["pay"]),
    lm.ShellToolMiddleware("work", execution_policy=lm.BubblewrapExecutionPolicy()),
    lm.FilesystemFileSearchMiddleware(root_path="work"),
]
create_agent(model, middleware=everything)
create_agent(model, middleware=everything, context_schema=Context, response_format=Context)
create_agent(model, middleware=[*everything, *hooks, Counts(), Retries()], context_schema=Context)
create_agent(model, middleware=[*lm.production_stack(model, approve=["pay"]), Cheers(), log])
passed: bool = check_middleware(Counts).ok and check_middleware(audit, ends_runs=True).ok


class TestCounts(MiddlewareConformance):
    def create_middleware(self) -> Counts:
        return Counts()


def returns_text(state: AgentState[Any], runtime: Runtime) -> str:
    return "end"


before_model(returns_text)  # type: ignore[arg-type]
before_model(can_jump_to=["exit"])  # type: ignore[list-item]
wrap_tool_call(returns_text)  # type: ignore[arg-type]
