"""Answer the calls left open when the user wrote again instead of deciding."""

from typing import Any

from langchain_core.messages import RemoveMessage, ToolCall, ToolMessage
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_middlewares._core.boundary.approvals import PENDING_KEY, awaits_review
from langchain_middlewares._core.framework.shared_notes import SharedNotes
from langchain_middlewares._core.framework.task import Task
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.record import history
from langchain_middlewares._core.step import State
from langchain_middlewares.human_in_the_loop.attempts import first_decision
from langchain_middlewares.human_in_the_loop.batch import name_of_claim

_NOT_RUN = "This call was not run: the user sent a new message instead of approving it."


async def close_calls(by: str, state: State, is_async: bool) -> dict[str, Any] | None:
    """Return the state update that gives each open call a result."""
    messages = state["messages"]
    if not messages or messages[-1].type != "human":
        return None
    # A run that was rolled back, or killed unsaved, leaves the review open and the call claimed.
    claims = await _claims_at_start(is_async) if state.get(PENDING_KEY) else {}

    def answer(call: ToolCall) -> ToolMessage:
        may_have_run = claims is None or first_decision(claims, name_of_claim(call))
        if may_have_run or not awaits_review(state, call):
            return history.no_result(call)
        emit(by, "abandoned", tool=call["name"], tool_call_id=call["id"])
        return history.not_run(call, _NOT_RUN, by)

    fixed = history.repaired(messages, answer)
    if fixed is messages:
        return None
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *fixed], PENDING_KEY: {}}


async def _claims_at_start(is_async: bool) -> dict[str, Any] | None:
    task = Task(get_config())
    notes = SharedNotes(task, is_async, task.first_checkpoint_id)
    return await notes.read() if notes.can_wait else None
