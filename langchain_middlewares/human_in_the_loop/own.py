"""Gate a call of the agent's own model, round its tool."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import ToolCall
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from langchain_middlewares._core.boundary.approvals import may_repeat
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import reveal
from langchain_middlewares._core.framework.pauses import Pauses, is_from_ask
from langchain_middlewares._core.framework.shared_notes import SharedNotes
from langchain_middlewares._core.framework.task import Task
from langchain_middlewares.base import ToolHandler, ToolResult
from langchain_middlewares.human_in_the_loop import batch, results
from langchain_middlewares.human_in_the_loop.arguments import tool_problems
from langchain_middlewares.human_in_the_loop.attempts import Attempt, claim, first_decision
from langchain_middlewares.human_in_the_loop.passes import passing
from langchain_middlewares.human_in_the_loop.review import actions_in, is_action

if TYPE_CHECKING:
    from langchain_middlewares.human_in_the_loop.middleware import HumanInTheLoopMiddleware


@dataclass
class _Claimed:
    """Kept on the step, for when a retry outside us comes round again."""

    attempt: Attempt | None = None


async def gate_call(
    gate: HumanInTheLoopMiddleware, request: ToolCallRequest, handler: ToolHandler, is_async: bool
) -> ToolResult:
    """Run a listed tool's call as its decision says, and ask for one if it has none."""
    call = request.tool_call
    if not may_repeat():
        return results.not_repeated(call)
    claimed = current_step().note(_Claimed, (_Claimed, gate))
    claimed.attempt = claimed.attempt or await _claim(gate, request, is_async)
    if claimed.attempt is None:
        with passing(gate, call, is_approved=False):
            return await handler(request)

    async def run(final: ToolCall) -> ToolResult:
        tool: Any = request.tool
        if final["name"] != call["name"]:
            tool = next((t for t in request.runtime.tools if t.name == final["name"]), None)
        return await handler(request.override(tool_call=final, tool=tool))

    result: ToolResult = await claimed.attempt.carry_out(gate, call, run)
    return result


async def _claim(
    gate: HumanInTheLoopMiddleware, request: ToolCallRequest, is_async: bool
) -> Attempt | None:
    call, task, runtime = request.tool_call, Task(get_config()), get_runtime()
    problems: list[str] = []
    approval = batch.approval_of(current_step().state, call)
    if approval:
        decision, checkpoint_id = approval
        edit = decision.get("edited_action")
        if edit and edit["name"] == call["name"]:
            # Only here is the tool at hand, with validators that its JSON schema does not show.
            problems = tool_problems(edit["args"], request.tool)
        if not problems:
            notes = SharedNotes(task, is_async, checkpoint_id)
            return await claim(notes, batch.name_of_claim(call), decision)

    notes, name = SharedNotes(task, is_async), f"{task.id} {gate.name}"
    review = gate._review(request, runtime)
    is_decided = first_decision(notes.loaded(), name) is not None
    if review is None and (problems or is_decided or _was_shown(task, call)):
        review = gate._prepare(request, runtime)
    if review is None:
        return None
    if problems:
        review.description = f"The edit was not run: {'; '.join(problems)}\n\n{review.description}"
    decision = review.ask(gate.interrupt_mode)
    attempt = await claim(notes, name, decision)
    if attempt.is_first:
        gate._report(call, decision)
    return attempt


def _was_shown(task: Task, call: ToolCall) -> bool:
    """Whether a reviewer was asked, though the rules may now say that there is no need."""
    pauses = Pauses(task)
    revealed: ToolCall = {**call, "args": reveal(call["args"])}
    for pause in pauses.shown:
        if not is_from_ask(pause) and any(is_action(a, revealed) for a in actions_in(pause)):
            return True
    return pauses.has_stray_answer
