"""The middleware that nudges a looping agent, and then stops it."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import (
    AgentState,
    ModelCallResult,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.by_context import ByContext, check_option, text_for
from langchain_middlewares._core.failures import GuardError
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_choice, check_count, check_text
from langchain_middlewares._core.record import stopping
from langchain_middlewares._core.record.history import last_ai_id, rounds
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import Step, check_alone
from langchain_middlewares._core.tool_names import NameCheck, all_tools, names_option
from langchain_middlewares._core.view.notices import for_last_answer, with_notice
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult
from langchain_middlewares.loop_detection import comparison

_KEY = "loop_detection"
_NUDGE = (
    "In the last few steps you kept repeating the same tool calls and got the same results. "
    "Try something different, or answer with what you have."
)
_STOPPED = "Stopped: the same tool calls kept giving the same results."
_GRACE = 2  # Rounds between the nudge and the stop.


class LoopDetectedError(GuardError):
    """The agent kept repeating its tool calls after a nudge."""


class _Recent(AgentState[Any]):
    loop_detection: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class LoopDetectionMiddleware(StackMember):
    """Nudges a model that repeats its calls to the same results, and ends the run if it goes on.

    Args:
        repeats: Identical rounds in a row that earn a nudge. A longer cycle earns one when it has
            gone round twice and spans this many rounds. Two more rounds end the run.
        max_cycle: The longest cycle to look for, in rounds.
        max_waits: What `repeats` is for a cycle that waits, such as `sleep 5; cat log`.
        ignore_tools: Tools that may repeat freely.
        nudge: What the model is told.
        exit_behavior: `"end"` adds a closing message, `"error"` raises `LoopDetectedError`, and
            `"answer"` has the model answer without tools.
        message: The closing message, or a function from the run's context to it.
    """

    state_schema = _Recent

    def __init__(
        self,
        *,
        repeats: int = 3,
        max_cycle: int = 4,
        max_waits: int = 60,
        ignore_tools: Sequence[BaseTool | str] = (),
        nudge: str = _NUDGE,
        exit_behavior: Literal["end", "error", "answer"] = "end",
        message: ByContext[str | None] = _STOPPED,
    ) -> None:
        super().__init__()
        check_count("repeats", repeats, 2)
        check_count("max_cycle", max_cycle, 1)
        check_count("max_waits", max_waits, 2)
        check_text("nudge", nudge)
        check_option("message", message, check_text)
        check_choice("exit_behavior", exit_behavior, ("end", "error", "answer"))
        self.repeats = repeats
        self.max_cycle = max_cycle
        self.max_waits = max_waits
        self.ignore_tools = names_option("ignore_tools", ignore_tools)
        self.nudge = nudge
        self.exit_behavior = exit_behavior
        self.message = message
        self._check_names = NameCheck(self.name, "ignore_tools", self.ignore_tools)

    def fingerprint(self, call: ToolCall, result: ToolMessage) -> str:
        """Return text that is equal for calls that are the same. Override it to drop noise."""
        return comparison.fingerprint(call, result)

    def is_waiting(self, call: ToolCall, result: ToolMessage) -> bool:
        """Whether a call waits for something. Override it to name your own polling tools."""
        return comparison.is_waiting(call, result)

    def _message_for(self, step: Step) -> str:
        return text_for("message", self.message, step.context) or _STOPPED

    def _check_context(self, step: Step) -> None:
        self._message_for(step)

    def _start_turn(self, step: Step) -> dict[str, Any]:
        """Start afresh: a user may ask for the same thing again."""
        check_alone(step.all(LoopDetectionMiddleware))
        return {_KEY: {"seen": last_ai_id(step.state["messages"]), "recent": [], "stops": 0}}

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Add the last round to the record, and act on a repeat."""
        self._check_names(all_tools(request))
        memory = self._remember(request)
        excess = comparison.rounds_past_limit(
            memory["recent"],
            repeats=self.repeats,
            max_waits=self.max_waits,
            max_cycle=self.max_cycle,
        )
        if excess < 0:
            response = await handler(request)
        elif excess < _GRACE:
            emit(self.name, "nudge")
            response = await handler(with_notice(request, self.nudge, "loop_detection"))
        else:
            emit(self.name, "loop stopped")
            message = self._message_for(current_step())
            if stopping.must_raise(self.exit_behavior, memory["stops"]):
                raise LoopDetectedError(message)
            memory["stops"] += 1
            if self.exit_behavior == "answer":
                response = await handler(for_last_answer(request))
                response = stopping.as_last_answer(response, self.name, message)
            else:
                response = stopping.stop_after(ModelResponse([]), self.name, message)
        current_step().updates[_KEY] = memory
        return response

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Do nothing. With a tool hook, even an agent with no tools ends on a plain message."""
        return await handler(request)

    def _remember(self, request: ModelRequest[Any]) -> dict[str, Any]:
        """Digests live in state, because a summary may remove the rounds themselves."""
        state = current_step().state
        memory = {"seen": None, "recent": [], "stops": 0, **state.get(_KEY, {})}
        message, results = next(rounds(state["messages"]), (None, {}))
        if message is None or message.id == memory["seen"]:
            return memory
        prints = [comparison.INVALID_OUTPUT for _ in message.invalid_tool_calls]
        waited = False
        for call in message.tool_calls:
            result = results.get(call["id"])
            if result is None or call["name"] in self.ignore_tools:
                continue
            if comparison.is_invalid_output(result, request.response_format):
                prints.append(comparison.INVALID_OUTPUT)
            else:
                prints.append(self.fingerprint(call, result))
                waited = waited or self.is_waiting(call, result)
        if prints:
            latest = comparison.digest(prints, waited=waited)
            memory["recent"] = comparison.extended(memory["recent"], latest, self.max_cycle)
        return {**memory, "seen": message.id}
