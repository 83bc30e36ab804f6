"""What has been spent, and how it is kept in state."""

from collections.abc import Iterable
from typing import Annotated, Any, NotRequired, TypedDict

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr

from langchain_middlewares._core.record.history import rounds
from langchain_middlewares._core.stack import State
from langchain_middlewares._core.usage import SPEND_KEY


class Spend(TypedDict):
    """Tokens in and out, their cost in US dollars, and the tokens that no price covered."""

    tokens: int
    cost: float
    unpriced_tokens: int


class BudgetState(AgentState[Any]):
    """The caller reads the two totals in the agent's output."""

    run_spend: NotRequired[Annotated[Spend, OmitFromInput]]
    thread_spend: NotRequired[Annotated[Spend, OmitFromInput]]
    budget_ledger: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


def total(spends: Iterable[Spend | None]) -> Spend:
    """Add spends up."""
    known = [spend for spend in spends if spend]
    return Spend(
        tokens=sum(spend["tokens"] for spend in known),
        cost=round(sum((spend["cost"] for spend in known), 0.0), 12),
        unpriced_tokens=sum(spend["unpriced_tokens"] for spend in known),
    )


def unbilled_in_tools(state: State) -> list[Spend]:
    """Return what tools have spent since the totals were stored. Their results carry it."""
    if "budget_ledger" not in state:
        return []
    billed_through = state["budget_ledger"]["message_id"]
    messages = state["messages"]
    for position in range(len(messages), 0, -1):
        if messages[position - 1].id == billed_through:
            recent = messages[position:]
            break
    else:  # Another middleware has removed that message.
        recent = next((results.values() for _, results in rounds(messages)), ())
    return [m.response_metadata[SPEND_KEY] for m in recent if SPEND_KEY in m.response_metadata]
