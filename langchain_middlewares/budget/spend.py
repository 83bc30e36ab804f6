"""What has been spent, and how it is kept in state.

Each step that calls a model has one *charge*. It is saved as soon as it is known, so that it
outlives a step that raises, pauses or is cancelled. The next step that runs alone adds the charges
to the totals. A charge has a key, and so counts once however often it is written.
"""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NotRequired, TypedDict
from uuid import uuid4

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr

from langchain_middlewares._core.step import State, Step

SPEND_KEY = "spend"
"""In a tool result's `response_metadata`: what the models inside the tool cost."""

_CHARGES = "budget_charges"
_LEDGER = "budget_ledger"


class Spend(TypedDict):
    """Tokens in and out, their cost in US dollars, and the tokens that no price covered."""

    tokens: int
    cost: float
    unpriced_tokens: int


def _with_charges(old: dict[str, Spend], new: Mapping[str, Spend | None]) -> dict[str, Spend]:
    return {key: spend for key, spend in {**old, **new}.items() if spend is not None}


class BudgetState(AgentState[Any]):
    """The caller reads the two totals in the agent's output."""

    run_spend: NotRequired[Annotated[Spend, OmitFromInput]]
    thread_spend: NotRequired[Annotated[Spend, OmitFromInput]]
    budget_ledger: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    budget_charges: NotRequired[Annotated[dict[str, Spend], PrivateStateAttr, _with_charges]]


@dataclass
class _Live:
    """The charges of the steps under way, so that parallel sub-agents share one limit."""

    charges: dict[str, Spend] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


def total(spends: Iterable[Spend | None]) -> Spend:
    """Add spends up."""
    known = [spend for spend in spends if spend]
    return Spend(
        tokens=sum(spend["tokens"] for spend in known),
        cost=round(sum((spend["cost"] for spend in known), 0.0), 12),
        unpriced_tokens=sum(spend["unpriced_tokens"] for spend in known),
    )


def charge(step: Step, spend: Spend) -> None:
    """Add one call to the step's charge."""
    live, key = step.invocation.note(_Live), _key(step)
    with live.lock:
        live.charges[key] = total([live.charges.get(key), spend])
        if step.task:
            step.task.write_now(_CHARGES, {key: live.charges[key]})


def charge_of(step: Step) -> Spend | None:
    """Return what this step has spent, if anything."""
    return step.invocation.note(_Live).charges.get(_key(step))


def totals(step: Step) -> dict[str, Spend]:
    """Return `run_spend` and `thread_spend` as they stand now."""
    state, charges = step.state, _open_charges(step)
    in_turn = [spend for key, spend in charges.items() if key.startswith(f"{step.turn}/")]
    on_results = _left_on_results(state)
    return {
        "run_spend": total([state.get("run_spend"), *in_turn, *on_results]),
        "thread_spend": total([state.get("thread_spend"), *charges.values(), *on_results]),
    }


def last_step(state: State) -> Mapping[str, float]:
    """Return the cost of this turn's last model call and of the tools before it."""
    spend: Mapping[str, float] = state.get(_LEDGER, {}).get("last_step", {})
    return spend


def new_turn(state: State) -> dict[str, Any]:
    """Return the update that restarts the run's total."""
    thread = total([state.get("thread_spend"), *_left_on_results(state)])
    return {"run_spend": total([]), "thread_spend": thread, _LEDGER: {}}


def store(step: Step) -> None:
    """Write a finished step's charge, or the new totals."""
    if step.is_tool_call:
        spend = charge_of(step)
        if spend:
            step.updates[_CHARGES] = {_key(step): spend}
        return
    charges = _open_charges(step)
    if charges or _left_on_results(step.state):
        step.updates.update(totals(step))
        step.updates[_CHARGES] = dict.fromkeys(charges)
        step.updates[_LEDGER] = {"last_step": total(charges.values())}
        step.invocation.note(_Live).charges.clear()


def _key(step: Step) -> str:
    return step.note(lambda: f"{step.turn}/{uuid4().hex}", _CHARGES)


def _open_charges(step: Step) -> dict[str, Spend]:
    return {**step.state.get(_CHARGES, {}), **step.invocation.note(_Live).charges}


def _left_on_results(state: State) -> list[Spend]:
    """A thread that 0.1.0 stored has its tools' latest spend on their results alone."""
    if "message_id" not in state.get(_LEDGER, {}):
        return []
    spends: list[Spend] = []
    for message in reversed(state["messages"]):
        if message.id == state[_LEDGER]["message_id"]:
            return spends
        if SPEND_KEY in message.response_metadata:
            spends.append(message.response_metadata[SPEND_KEY])
    return []
