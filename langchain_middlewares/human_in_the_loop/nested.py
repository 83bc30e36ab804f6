"""Review a call that did not come through our wrap hook: a sub-agent's, a tool's or a hook's."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain.agents import middleware as langchain
from langchain_core.messages import ToolCall, ToolMessage

from langchain_middlewares._core.boundary.approvals import may_repeat
from langchain_middlewares._core.boundary.guards import ToolStart
from langchain_middlewares._core.failures import GuardError
from langchain_middlewares._core.framework.config import current_config
from langchain_middlewares._core.framework.pauses import Pauses, is_from_ask
from langchain_middlewares._core.framework.shared_notes import SharedNotes
from langchain_middlewares._core.framework.starting_tool import StartingTool
from langchain_middlewares._core.framework.task import Task
from langchain_middlewares._core.hooks.io import run_sync
from langchain_middlewares._core.step import Step
from langchain_middlewares.human_in_the_loop import results
from langchain_middlewares.human_in_the_loop.attempts import claim, first_decision
from langchain_middlewares.human_in_the_loop.passes import passes_for, passing
from langchain_middlewares.human_in_the_loop.review import actions_in, is_action, request_for

if TYPE_CHECKING:
    from langchain_middlewares.human_in_the_loop.middleware import HumanInTheLoopMiddleware


def hear(gate: HumanInTheLoopMiddleware, step: Step, tool: ToolStart) -> None:
    """Let a tool start, or put its review in its place."""
    passes = passes_for(step, tool)
    approvals = [given for given in passes if given.is_approved]
    if approvals and approvals[-1].gate is gate:
        approval = approvals[-1]
        if approval.run_id not in (None, tool.run_id) and not may_repeat():
            _replace(_starting(gate, step, tool), partial(_not_repeated, approval.call))
        approval.run_id = tool.run_id
        return
    config = gate._rules.config_for(tool.name)
    if config is None or any(given.gate is gate for given in passes):
        return
    if approvals and "approve" in config["allowed_decisions"]:
        return
    starting = _starting(gate, step, tool)
    if not starting.is_replaced:  # Otherwise we hear of it again, once another gate has let it by.
        _replace(starting, _NestedCall(gate, step, tool, starting).result)


def _replace(starting: StartingTool, body: Callable[[bool], Awaitable[Any]]) -> None:
    starting.replace(lambda is_async: body(True) if is_async else run_sync(body(False)))


async def _not_repeated(call: ToolCall, is_async: bool) -> ToolMessage:
    return results.not_repeated(call)


def _starting(gate: HumanInTheLoopMiddleware, step: Step, tool: ToolStart) -> StartingTool:
    starting = StartingTool.find(tool.name)
    if starting is None:
        text = f"'{tool.name}' needs approval, but bypasses BaseTool.run. Override `_run` instead."
        raise step.refuse(GuardError(text), gate.name)
    return starting


class _NestedCall:
    def __init__(
        self, gate: HumanInTheLoopMiddleware, step: Step, tool: ToolStart, starting: StartingTool
    ) -> None:
        self._gate, self._step, self._starting = gate, step, starting
        self._call_id = tool.call_id
        self._shown_args = tool.args
        args = tool.args
        if isinstance(starting.input, str):
            args = {next(iter(starting.tool.args), "input"): starting.input}
        self._call = ToolCall(name=tool.name, args=args, id=tool.call_id or "", type="tool_call")

    async def result(self, is_async: bool) -> Any:
        """Return what the tool's caller gets."""
        result = await self._reviewed(is_async)
        if self._call_id is not None or not isinstance(result, ToolMessage):
            return result
        if result.tool_call_id != self._call["id"]:
            return result
        if result.status == "error":  # Code would take a returned text for success.
            raise self._refuse(result.text)
        return result.content

    async def _reviewed(self, is_async: bool) -> Any:
        gate, call, task = self._gate, self._call, self._task()
        run = partial(self._run, is_async)
        assert self._step.task is not None
        name = self._approved_by_langchain(task)
        if name:
            notes = SharedNotes(self._step.task, is_async)
            attempt = await claim(notes, name, {"type": "approve"})
            return await attempt.carry_out(gate, call, run)

        notes, pauses, question = SharedNotes(task, is_async), Pauses(task), self._question(task)
        call["id"] = call["id"] or question[:16]
        name = f"{task.id} {question}"
        decision = first_decision(notes.loaded(), name)
        if decision is None:
            runtime = self._step.runtime
            assert runtime is not None
            request = request_for(call, self._step.state, runtime, self._starting.tool)
            review = gate._review(request, runtime)
            if review is None and pauses.has_asked(question):
                review = gate._prepare(request, runtime)
            if review is None:
                with passing(gate, call, is_approved=False):
                    return await run(call)
            decision = review.ask(gate.interrupt_mode, partial(pauses.ask, question))
        attempt = await claim(notes, name, decision)
        if attempt.is_first:
            gate._report(call, decision)
        return await attempt.carry_out(gate, call, run)

    async def _run(self, is_async: bool, final: ToolCall) -> Any:
        given = self._starting.input
        if isinstance(given, dict):
            injected = {key: given[key] for key in given.keys() - self._shown_args.keys()}
            given = {**final["args"], **injected}
        elif self._call_id is None or final["args"] != self._call["args"]:
            given = final["args"]
        return await self._starting.run(given, is_async)

    def _task(self) -> Task:
        """Return the task that the tool runs in, if it can be paused and resumed."""
        config = current_config()
        assert self._step.task is not None
        if config is not None and Task.notes(config) is not None:
            task = Task(config)
            if task.can_pause(self._step.task):
                return task
        raise self._refuse(
            f"'{self._call['name']}' needs approval, and cannot pause here. Pass its caller the "
            "run's config, and give a sub-agent no `checkpointer=False` or thread of its own."
        )

    def _question(self, task: Task) -> str:
        """Name the call, the same way each time that its task is run again."""
        text = json.dumps([self._call["name"], self._call["args"]], sort_keys=True, default=str)
        ids: list[object] = self._step.note(list, (self._gate, task.id, text))
        call_id = self._call_id or self
        if call_id not in ids:
            ids.append(call_id)
        named = f"{self._gate.name} {text} {ids.index(call_id)}"
        return hashlib.sha256(named.encode("utf-8", "surrogatepass")).hexdigest()

    def _approved_by_langchain(self, task: Task) -> str | None:
        """Return a name for the call, if a sub-agent's own review of it has just let it through."""
        if "approve" not in self._gate._rules[self._call["name"]]["allowed_decisions"]:
            return None
        assert self._step.task is not None
        if task.node != "tools" or not Pauses(task).is_round_resumed:
            return None
        kind = langchain.HumanInTheLoopMiddleware
        if not any(isinstance(other, kind) for other in task.all_middlewares()):
            return None
        asked = task.tool_call
        if asked is None or asked["id"] != self._call_id:
            return None
        for pause in Pauses(self._step.task).shown:
            if not is_from_ask(pause) and any(is_action(a, asked) for a in actions_in(pause)):
                return f"{pause.id} {self._call_id}"
        return None

    def _refuse(self, text: str) -> GuardError:
        return self._step.refuse(GuardError(text), self._gate.name, closing=lambda: text)
