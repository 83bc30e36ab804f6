"""The gate: a listed tool never runs without a decision, and runs once for each."""

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import (
    AgentState,
    InterruptOnConfig,
    ModelCallResult,
    ModelRequest,
    ToolCallRequest,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolCall
from langgraph.runtime import Runtime

from langchain_middlewares._core.boundary.approvals import EDITS_KEY, PENDING_KEY
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.guards import Guard, ToolStart
from langchain_middlewares._core.boundary.privacy import reveal
from langchain_middlewares._core.framework.frames import deepagents_defaults
from langchain_middlewares._core.hooks.io import run_sync
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_choice, check_text
from langchain_middlewares._core.record import history
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import State, Step, check_alone
from langchain_middlewares._core.tool_names import NameCheck, Tool, all_tools, name_of
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult
from langchain_middlewares.human_in_the_loop import abandoned, batch, context, nested, own, results
from langchain_middlewares.human_in_the_loop.arguments import schema_of
from langchain_middlewares.human_in_the_loop.options import Rules
from langchain_middlewares.human_in_the_loop.review import Decision, Mode, Review


class _Decisions(AgentState[Any]):
    hitl_pending_review: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    hitl_approved_calls: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    hitl_edited_tool_calls: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    hitl_needs_context: NotRequired[Annotated[bool, PrivateStateAttr]]


class HumanInTheLoopMiddleware(StackMember, Guard):
    """Pauses for a person to approve, edit, reject or respond to tool calls, sub-agents' included.

    Args:
        interrupt_on: For each tool name or glob pattern, `True` (any decision), `False` (no review)
            or a config.
        description_prefix: The start of the default description.
        edit_notice: Tells the model that a call was edited. `None` says nothing.
        interrupt_mode: One interrupt for all of a reply's calls, or one for each call.
    """

    state_schema = _Decisions

    def __init__(
        self,
        interrupt_on: Mapping[str, bool | InterruptOnConfig],
        *,
        description_prefix: str = "Tool execution requires approval",
        edit_notice: str | None = results.EDIT_NOTICE,
        interrupt_mode: Mode = "batched",
    ) -> None:
        super().__init__()
        check_text("description_prefix", description_prefix)
        check_text("edit_notice", edit_notice, optional=True)
        check_choice("interrupt_mode", interrupt_mode, ("batched", "per_call"))
        self._rules = Rules(interrupt_on)
        self.description_prefix = description_prefix
        self.edit_notice = edit_notice
        self.interrupt_mode = interrupt_mode
        self._check_names = NameCheck(
            self.name, "interrupt_on", self.interrupt_on, exempt=interrupt_on, has_patterns=True
        )

    @property
    def name(self) -> str:
        """Its name in the list. deepagents reads it to put ours in the place of its own."""
        name = super().name
        for default in deepagents_defaults():
            if default.name == name:
                self._rules.check_covers(default.interrupt_on)
        return name

    @property
    def interrupt_on(self) -> dict[str, InterruptOnConfig]:
        """The config of each name or pattern that needs review."""
        return self._rules.gated

    @interrupt_on.setter
    def interrupt_on(self, interrupt_on: Mapping[str, bool | InterruptOnConfig]) -> None:
        self._rules = Rules(interrupt_on)

    def needs_review(self, request: ToolCallRequest) -> bool:
        """Decide whether a call to a listed tool pauses. By default, its `when` decides."""
        when = self._rules[request.tool_call["name"]].get("when")
        return when is None or bool(when(request))

    def describe(self, call: ToolCall, state: AgentState[Any], runtime: Runtime[Any]) -> str:
        """Return the text that the reviewer reads."""
        description = self._rules[call["name"]].get("description")
        if description is None:
            return f"{self.description_prefix}\n\nTool: {call['name']}\nArgs: {call['args']}"
        return description(call, state, runtime) if callable(description) else description

    def before_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Answer the calls left open when the user wrote again instead of deciding."""
        return run_sync(abandoned.close_calls(self.name, state, is_async=False))

    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Answer the calls left open when the user wrote again instead of deciding."""
        return await abandoned.close_calls(self.name, state, is_async=True)

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Drop spent decisions, and note what `after_model` cannot see: the tools."""
        step, tools = current_step(), all_tools(request)
        self._check_tools(tools)
        context.note_need(self, step)
        response = await handler(request)
        for key in (PENDING_KEY, batch.APPROVED_KEY, EDITS_KEY):
            if step.state.get(key):
                step.updates[key] = {}
        batched = [gate for gate in self._gates() if gate.interrupt_mode == "batched"]
        called = {call["name"] for call in history.open_calls(response.result)}
        gated = {name for name in called if any(gate._lists(name) for gate in batched)}
        if gated:
            step.updates[PENDING_KEY] = {
                "tools": [name_of(tool) for tool in tools],
                "schemas": {name_of(t): schema_of(t) for t in tools if name_of(t) in gated},
            }
        return response

    def after_model(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Put all of the reply's gated calls to the reviewer at once."""
        return run_sync(self._review_reply(state, runtime, is_async=False))

    async def aafter_model(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Put all of the reply's gated calls to the reviewer at once."""
        return await self._review_reply(state, runtime, is_async=True)

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Enforce the gate here, where no jump can skip it."""
        context.check_present(self, current_step().state, request.runtime.context)
        self._check_names(request.runtime.tools)
        if not self._lists(request.tool_call["name"]):
            return await handler(request)
        return await own.gate_call(self, request, handler, io.is_async)

    def _tool_started(self, step: Step, tool: ToolStart) -> None:
        nested.hear(self, step, tool)

    def _start_turn(self, step: Step) -> Mapping[str, Any]:
        return {context.NEEDS_KEY: False} if step.state.get(context.NEEDS_KEY) else {}

    async def _review_reply(
        self, state: State, runtime: Runtime[Any], *, is_async: bool
    ) -> dict[str, Any] | None:
        if self.interrupt_mode != "batched":
            return None
        context.check_present(self, state, runtime.context)
        return await batch.review_reply(self, state, runtime, is_async)

    def _lists(self, name: str) -> bool:
        return self._rules.config_for(name) is not None

    def _gates(self) -> list[HumanInTheLoopMiddleware]:
        """A list may hold several, as subclasses, each with tools of its own."""
        return current_step().all(HumanInTheLoopMiddleware) or [self]

    def _check_tools(self, tools: list[Tool]) -> None:
        self._check_names(tools)
        gates = self._gates()
        if len(gates) > 1:
            for name in (*self.interrupt_on, *map(name_of, tools)):
                check_alone([gate for gate in gates if gate._lists(name)])

    def _review(self, request: ToolCallRequest, runtime: Runtime[Any]) -> Review | None:
        """Return the review that the rules ask for, if any."""
        with context.explaining_absence(self, runtime.context):
            is_needed = self.needs_review(_revealed(request))
        return self._prepare(request, runtime) if is_needed else None

    def _prepare(self, request: ToolCallRequest, runtime: Runtime[Any]) -> Review:
        call = _revealed(request).tool_call
        config = self._rules[call["name"]]
        with context.explaining_absence(self, runtime.context):
            description = self.describe(call, request.state, runtime)
        schema = config.get("args_schema") or (schema_of(request.tool) if request.tool else None)
        return Review(call, config["allowed_decisions"], description, schema, request.tool)

    def _report(self, call: ToolCall, decision: Decision) -> None:
        facts: dict[str, Any] = {"tool": call["name"]}
        if "reviewer" in decision:
            facts["reviewer"] = decision["reviewer"]
        if decision["type"] == "edit":
            facts["edited_tool"] = decision["edited_action"]["name"]
        emit(self.name, decision["type"], tool_call_id=call["id"], **facts)


def _revealed(request: ToolCallRequest) -> ToolCallRequest:
    """Rules and reviewers read real values, in a thread that holds pseudonyms too."""
    call = request.tool_call
    return request.override(tool_call={**call, "args": reveal(call["args"])})
