"""Which calls are let through, and what happens at the limit."""

import sys
from dataclasses import replace
from typing import Any, Literal

from langchain.agents.middleware import (
    ModelCallResult,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain_core.messages import ToolCall, ToolMessage

from langchain_middlewares._core.boundary.approvals import as_reviewed
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.by_context import ByContext
from langchain_middlewares._core.call_limits import CallLimit
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_choice, check_text
from langchain_middlewares._core.record.history import (
    last_ai_id,
    not_run,
    open_calls,
    rounds,
)
from langchain_middlewares._core.record.stopping import (
    as_last_answer,
    must_raise,
    skip_calls,
    stop_after,
)
from langchain_middlewares._core.step import State, Step, check_alone
from langchain_middlewares._core.tool_names import NameCheck, all_tools, name_of
from langchain_middlewares._core.view.notices import for_last_answer
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult
from langchain_middlewares.tool_call_limit.ledger import Ledger, LedgerState

_MAX_REFUSALS = 3
_BLOCKED_LATE = "blocked_at_tool"


class ToolCallLimitMiddleware(CallLimit):
    """Limits calls to one tool, or to all.

    Each limit, and the message, may be a function of the run's context.

    Args:
        tool_name: The tool to limit. `None` counts every tool together.
        thread_limit: Calls allowed in the whole thread.
        run_limit: Calls allowed in one user turn, however often it pauses and resumes.
        exit_behavior: `"continue"` blocks the excess calls and withdraws the tool, and ends the
            run if the model keeps trying. `"end"` stops at once, `"error"` raises
            `ToolCallLimitExceededError`, and `"answer"` has the model answer without tools.
        message: What a blocked call's result and the closing message say, in place of the defaults.
    """

    state_schema = LedgerState

    def __init__(
        self,
        *,
        tool_name: str | None = None,
        thread_limit: ByContext[int | None] = None,
        run_limit: ByContext[int | None] = None,
        exit_behavior: Literal["continue", "end", "error", "answer"] = "continue",
        message: ByContext[str | None] = None,
    ) -> None:
        super().__init__(thread_limit, run_limit, message)
        check_text("tool_name", tool_name, optional=True)
        check_choice("exit_behavior", exit_behavior, ("continue", "end", "error", "answer"))
        if (
            isinstance(thread_limit, int)
            and isinstance(run_limit, int)
            and run_limit > thread_limit
        ):
            raise ValueError(
                f"run_limit ({run_limit}) cannot exceed thread_limit ({thread_limit})."
            )
        self.tool_name = tool_name or None
        self.exit_behavior = exit_behavior
        self._check_names = NameCheck(self.name, "tool_name", [tool_name] if tool_name else [])

    @property
    def name(self) -> str:
        """The class name, with the tool's if there is one, so that a list can hold several."""
        return f"{type(self).__name__}[{self.tool_name}]" if self.tool_name else type(self).__name__

    def blocked_message(self, call: ToolCall) -> str:
        """Return what the model is told in place of a blocked call's result."""
        advice = (
            f"call '{self.tool_name}' again" if self.tool_name else "make additional tool calls"
        )
        return self._limits.message or f"Tool call limit exceeded. Do not {advice}."

    def limit_message(self, error: ToolCallLimitExceededError) -> str:
        """Return the closing message. Override it to word or translate the stop."""
        return self._limits.message or str(error)

    def _start_turn(self, step: Step) -> dict[str, Any]:
        limiters = step.all(ToolCallLimitMiddleware)
        check_alone([other for other in limiters if other.tool_name == self.tool_name])
        return Ledger.for_new_turn(step.state, self.tool_name).stored_in(step.state)

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Admit or block the reply's calls, before any reviewer is asked about them."""
        self._check_names(all_tools(request))
        step = current_step()
        state = step.state
        ledger = Ledger.read(state, self.tool_name)
        if ledger.stops or (self._blocked_late(state, ledger) and self._must_stop(ledger)):
            response = self._stop(ModelResponse([]), ledger)
        elif self._room(ledger) > 0:
            response = self._admit(await handler(request), ledger)
        elif self.exit_behavior == "answer" and (ledger.refusals or not self.tool_name):
            emit(self.name, "last call", thread_count=ledger.thread, run_count=ledger.run)
            text = self.limit_message(self._error(ledger))
            response = as_last_answer(await handler(for_last_answer(request)), self.name, text)
            response = self._admit(response, ledger)
        else:
            offered = self._withdrawn(request) if ledger.refusals else request
            response = self._admit(await handler(offered), ledger)
        ledger.message_id = last_ai_id(response.result)
        step.updates.update(ledger.stored_in({**state, **step.updates}))
        return response

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Hold the limit for calls that the model did not make: injected or renamed ones."""
        state, call = current_step().state, request.tool_call
        if self.tool_name not in (None, as_reviewed(state, call)["name"]):
            return await handler(request)
        ledger = Ledger.read(state, self.tool_name)
        if call["id"] not in ledger.counted:
            # Parallel calls all see the same state, so their order decides who gets the room.
            queue = [
                other["id"]
                for other in open_calls(state["messages"])
                if other["id"] not in ledger.counted and ledger.covers(as_reviewed(state, other))
            ]
            ahead = queue.index(call["id"]) if call["id"] in queue else len(queue)
            if ledger.stops or ahead >= self._room(ledger):
                result = self._block(call)
                result.response_metadata[_BLOCKED_LATE] = self.name
                return result
        return await handler(request)

    def _room(self, ledger: Ledger) -> int:
        room = self._limits.room(ledger.thread, ledger.run)
        return sys.maxsize if room is None else room

    def _admit(self, response: ModelResponse[Any], ledger: Ledger) -> ModelResponse[Any]:
        calls = [call for call in open_calls(response.result) if ledger.covers(call)]
        room = self._room(ledger)
        ledger.counted = [call["id"] for call in calls[:room]]
        ledger.closed = [m.tool_call_id for m in response.result if isinstance(m, ToolMessage)]
        blocked = calls[room:]
        if blocked:
            response = replace(response, result=[*response.result, *map(self._block, blocked)])
            if self._must_stop(ledger):
                ledger.attempted = len(calls)
                return self._stop(response, ledger)
        ledger.add(len(ledger.counted))
        return response

    def _block(self, call: ToolCall) -> ToolMessage:
        emit(self.name, "call blocked", tool=call["name"])
        return not_run(call, self.blocked_message(call), self.name)

    def _blocked_late(self, state: State, ledger: Ledger) -> bool:
        for _, results in rounds(state["messages"]):
            return any(
                result.response_metadata.get(_BLOCKED_LATE) == self.name
                for call_id, result in results.items()
                if call_id not in ledger.closed
            )
        return False

    def _must_stop(self, ledger: Ledger) -> bool:
        """Note a refusal, and say whether it ends the run."""
        ledger.refusals += 1
        return self.exit_behavior in ("end", "error") or ledger.refusals >= _MAX_REFUSALS

    def _stop(self, response: ModelResponse[Any], ledger: Ledger) -> ModelResponse[Any]:
        error, stops = self._error(ledger), ledger.stops
        ledger.counted, ledger.stops = [], stops + 1
        if self.exit_behavior == "error" and response.result:
            # Raise at the next step: to raise now would lose what every layer counted in this one.
            return skip_calls(response, self.name)
        emit(self.name, "limit reached", thread_count=ledger.thread, run_count=ledger.run)
        if must_raise(self.exit_behavior, stops):
            raise error
        return stop_after(response, self.name, self.limit_message(error))

    def _error(self, ledger: Ledger) -> ToolCallLimitExceededError:
        thread, run = ledger.thread + ledger.attempted, ledger.run + ledger.attempted
        return ToolCallLimitExceededError(
            thread, run, self._limits.thread, self._limits.run, self.tool_name
        )

    def _withdrawn(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        tools = [tool for tool in request.tools if self.tool_name not in (None, name_of(tool))]
        return request.override(tools=tools, tool_choice=None)
