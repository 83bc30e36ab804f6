"""Review all of a reply's calls at once, and keep the decisions in state until the tools run."""

from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.messages import ToolCall
from langgraph.config import get_config
from langgraph.runtime import Runtime

from langchain_middlewares._core.boundary.approvals import EDITS_KEY, PENDING_KEY
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import for_record, reveal
from langchain_middlewares._core.framework.pauses import Pauses
from langchain_middlewares._core.framework.shared_notes import SharedNotes
from langchain_middlewares._core.framework.task import Task
from langchain_middlewares._core.record import history
from langchain_middlewares._core.step import State
from langchain_middlewares.human_in_the_loop.attempts import claim, first_decision
from langchain_middlewares.human_in_the_loop.results import declined
from langchain_middlewares.human_in_the_loop.review import (
    Decision,
    Review,
    actions_in,
    ask_together,
    is_action,
    lets_run,
    request_for,
)

if TYPE_CHECKING:
    from langchain_middlewares.human_in_the_loop.middleware import HumanInTheLoopMiddleware

APPROVED_KEY = "hitl_approved_calls"


async def review_reply(
    gate: HumanInTheLoopMiddleware, state: State, runtime: Runtime[Any], is_async: bool
) -> dict[str, Any] | None:
    """Pause for the decisions, and return the state update that holds them."""
    pending = state.get(PENDING_KEY) or {}
    schemas = pending.get("schemas", {})
    others = {name: schema for name, schema in schemas.items() if not gate._lists(name)}
    left = {**pending, "schemas": others} if others else {}  # For another gate in the list.
    listed = [call for call in history.open_calls(state["messages"]) if gate._lists(call["name"])]
    reviewed = _to_review(gate, state, runtime, listed) if listed else []
    if not reviewed:
        return {PENDING_KEY: left} if pending else None
    _ = current_step().state  # Checks the context for every limit, before a decision is taken.
    for call, review in reviewed:
        review.args_schema = review.args_schema or schemas.get(call["name"])
        review.check_rename = partial(_check_rename, gate, pending.get("tools"))
    decisions = ask_together([review for _, review in reviewed])

    notes = SharedNotes(Task(get_config()), is_async)
    answers = []
    approved, edits = dict(state.get(APPROVED_KEY) or {}), dict(state.get(EDITS_KEY) or {})
    for (call, _), decision in zip(reviewed, decisions, strict=True):
        gate._report(call, decision)
        edits.pop(call["id"], None)
        if not lets_run(decision):
            decision = await _standing(notes, name_of_claim(call), decision)
        if not lets_run(decision):
            answers.append(for_record(declined(call, decision)))
            continue
        approval = {**_identity(state, call), "checkpoint_id": notes.checkpoint_id}
        if decision["type"] == "edit":
            # LangChain's own gate, in the same list, empties the key that others read.
            approval["edit"] = edits[call["id"]] = decision["edited_action"]
        approved[call["id"]] = approval
    return {"messages": answers, PENDING_KEY: left, APPROVED_KEY: approved, EDITS_KEY: edits}


def name_of_claim(call: ToolCall) -> str:
    """Name a call among those of its batch."""
    return f"{call['name']} {call['id']}"


def approval_of(state: State, call: ToolCall) -> tuple[Decision, str | None] | None:
    """Return the batch's decision to run `call`, and the checkpoint at which it was made."""
    approval = dict((state.get(APPROVED_KEY) or {}).get(call["id"], {}))
    checkpoint_id = approval.pop("checkpoint_id", None)
    edit = approval.pop("edit", None) or (state.get(EDITS_KEY) or {}).get(call["id"])
    stored = [other for other in history.open_calls(state["messages"]) if other["id"] == call["id"]]
    if not stored:
        return None
    if any(
        other["name"] != call["name"] or _identity(state, other) != approval for other in stored
    ):
        return None
    decision = {"type": "edit", "edited_action": edit} if edit else {"type": "approve"}
    return decision, checkpoint_id


def _to_review(
    gate: HumanInTheLoopMiddleware, state: State, runtime: Runtime[Any], calls: list[ToolCall]
) -> list[tuple[ToolCall, Review]]:
    """Choose by the rules. On a resume they may say otherwise, so go by what the reviewer saw."""
    pauses = Pauses(Task(get_config()))
    shown = [action for pause in pauses.shown for action in actions_in(pause)]
    by_rule, as_shown = [], []
    for call in calls:
        request = request_for(call, state, runtime)
        review = gate._review(request, runtime)
        if review:
            by_rule.append((call, review))
        if shown and is_action(shown[0], {**call, "args": reveal(call["args"])}):
            shown.pop(0)
            as_shown.append((call, review or gate._prepare(request, runtime)))
    if as_shown and not shown:
        return as_shown
    if not by_rule and (shown or pauses.has_stray_answer):
        return [(call, gate._prepare(request_for(call, state, runtime), runtime)) for call in calls]
    return by_rule


async def _standing(notes: SharedNotes, name: str, refusal: Decision) -> Decision:
    """A refusal comes too late if another worker has started the call."""
    if notes.can_wait:
        return (await claim(notes, name, refusal)).decision
    return first_decision(notes.loaded(), name) or refusal  # In a subclass's sync `after_model`.


def _check_rename(gate: HumanInTheLoopMiddleware, known: list[str] | None, name: str) -> None:
    if known is not None and name not in known:
        raise ValueError(f"'{name}' is not an available tool. Available tools: {known}.")
    if any(other._lists(name) for other in gate._gates() if other is not gate):
        raise ValueError(f"A call cannot be edited into '{name}', which has its own review.")
    config = gate._rules.config_for(name)
    if config and not {"approve", "edit"}.intersection(config["allowed_decisions"]):
        raise ValueError(
            f"A call cannot be edited into '{name}', "
            f"which allows only {config['allowed_decisions']}."
        )


def _identity(state: State, call: ToolCall) -> dict[str, Any]:
    # Some providers reuse call ids, and a later hook can rewrite a call: an id is not enough.
    message_id = history.last_ai_id(state["messages"])
    return {"message_id": message_id, "name": call["name"], "args": call["args"]}
