"""One decision, one run: a worker claims a call in the checkpointer before it runs it."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from langchain_core.messages import ToolCall, ToolMessage
from langgraph.errors import GraphBubbleUp, ParentCommand, is_invalid_resume
from langgraph.types import Command

from langchain_middlewares._core.boundary.approvals import mark_approved
from langchain_middlewares._core.boundary.privacy import for_record
from langchain_middlewares._core.failures import GuardError, must_propagate
from langchain_middlewares._core.framework.shared_notes import SharedNotes
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.record.history import map_results
from langchain_middlewares.human_in_the_loop import results
from langchain_middlewares.human_in_the_loop.passes import passing
from langchain_middlewares.human_in_the_loop.review import Decision, lets_run

if TYPE_CHECKING:
    from langchain_middlewares.human_in_the_loop.middleware import HumanInTheLoopMiddleware

type Run = Callable[[ToolCall], Awaitable[Any]]


@dataclass
class Attempt:
    """A try at a reviewed call. Only one that paused, or never began, is followed by another."""

    notes: SharedNotes
    key: str
    decision: Decision
    """The first decision on the call, which stands."""
    is_ours: bool
    is_first: bool
    end: dict[str, Any] | None

    async def carry_out(self, gate: HumanInTheLoopMiddleware, call: ToolCall, run: Run) -> Any:
        """Return the call's result, and run it only if this attempt is ours."""
        if not lets_run(self.decision):
            return for_record(results.declined(call, self.decision))
        mark_approved()
        if self.is_ours:
            return await self._run(gate, call, run)
        facts: dict[str, Any] = {"tool": call["name"], "tool_call_id": call["id"]}
        if self.end:
            emit(gate.name, "result reused", **facts)
            return self.end["result"]
        emit(gate.name, "outcome unknown", logging.WARNING, **facts)
        return results.outcome_unknown(call)

    async def _run(self, gate: HumanInTheLoopMiddleware, call: ToolCall, run: Run) -> Any:
        final = call
        if self.decision["type"] == "edit":
            edit = self.decision["edited_action"]
            final = {**call, "name": edit["name"], "args": edit["args"]}
        with passing(gate, final, is_approved=True) as given:
            try:
                result = await run(final)
            except Exception as error:
                if _is_pause(error) or (must_propagate(error) and given.run_id is None):
                    await self.notes.add(f"{self.key} end", {"may_go_on": True})
                raise
        if final != call and gate.edit_notice:
            result = results.explain_edit(result, gate.edit_notice, final)
        with suppress(TypeError):  # A tool that code calls may return what cannot be stored.
            await self.notes.add(f"{self.key} end", {"result": _for_checkpoint(result)})
        return result


async def claim(notes: SharedNotes, name: str, decision: Decision) -> Attempt:
    """Take the next attempt at the call, or return the one that someone else has taken."""
    known = await notes.read()
    number = 0
    while known.get(f"{name} {number} end", {}).get("may_go_on"):
        number += 1
    key, token = f"{name} {number}", uuid4().hex
    if key not in known:
        await notes.add(key, {"token": token, "decision": decision})
        known = await notes.read()
    if key not in known:
        raise GuardError("The checkpointer did not keep a write, so an approval could run twice.")
    standing = known[f"{name} 0"]["decision"]
    is_ours = known[key]["token"] == token
    end = known.get(f"{key} end")
    finished = end if end and "result" in end else None
    return Attempt(notes, key, standing, is_ours, is_ours and number == 0, finished)


def first_decision(notes: Mapping[str, Any], name: str) -> Decision | None:
    """Return the decision that the call was first claimed with, if it has been."""
    decision: Decision | None = notes.get(f"{name} 0", {}).get("decision")
    return decision


def _is_pause(error: Exception) -> bool:
    if isinstance(error, ParentCommand):
        return False
    return isinstance(error, GraphBubbleUp) or is_invalid_resume(error)


def _for_checkpoint(result: Any) -> Any:
    if isinstance(result, ToolMessage | Command | list):
        return map_results(result, for_record)
    return for_record(result)
