"""The gate: a listed tool never runs without a decision."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import (
    AgentState,
    InterruptOnConfig,
    ModelCallResult,
    ModelRequest,
    ToolCallRequest,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.tools import ToolRuntime
from langchain_core.messages import RemoveMessage, ToolCall, ToolMessage
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime, get_runtime

from langchain_middlewares._core.boundary.approvals import (
    EDITS_KEY,
    PENDING_KEY,
    as_reviewed,
    awaits_review,
    mark_approved,
    may_repeat,
)
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import for_record, reveal
from langchain_middlewares._core.log import record
from langchain_middlewares._core.options import check_choice, check_text
from langchain_middlewares._core.record import history
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import State, check_alone
from langchain_middlewares._core.tool_names import NameCheck, all_tools, name_of
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult
from langchain_middlewares.human_in_the_loop.arguments import schema_of, tool_problems
from langchain_middlewares.human_in_the_loop.options import gated_tools
from langchain_middlewares.human_in_the_loop.results import EDIT_NOTICE, declined, with_edit_notice
from langchain_middlewares.human_in_the_loop.review import Decision, Review, ask_alone, ask_together

_APPROVED_KEY = "hitl_approved_calls"


class _Decisions(AgentState[Any]):
    hitl_pending_review: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    hitl_approved_calls: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    hitl_edited_tool_calls: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class HumanInTheLoopMiddleware(StackMember):
    """Pauses for a person to approve, edit, reject or respond to tool calls.

    Args:
        interrupt_on: For each tool, `True` (any decision), `False` (no review) or a config.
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
        edit_notice: str | None = EDIT_NOTICE,
        interrupt_mode: Literal["batched", "per_call"] = "batched",
    ) -> None:
        super().__init__()
        check_text("description_prefix", description_prefix)
        check_text("edit_notice", edit_notice, optional=True)
        check_choice("interrupt_mode", interrupt_mode, ("batched", "per_call"))
        self.interrupt_on = gated_tools(interrupt_on)
        self.description_prefix = description_prefix
        self.edit_notice = edit_notice
        self.interrupt_mode = interrupt_mode
        self._check_names = NameCheck(
            self.name, "interrupt_on", self.interrupt_on, exempt=interrupt_on
        )

    def needs_review(self, request: ToolCallRequest) -> bool:
        """Decide whether a call to a listed tool pauses. By default, its `when` decides."""
        when = self.interrupt_on[request.tool_call["name"]].get("when")
        return when is None or bool(when(request))

    def describe(self, call: ToolCall, state: AgentState[Any], runtime: Runtime[Any]) -> str:
        """Return the text that the reviewer reads."""
        description = self.interrupt_on[call["name"]].get("description")
        if description is None:
            return f"{self.description_prefix}\n\nTool: {call['name']}\nArgs: {call['args']}"
        return description(call, state, runtime) if callable(description) else description

    def before_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Answer the calls left open when the user wrote again instead of deciding."""

        def answer(call: ToolCall) -> ToolMessage:
            if not awaits_review(state, call):
                return history.no_result(call)
            record(self.name, "abandoned", tool=call["name"])
            text = "This call was not run: the user sent a new message instead of approving it."
            return history.not_run(call, text, self.name)

        for name in self.interrupt_on:
            check_alone([gate for gate in self._gates(state) if name in gate.interrupt_on])
        messages = state["messages"]
        if not messages or messages[-1].type != "human":
            return None
        fixed = history.repaired(messages, answer)
        if fixed is messages:
            return None
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *fixed], PENDING_KEY: {}}

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Drop spent decisions, and note what `after_model` cannot see: the tools."""
        tools = all_tools(request)
        self._check_names(tools)
        response = await handler(request)
        step = current_step()
        gates = step.all(HumanInTheLoopMiddleware)
        keys = (PENDING_KEY, _APPROVED_KEY, EDITS_KEY)
        update: dict[str, Any] = {key: {} for key in keys if step.state.get(key)}
        batched = {n for g in gates if g.interrupt_mode == "batched" for n in g.interrupt_on}
        if gated := batched & {call["name"] for call in history.open_calls(response.result)}:
            update[PENDING_KEY] = {
                "tools": [name_of(tool) for tool in tools],
                "schemas": {name_of(t): schema_of(t) for t in tools if name_of(t) in gated},
            }
        step.updates.update(update)
        return response

    def after_model(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Put all of the reply's gated calls to the reviewer at once."""
        if self.interrupt_mode != "batched":
            return None
        pending = state.get(PENDING_KEY) or {}
        schemas = pending.get("schemas", {})
        calls, reviews = [], []
        for call in history.open_calls(state["messages"]):
            if call["name"] in self.interrupt_on and (
                review := self._review(_request_for(call, state, runtime))
            ):
                review.args_schema = review.args_schema or schemas.get(call["name"])
                review.check_rename = partial(self._check_rename, state, pending.get("tools"))
                calls.append(call)
                reviews.append(review)
        others = {name: s for name, s in schemas.items() if name not in self.interrupt_on}
        left = {**pending, "schemas": others} if others else {}  # For another gate in the list.
        if not reviews:
            return {PENDING_KEY: left} if pending else None
        answers = []
        approved, edits = (dict(state.get(key) or {}) for key in (_APPROVED_KEY, EDITS_KEY))
        for call, decision in zip(calls, ask_together(reviews), strict=True):
            edits.pop(call["id"], None)
            if answer := self._answer(state, call, decision):
                answers.append(answer)
                continue
            approved[call["id"]] = _identity(state, call)
            if decision["type"] == "edit":
                edits[call["id"]] = decision["edited_action"]
        return {"messages": answers, PENDING_KEY: left, _APPROVED_KEY: approved, EDITS_KEY: edits}

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Enforce the gate here, where no jump can skip it."""
        self._check_names(request.runtime.tools)
        state, call = current_step().state, request.tool_call
        if call["name"] not in self.interrupt_on:
            return await handler(request)
        if not may_repeat():  # Someone else's retry has come round again.
            text = "This call failed, and may have taken effect. Its approval covered one attempt."
            return history.tool_error(call, text)
        final, review = self._cleared(request)
        if review:
            batched = self.interrupt_mode == "batched"
            decision = ask_together([review])[0] if batched else ask_alone(review)
            if answer := self._answer(state, call, decision):
                return answer
            edit = decision["type"] == "edit"
            final = {**call, "args": decision["edited_action"]["args"]} if edit else call
        if final:
            mark_approved(final)
        if final is None or final == call:
            return await handler(request)
        return await self._run_edit(request, final, handler)

    def _cleared(self, request: ToolCallRequest) -> tuple[ToolCall | None, Review | None]:
        """Return the call as it has been approved, or else the review that it needs, if any."""
        state, call = current_step().state, request.tool_call
        if final := current_step().approved:
            return final, None
        if not _has_approval(state, call):
            return None, self._review(request)
        final = as_reviewed(state, call)
        new_args = final is not call and final["name"] == call["name"]
        # Only here is the tool at hand, with validators that its JSON schema does not show.
        if new_args and (problems := tool_problems(final["args"], request.tool)):
            return None, self._review(request, problems)
        return final, None

    async def _run_edit(
        self, request: ToolCallRequest, edited: ToolCall, handler: ToolHandler
    ) -> ToolResult:
        tool: Any = request.tool
        if edited["name"] != request.tool_call["name"]:
            tool = next((t for t in request.runtime.tools if t.name == edited["name"]), None)
        result = await handler(request.override(tool_call=edited, tool=tool))

        def explain(message: ToolMessage) -> ToolMessage:
            if not self.edit_notice or message.tool_call_id != edited["id"]:
                return message
            return for_record(with_edit_notice(message, self.edit_notice, edited))

        return history.map_results(result, explain)

    def _review(self, request: ToolCallRequest, problems: list[str] | None = None) -> Review | None:
        """Prepare a call for the reviewer, who sees real values and not pseudonyms."""
        state = request.state
        call: ToolCall = {**request.tool_call, "args": reveal(request.tool_call["args"])}
        if not problems and not self.needs_review(request.override(tool_call=call)):
            return None
        config = self.interrupt_on[call["name"]]
        description = self.describe(call, state, get_runtime())
        if problems:
            description = f"The edit was not run: {'; '.join(problems)}\n\n{description}"
        schema = config.get("args_schema") or (schema_of(request.tool) if request.tool else None)
        return Review(call, config["allowed_decisions"], description, schema, request.tool)

    def _gates(self, state: State) -> list[HumanInTheLoopMiddleware]:
        """A list may hold several, as subclasses, each with tools of its own."""
        return current_step().all(HumanInTheLoopMiddleware) or [self]

    def _check_rename(self, state: State, known: list[str] | None, name: str) -> None:
        if known is not None and name not in known:
            raise ValueError(f"'{name}' is not an available tool. Available tools: {known}.")
        if any(name in gate.interrupt_on for gate in self._gates(state) if gate is not self):
            raise ValueError(f"A call cannot be edited into '{name}', which has its own review.")
        config = self.interrupt_on.get(name)
        if config and not {"approve", "edit"}.intersection(config["allowed_decisions"]):
            raise ValueError(
                f"A call cannot be edited into '{name}', "
                f"which allows only {config['allowed_decisions']}."
            )

    def _answer(self, state: State, call: ToolCall, decision: Decision) -> ToolMessage | None:
        """Log a decision, and return the call's result if the tool is not to run."""
        record(self.name, decision["type"], tool=call["name"])
        if decision["type"] in ("approve", "edit"):
            return None
        return for_record(declined(call, decision))


def _identity(state: State, call: ToolCall) -> dict[str, Any]:
    # Some providers reuse call ids, and a later hook can rewrite a call: an id is not enough.
    message_id = history.last_ai_id(state["messages"])
    return {"message_id": message_id, "name": call["name"], "args": call["args"]}


def _has_approval(state: State, call: ToolCall) -> bool:
    approval = (state.get(_APPROVED_KEY) or {}).get(call["id"])
    stored = [c for c in history.open_calls(state["messages"]) if c["id"] == call["id"]]
    return bool(stored) and all(
        c["name"] == call["name"] and approval == _identity(state, c) for c in stored
    )


def _request_for(call: ToolCall, state: State, runtime: Runtime[Any]) -> ToolCallRequest:
    shared = ("context", "store", "stream_writer", "execution_info", "server_info")
    tool_runtime: ToolRuntime[Any, Any] = ToolRuntime(
        state=state,
        config=get_config(),
        tool_call_id=call["id"],
        **{name: getattr(runtime, name) for name in shared},
    )
    return ToolCallRequest(call, None, state, tool_runtime)
