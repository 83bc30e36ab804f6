"""A budget's limits for one run, and which of them is used up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from langchain_middlewares._core.by_context import ByContext, check_option, count_for, number_for
from langchain_middlewares._core.failures import GuardError
from langchain_middlewares._core.options import check_count, check_number
from langchain_middlewares._core.step import Step
from langchain_middlewares.budget import spend
from langchain_middlewares.budget.quota import Quota


class BudgetExceededError(GuardError):
    """A budget is spent. `budget` names it, such as `"run_cost"`, and `limit` is its size."""

    def __init__(self, budget: str, limit: float) -> None:
        super().__init__(budget, limit)
        self.budget, self.limit = budget, limit

    def __str__(self) -> str:
        return f"Budget exceeded: {self.budget} limit ({self.limit})"


class Limit(NamedTuple):
    """So many `"tokens"` or so much `"cost"`, for a `"run"`, a `"thread"` or a quota."""

    name: str
    unit: str
    size: float
    scope: str | Quota


@dataclass(frozen=True)
class Options:
    """The limits as the user gave them."""

    run_tokens: ByContext[int | None]
    thread_tokens: ByContext[int | None]
    run_cost: ByContext[float | None]
    thread_cost: ByContext[float | None]
    quotas: list[Quota]

    def __post_init__(self) -> None:
        check_option("run_tokens", self.run_tokens, check_count)
        check_option("thread_tokens", self.thread_tokens, check_count)
        check_option("run_cost", self.run_cost, check_number)
        check_option("thread_cost", self.thread_cost, check_number)
        if not all(isinstance(quota, Quota) for quota in self.quotas):
            raise TypeError(f"quota must be a Quota or a list of them, got {self.quotas!r}")
        sizes = (self.run_tokens, self.thread_tokens, self.run_cost, self.thread_cost)
        if not self.quotas and all(size is None for size in sizes):
            raise ValueError("At least one limit or quota must be specified")

    def limits_for(self, context: object) -> list[Limit]:
        """Return the limits that hold in a run with this context."""
        sizes = {
            ("run", "tokens"): count_for("run_tokens", self.run_tokens, context),
            ("thread", "tokens"): count_for("thread_tokens", self.thread_tokens, context),
            ("run", "cost"): number_for("run_cost", self.run_cost, context),
            ("thread", "cost"): number_for("thread_cost", self.thread_cost, context),
        }
        limits = []
        for (scope, unit), size in sizes.items():
            if size is not None:
                limits.append(Limit(f"{scope}_{unit}", unit, size, scope))
        for quota in self.quotas:
            for unit, size in quota.limits(context).items():
                limits.append(Limit(f"{quota.name} {unit} per {quota.per}", unit, size, quota))
        return limits


def used_up(limits: list[Limit], step: Step, by: Mapping[str, float]) -> BudgetExceededError | None:
    """Return the first limit that two more steps, each spending `by`, would use up."""
    totals: dict[str, Any] = spend.totals(step)
    quotas = {limit.scope for limit in limits if isinstance(limit.scope, Quota)}
    left_in = {quota: quota.left(step.context) for quota in quotas}
    for name, unit, size, scope in limits:
        if isinstance(scope, Quota):
            left = left_in[scope].get(unit, size)
        else:
            left = size - totals[f"{scope}_spend"][unit]
        if left <= 2 * by.get(unit, 0):
            return BudgetExceededError(name, size)
    return None
