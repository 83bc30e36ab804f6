"""Charging each step, and stopping when nothing is left."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from langchain.agents.middleware import ModelCallResult, ModelRequest, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.messages.ai import UsageMetadata
from langgraph.runtime import Runtime
from langgraph.types import Command

from langchain_middlewares._core.boundary.calls import admit
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.guards import Guard, ModelCall
from langchain_middlewares._core.by_context import (
    ByContext,
    check_option,
    text_for,
)
from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.hooks.io import BLOCKING, SUSPENDING, run_sync
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_choice, check_text
from langchain_middlewares._core.providers.usage import bill_for
from langchain_middlewares._core.record.history import map_results
from langchain_middlewares._core.record.stopping import answer_refusal, as_last_answer
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import State, Step, check_alone
from langchain_middlewares._core.view.notices import for_last_answer
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult
from langchain_middlewares.budget import spend
from langchain_middlewares.budget.estimates import estimated_usage
from langchain_middlewares.budget.limits import BudgetExceededError, Limit, Options, used_up
from langchain_middlewares.budget.prices import Price, PriceList
from langchain_middlewares.budget.quota import Quota
from langchain_middlewares.budget.spend import SPEND_KEY, BudgetState, Spend

_TOTALS = ("run_spend", "thread_spend")
_NO_USAGE = UsageMetadata(input_tokens=0, output_tokens=0, total_tokens=0)


class BudgetMiddleware(Guard, StackMember):
    """Stops an agent once it has spent its tokens or US dollars.

    Every model call beneath the run counts, whoever makes it: hooks, tools and sub-agents too.
    The output's `run_spend` and `thread_spend` hold the totals. Each limit, and the message, may
    be a function of the run's context.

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
    _needs_usage = True

    def __init__(
        self,
        *,
        run_tokens: ByContext[int | None] = None,
        thread_tokens: ByContext[int | None] = None,
        run_cost: ByContext[float | None] = None,
        thread_cost: ByContext[float | None] = None,
        quota: Quota | Sequence[Quota] = (),
        prices: Mapping[str, Price] | None = None,
        exit_behavior: Literal["end", "error", "answer"] = "end",
        message: ByContext[str | None] = None,
    ) -> None:
        super().__init__()
        check_choice("exit_behavior", exit_behavior, ("end", "error", "answer"))
        check_option("message", message, check_text)
        self.quotas = list(quota) if isinstance(quota, Sequence) else [quota]
        self._options = Options(run_tokens, thread_tokens, run_cost, thread_cost, self.quotas)
        self._prices = PriceList(prices or {})
        self._may_block = bool(self.quotas)
        self.exit_behavior = exit_behavior
        self.message = message

    def cost(self, model: str, provider: str | None, usage: UsageMetadata) -> float | None:
        """Return one call's cost in dollars, or `None` if the model has no price."""
        return self._prices.cost(model, provider, usage)

    def limit_message(self, error: BudgetExceededError) -> str:
        """Return the closing message. Override it to word or translate the stop."""
        return text_for("message", self.message, current_step().context) or str(error)

    def after_agent(self, state: State, runtime: Runtime[Any]) -> None:
        """Bring the totals up to date, as after a tool that returns directly."""
        current_step()  # Every step of ours stores the totals as it ends.
        run_sync(self._settle(BLOCKING))

    async def aafter_agent(self, state: State, runtime: Runtime[Any]) -> None:
        """Bring the totals up to date, without holding up the event loop."""
        current_step()
        await self._settle(SUSPENDING)

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Under `"answer"`, tell what looks like the last affordable call to answer."""
        step, error = current_step(), None
        if self.exit_behavior == "answer":
            error = await io.offload(
                partial(used_up, self._limits(step), step, spend.last_step(step.state))
            )
        try:
            if error is None:
                return await handler(request)
            emit(self.name, "last call", budget=error.budget)
            response = await handler(for_last_answer(request))
            return as_last_answer(response, self.name, self.limit_message(error))
        finally:
            await self._settle(io)

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Note on a tool's result what the models inside the tool spent."""
        step = current_step()
        try:
            result = _without_totals(await handler(request))
        except Exception as error:  # A sub-agent that a guard stopped has spent something too.
            result = answer_refusal(step, request, error)
        finally:
            await self._settle(io)
        charge = spend.charge_of(step)

        def mark(message: ToolMessage) -> ToolMessage:
            if message.tool_call_id != request.tool_call["id"]:
                return message
            metadata = {**message.response_metadata, SPEND_KEY: charge}
            return message.model_copy(update={"response_metadata": metadata})

        return map_results(result, mark) if charge else result

    def _check_context(self, step: Step) -> None:
        self._limits(step)
        text_for("message", self.message, step.context)

    def _start_turn(self, step: Step) -> dict[str, Any]:
        check_alone(step.all(BudgetMiddleware))
        return spend.new_turn(step.state)

    async def _admit_step(self, step: Step, io: IO) -> None:
        await admit(self, step, io)

    def _admit(self, step: Step) -> None:
        totals = spend.totals(step)
        passed: list[dict[str, Spend]] = step.note(list, self)
        if totals in passed:  # Nothing was spent since, so the quota's store is not asked again.
            return
        error = used_up(self._limits(step), step, {})
        if error:
            emit(self.name, "limit reached", budget=error.budget)
            closing = None if self.exit_behavior == "error" else partial(self.limit_message, error)
            raise step.refuse(error, self.name, closing)
        passed[:] = [totals]

    def _model_started(self, step: Step, call: ModelCall) -> None:
        if self._limits_cost(step) and self._prices.name_of(call.model, call.provider):
            self._require_price(call)

    def _limits_cost(self, step: Step) -> bool:
        return any(limit.unit == "cost" for limit in self._limits(step))

    def _cost_of(self, call: ModelCall, usage: UsageMetadata) -> float | None:
        name = self._prices.name_of(call.model, call.provider) or call.model
        cost = self.cost(name, call.provider, usage)
        if cost is None and name != call.model:  # An override may know the deployment.
            return self.cost(call.model, call.provider, usage)
        return cost

    def _require_price(self, call: ModelCall) -> None:
        if self._cost_of(call, _NO_USAGE) is None:
            raise MisconfiguredError(
                f"{self.name} limits cost, but has no price for the model {call.model!r}. "
                f"Pass prices={{{call.model!r}: Price(input=..., output=...)}}."
            )

    def _model_ended(self, step: Step, call: ModelCall) -> None:
        bill = bill_for(call.reply, call.chunks)
        self._prices.learn(call.model, call.provider, bill.model)
        usage = bill.usage or estimated_usage(call)
        tokens = usage["input_tokens"] + usage["output_tokens"]
        cost = self._cost_of(call, usage)
        spent = Spend(tokens=tokens, cost=cost or 0.0, unpriced_tokens=tokens * (cost is None))
        spend.charge(step, spent)
        # An agent and the agent inside its tool may share a quota, which is charged once.
        charged: set[object] = step.chain()[-1].note(set, call.run_id)
        for quota in self.quotas:
            quota.owe(step.context, spent, charged)
            quota.settle_soon()
        if self._limits_cost(step) and cost is None and call.reply:
            self._require_price(call)

    def _step_ended(self, step: Step) -> None:
        spend.store(step)

    async def _settle(self, io: IO) -> None:
        """Wait until the quotas' stores have what is owed, if they are up."""
        for quota in self.quotas:
            if quota.is_owed:
                await io.offload(quota.try_to_settle)

    def _limits(self, step: Step) -> list[Limit]:
        return step.invocation.note(partial(self._options.limits_for, step.context), self)


def _without_totals(result: ToolResult) -> ToolResult:
    """A tool may pass on its sub-agent's output, as deepagents' does. Those totals are not ours."""
    if isinstance(result, Command) and not result.graph and isinstance(result.update, dict):
        return replace(result, update={k: v for k, v in result.update.items() if k not in _TOTALS})
    return result
