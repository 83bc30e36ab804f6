"""Charging each step, and stopping when nothing is left."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from langchain.agents.middleware import (
    ModelCallResult,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages.ai import UsageMetadata
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command

from langchain_middlewares._core.failures import GuardError, MisconfiguredError
from langchain_middlewares._core.log import record
from langchain_middlewares._core.options import check_choice, check_count, check_number, check_text
from langchain_middlewares._core.record import stopping
from langchain_middlewares._core.record.history import last_ai_id, with_valid_history
from langchain_middlewares._core.stack import State, check_alone, members, notes, with_update
from langchain_middlewares._core.usage import (
    SPEND_KEY,
    Accountant,
    MeteredCall,
    meter_of,
    metered,
    with_spend,
)
from langchain_middlewares._core.view.tokens import count_messages
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult
from langchain_middlewares.budget.prices import Price, PriceList
from langchain_middlewares.budget.quota import Quota
from langchain_middlewares.budget.spend import BudgetState, Spend, total, unbilled_in_tools

_TOTALS = ("run_spend", "thread_spend")
_MAX_PAUSED_TOOLS = 10_000
_NO_USAGE = UsageMetadata(input_tokens=0, output_tokens=0, total_tokens=0)


class BudgetExceededError(GuardError):
    """A budget is spent. `budget` names it, such as `"run_cost"`, and `limit` is its size."""

    def __init__(self, budget: str, limit: float) -> None:
        super().__init__(budget, limit)
        self.budget, self.limit = budget, limit

    def __str__(self) -> str:
        return f"Budget exceeded: {self.budget} limit ({self.limit})"


class _Allowance(NamedTuple):
    budget: str
    unit: str
    limit: float
    left: float


class BudgetMiddleware(Accountant):
    """Stops an agent once it has spent its tokens or US dollars.

    All chat model calls count: fallbacks, our middlewares' side calls and agents inside tools.
    The output's `run_spend` and `thread_spend` hold the totals.

    Args:
        run_tokens: Tokens, in and out, for one user turn.
        thread_tokens: Tokens for the whole thread.
        run_cost: Dollars for one user turn.
        thread_cost: Dollars for the whole thread.
        quota: Allowances for each user or tenant over a time window.
        prices: Prices by model name, which come before the bundled ones.
        exit_behavior: `"end"` adds a closing message, `"error"` raises `BudgetExceededError`, and
            `"answer"` tells what looks like the last affordable call to answer without tools.
        message: The closing message, in place of the default.
    """

    state_schema = BudgetState

    def __init__(
        self,
        *,
        run_tokens: int | None = None,
        thread_tokens: int | None = None,
        run_cost: float | None = None,
        thread_cost: float | None = None,
        quota: Quota | Sequence[Quota] = (),
        prices: Mapping[str, Price] | None = None,
        exit_behavior: Literal["end", "error", "answer"] = "end",
        message: str | None = None,
    ) -> None:
        super().__init__()
        limits = {
            ("run", "tokens"): run_tokens,
            ("thread", "tokens"): thread_tokens,
            ("run", "cost"): run_cost,
            ("thread", "cost"): thread_cost,
        }
        for (scope, unit), limit in limits.items():
            (check_number if unit == "cost" else check_count)(
                f"{scope}_{unit}", limit, optional=True
            )
        check_choice("exit_behavior", exit_behavior, ("end", "error", "answer"))
        check_text("message", message, optional=True)
        self._limits = {key: limit for key, limit in limits.items() if limit is not None}
        self.quotas = list(quota) if isinstance(quota, Sequence) else [quota]
        if not all(isinstance(item, Quota) for item in self.quotas):
            raise TypeError(f"quota must be a Quota or a list of them, got {quota!r}")
        if not self._limits and not self.quotas:
            raise ValueError("At least one limit or quota must be specified")
        costs = (run_cost, thread_cost, *(item.cost for item in self.quotas))
        self._needs_prices = any(cost is not None for cost in costs)
        self._prices = PriceList(prices or {})
        self._paused: OrderedDict[str, Spend] = OrderedDict()
        self.exit_behavior = exit_behavior
        self.message = message

    def cost(self, model: str, provider: str | None, usage: UsageMetadata) -> float | None:
        """Return one call's cost in dollars, or `None` if the model has no price."""
        return self._prices.cost(model, provider, usage)

    def limit_message(self, error: BudgetExceededError) -> str:
        """Return the closing message. Override it to word or translate the stop."""
        return self.message or str(error)

    def before_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Restart the run's total. Resuming from an interrupt does not come through here."""
        check_alone(members(state, BudgetMiddleware))
        last_id = state["messages"][-1].id if state["messages"] else None
        return {
            "run_spend": total([]),
            "thread_spend": _totals(state)["thread_spend"],
            "budget_ledger": {"message_id": last_id, "stops": 0, "last_step": total([])},
        }

    def after_agent(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Add what was spent after the last model call, as by a tool that returns directly."""
        if not unbilled_in_tools(state):
            return None
        ledger = {**state["budget_ledger"], "message_id": state["messages"][-1].id}
        return {**_totals(state), "budget_ledger": ledger}

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Call the model if anything is left, and store the new totals."""
        state, request = request.state, with_valid_history(request)
        ledger: Any = state.get("budget_ledger", {})
        stops, last_step = ledger.get("stops", 0), ledger.get("last_step", {})
        allowances = await self._allowances(state, io)
        if error := _first_within(allowances, {}):
            record(self.name, "limit reached", budget=error.budget)
            if stopping.must_raise(self.exit_behavior, stops):
                raise error
            response = stopping.stop_after(ModelResponse([]), self.name, self.limit_message(error))
            stops += 1
        elif self.exit_behavior == "answer" and (error := _first_within(allowances, last_step)):
            record(self.name, "last call", budget=error.budget)
            last = stopping.for_last_answer(request)
            response = await self._charging(state, io, lambda: handler(last))
            response = stopping.as_last_answer(response, self.name, self.limit_message(error))
        else:
            response = await self._charging(state, io, lambda: handler(request))
        step = total([notes(state).get(SPEND_KEY), *unbilled_in_tools(state)])
        ledger = {"message_id": last_ai_id(response.result), "stops": stops, "last_step": step}
        return with_update(response, {**_totals(state), "budget_ledger": ledger})

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Note on a tool's result what the models inside the tool spent."""
        shared, info = notes(request.state), request.runtime.execution_info
        task = info.task_id if info else ""
        if earlier := self._paused.pop(task, None):
            shared[SPEND_KEY] = earlier
        try:
            result = await self._charging(request.state, io, lambda: handler(request))
        except BaseException:
            # A task that pauses or fails can store nothing, so its spend waits here for the rerun.
            if SPEND_KEY in shared:
                self._paused[task] = shared[SPEND_KEY]
                if len(self._paused) > _MAX_PAUSED_TOOLS:
                    self._paused.popitem(last=False)
            raise
        return with_spend(request, _without_totals(result))

    async def _charging[T](self, state: State, io: IO, work: Callable[[], Awaitable[T]]) -> T:
        try:
            with metered(state):
                return await work()
        finally:
            await self._charge(state, io)

    async def _charge(self, state: State, io: IO) -> None:
        """Move the calls on this step's meter to its total, and to the quotas."""
        calls, shared = meter_of(state).finished, notes(state)
        while calls:
            call = calls.pop()
            usage = getattr(call.reply, "usage_metadata", None)
            if not usage or not usage["total_tokens"]:
                usage = await io.offload(partial(_counted, call))
            tokens = usage["input_tokens"] + usage["output_tokens"]
            cost = self.cost(call.model, call.provider, usage)
            spend = Spend(tokens=tokens, cost=cost or 0.0, unpriced_tokens=tokens * (cost is None))
            shared[SPEND_KEY] = total([shared.get(SPEND_KEY), spend])
            for quota in self.quotas:
                await io.offload(partial(quota.charge, get_runtime().context, spend, call.charged))

    async def _allowances(self, state: State, io: IO) -> list[_Allowance]:
        await self._charge(state, io)  # An outer layer may have made side calls.
        totals: dict[str, Any] = _totals(state)
        allowances = [
            _Allowance(f"{scope}_{unit}", unit, limit, limit - totals[f"{scope}_spend"][unit])
            for (scope, unit), limit in self._limits.items()
        ]
        for quota in self.quotas:
            left = await io.offload(partial(quota.left, get_runtime().context))
            allowances += [
                _Allowance(f"{quota.name} {unit} per {quota.per}", unit, getattr(quota, unit), n)
                for unit, n in left.items()
            ]
        return allowances

    async def _is_spent(self, state: State, io: IO) -> bool:
        return _first_within(await self._allowances(state, io), {}) is not None

    def _check_priced(self, model: str, provider: str | None) -> None:
        if self._needs_prices and self.cost(model, provider, _NO_USAGE) is None:
            raise MisconfiguredError(
                f"{self.name} limits cost, but has no price for the model {model!r}. "
                f"Pass prices={{{model!r}: Price(input=..., output=...)}}."
            )


def _first_within(
    allowances: list[_Allowance], step: Mapping[str, Any]
) -> BudgetExceededError | None:
    """Return the first budget that two more such steps would use up."""
    for budget, unit, limit, left in allowances:
        if left <= 2 * step.get(unit, 0):
            return BudgetExceededError(budget, limit)
    return None


def _totals(state: State) -> dict[str, Spend]:
    new = [notes(state).get(SPEND_KEY), *unbilled_in_tools(state)]
    return {key: total([state.get(key), *new]) for key in _TOTALS}


def _without_totals(result: ToolResult) -> ToolResult:
    """A tool may pass on its sub-agent's output, as deepagents' does. Those totals are not ours."""
    if isinstance(result, Command) and not result.graph and isinstance(result.update, dict):
        return replace(result, update={k: v for k, v in result.update.items() if k not in _TOTALS})
    return result


def _counted(call: MeteredCall) -> UsageMetadata:
    sent, written = count_messages(call.prompt), count_messages([call.reply] if call.reply else [])
    return UsageMetadata(input_tokens=sent, output_tokens=written, total_tokens=sent + written)
