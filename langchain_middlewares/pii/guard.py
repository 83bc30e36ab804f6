"""Where the PII rules act: before a turn, around each call, and beneath the agent's run."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, cast

from langchain.agents.middleware import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import ToolCall

from langchain_middlewares._core.boundary.current import current_step, find_step
from langchain_middlewares._core.boundary.guards import ModelCall, PrivacyGuard, ToolStart
from langchain_middlewares._core.boundary.privacy import privacy_guards
from langchain_middlewares._core.failures import GuardError, must_propagate
from langchain_middlewares._core.framework.config import current_config
from langchain_middlewares._core.framework.starting_tool import StartingTool
from langchain_middlewares._core.hooks.io import BLOCKING, IO, SUSPENDING, run_sync
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.record.history import map_results, not_run
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import State, Step
from langchain_middlewares.base import ModelHandler, ToolHandler, ToolResult
from langchain_middlewares.pii import inspection, record
from langchain_middlewares.pii.policy import Policy, Surface, cleans
from langchain_middlewares.pii.replacing.withholding import last_reply, raise_refusal
from langchain_middlewares.pii.request import protected, revealed
from langchain_middlewares.pii.restoring import calls
from langchain_middlewares.pii.restoring.reply import noting_echoes
from langchain_middlewares.pii.streams.cleaned import clean_streams
from langchain_middlewares.pii.team import Team
from langchain_middlewares.pii.thread.state import STATE_KEY, PIIState


class PIIGuard(PrivacyGuard, StackMember):
    """The first instance in a list acts for all, so their order does not matter."""

    state_schema = PIIState
    _policy: Policy

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        """Clean the stored history under the one-way strategies."""
        return run_sync(self._clean_history(state, BLOCKING))

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        """Clean the stored history, without holding up the event loop."""
        return await self._clean_history(state, SUSPENDING)

    async def _clean_history(self, state: State, io: IO) -> dict[str, Any] | None:
        step = current_step()
        if self not in step.members:  # Something other than an agent has called the hook.
            step = Step([self], None, _state=state)
        cleaners = [guard for guard in step.all(PIIGuard) if guard._policy.one_way_surfaces]
        if cleaners[:1] != [self]:
            return None
        team, stored = self._team(step), state["messages"]
        view = team.record(is_kept=True)
        changed = await team.run(io, partial(record.replacements, view, stored), stored)
        team.report(view.counts, "input")
        return {"messages": changed} if changed else None

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelResponse[Any]:
        """Raise a refusal that this turn is owed, and apply the output rules."""
        step = current_step()
        if self is not step.leader(PIIGuard):
            return await handler(request)
        team, stored = self._team(step), step.state["messages"]
        for message in stored[last_reply(stored) :]:
            raise_refusal(message)
        if not cleans(team.policies, Surface.OUTPUT):
            return await handler(request)
        await clean_streams(team, step, current_config(), io)
        response = await handler(request)
        counts: Counter[str] = Counter()
        clean = partial(record.cleaned_response, team.rules(Surface.OUTPUT), response, counts)
        response = await team.run(io, clean, response.result)
        team.report(counts, "output")
        return response

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Refuse a call that lacks a real value, and clean the result under one-way strategies."""
        step = current_step()
        if self is not step.leader(PIIGuard):
            return await handler(request)
        team = self._team(step)
        request, objection = calls.checked(team.thread, request, step.state["messages"])
        if objection:
            emit(team.name, objection.event, tool=request.tool_call["name"])
            return not_run(request.tool_call, objection.text, self.name)
        checked: set[str | None] = step.note(set, ToolStart)
        checked.add(request.tool_call["id"])
        await clean_streams(team, step, getattr(request.runtime, "config", None), io)
        try:
            result = await handler(request)
        except BaseException as error:
            if isinstance(error, Exception) and not must_propagate(error):
                await io.offload(partial(record.clean_error, team, error))
            unsaved = team.thread.unsaved(step.state)
            if unsaved and step.task:
                step.task.write_now(STATE_KEY, unsaved)
            raise
        if team.has_one_way:
            view = team.record()
            to_read = getattr(result, "update", result)
            result = await team.run(io, partial(record.cleaned_update, view, result), to_read)
            team.report(view.counts, "tool result")
        if not team.thread.pseudonyms.values:
            return result
        return map_results(result, partial(noting_echoes, team.thread, request.tool_call["args"]))

    async def _protect[T](
        self,
        step: Step,
        model: object,
        prompt: Any,
        call: Callable[[Any], Awaitable[T]],
        io: IO,
        *,
        is_own: bool,
        request: ModelRequest[Any] | None,
    ) -> T:
        team = self._team(step)
        policies = tuple(policy for policy in team.policies if not policy.trusted.include(model))
        reply = protected(team, step, policies, prompt, call, io, is_own=is_own, request=request)
        return cast("T", await reply)

    def _conceal[T](self, step: Step, value: T) -> T:
        team = self._team(step)
        return cast("T", team.conceal(step, value, team.policies))

    def _reveal[T](self, step: Step, value: T) -> T:
        return cast("T", revealed(self._team(step), step, value))

    def _clean[T](self, step: Step, value: T) -> T:
        team = self._team(step)
        if not team.has_one_way:
            return value
        view, rules = team.record(may_block=False), team.rules(Surface.REPLIES)
        return cast("T", team.replace(view, rules, value, "record"))

    def _inspect(self, step: Step, call: ModelCall) -> None:
        if self is step.leader(PIIGuard):
            inspection.inspect(self._team(step), step, call)

    def _tool_started(self, step: Step, tool: ToolStart) -> None:
        """Check the calls that the model of an agent inside this one has made."""
        is_checked = tool.call_id is None or tool.call_id in step.note(set, ToolStart)
        if is_checked or self is not step.leader(PIIGuard):
            return
        team = self._team(step)
        caller = find_step() or step
        history = None if caller is step else caller.state["messages"]
        objection = calls.objection_to(team.thread, tool.name, tool.args, history)
        if not objection:
            return
        emit(team.name, objection.event, tool=tool.name)
        starting = StartingTool.find(tool.name)
        if starting is None:
            raise step.refuse(GuardError(objection.text), self.name)
        call = ToolCall(name=tool.name, args=tool.args, id=tool.call_id)
        result = not_run(call, objection.text, self.name)
        starting.replace(lambda is_async: asyncio.sleep(0, result) if is_async else result)

    def _start_turn(self, step: Step) -> Mapping[str, Any]:
        if self is step.leader(PIIGuard):
            inspection.check_neighbours(step, tuple(pii._policy for pii in step.all(PIIGuard)))
        return {}

    def _step_ended(self, step: Step) -> None:
        teams: list[Team] = step.invocation.note(list, Team)
        if teams and self is step.leader(PIIGuard):
            unsaved = teams[0].thread.unsaved(step.state)
            if unsaved:
                step.merge(STATE_KEY, unsaved)

    def _team(self, step: Step) -> Team:
        teams: list[Team] = step.invocation.note(list, Team)
        if not teams:
            members = step.all(PIIGuard)
            name = self.name if len(members) == 1 else "PIIMiddleware"
            policies = tuple(member._policy for member in members)
            guards = privacy_guards(step.parent) if step.parent else []
            outer = [guard._team(at).thread for guard, at in guards if isinstance(guard, PIIGuard)]
            teams.append(Team(name, policies, step.state, step.context, outer))
        return teams[0]
