"""Refuse a model call that we cannot reach, and so cannot conceal, if it holds a covered value."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from langchain.agents import middleware as langchain
from langchain.agents.middleware import PIIMatch
from langchain_core.messages import BaseMessage

from langchain_middlewares._core.boundary.concealed import is_concealed
from langchain_middlewares._core.boundary.guards import ModelCall
from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.framework.models import summary_model_of
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.step import Step
from langchain_middlewares.pii.content import Walker, text_of
from langchain_middlewares.pii.errors import THE_FIX, UnconcealedCallError
from langchain_middlewares.pii.policy import Policies, Surface, surface_of
from langchain_middlewares.pii.replacing.history import History
from langchain_middlewares.pii.replacing.text import Rules
from langchain_middlewares.pii.restoring.reply import as_written
from langchain_middlewares.pii.team import Team


class _Values(Walker):
    def __init__(self, rules: Rules, *, detects: bool) -> None:
        self._rules, self._detects = rules, detects
        self.found: list[PIIMatch] = []

    def text(self, text: str, label: str = "") -> str:
        if self._detects:
            self.found += self._rules.detected(text, label)
        self.found += self._rules.recalled(text)
        return text


def inspect(team: Team, step: Step, call: ModelCall) -> None:
    """Raise if `call` may not be made."""
    policies = tuple(policy for policy in team.policies if not policy.trusted.made(call))
    if not policies:
        return
    team.learn_from_state(step)
    inspection = step.note(lambda: _Inspection(team, step, policies), (_Inspection, policies))
    types = inspection.covered_types(call.prompt)
    if types:
        emit(team.name, "call refused", logging.WARNING, model=call.model, types=types)
        error = UnconcealedCallError(
            f"{team.name} refused a call to {call.model or 'a model'}, which it cannot reach to "
            f"conceal the {', '.join(types)} in its prompt. {THE_FIX}"
        )
        raise step.refuse(error, team.name)


class _Inspection:
    """The calls beneath one step. A sub-agent's history is read only as far as it has grown."""

    def __init__(self, team: Team, step: Step, policies: Policies) -> None:
        self._team, self._step = team, step
        self._rules = {surface: Rules(team.thread, policies, surface) for surface in Surface}
        self._passed = History()
        self._excuses: dict[str, bool] = {}

    def covered_types(self, prompt: Sequence[BaseMessage]) -> list[str]:
        passed = self._passed.copy()  # Calls side by side share this object.
        unread = passed.unread(prompt)
        types: set[str] = set()
        for position in unread:
            for match in self._values_in(prompt[position], self._surface(prompt, position)):
                if match["type"] not in types and not self._is_excused(match, prompt):
                    types.add(match["type"])
        if not types:
            passed.note(prompt, unread)
            self._passed = passed
        return sorted(types)

    def _surface(self, prompt: Sequence[BaseMessage], position: int) -> Surface:
        if position == 0 and prompt[0].type == "system":
            return Surface.SYSTEM_PROMPT
        return surface_of(prompt[position])

    def _values_in(self, message: BaseMessage, surface: Surface) -> list[PIIMatch]:
        """Any role can hold a copy of the history, so a value that is known counts anywhere."""
        rules = self._rules[Surface.REPLIES if surface is Surface.INPUT else surface]
        values = _Values(rules, detects=True)
        values.message(message)
        if surface is Surface.SYSTEM_PROMPT:
            known = _Values(self._rules[Surface.REPLIES], detects=False)
            known.message(message)
            return values.found + known.found
        return values.found

    def _is_excused(self, match: PIIMatch, prompt: Sequence[BaseMessage]) -> bool:
        """Whether a model wrote the value itself, or it first came where it is let through."""
        value = match["value"]
        if self._excuses.get(value):
            return True
        system = [(message, Surface.SYSTEM_PROMPT) for message in self._team.system_prompt]
        stored = [(message, surface_of(message)) for message in self._step.state["messages"]]
        replies = [(message, Surface.REPLIES) for message in prompt if message.type == "ai"]
        for message, surface in [*system, *stored, *replies]:
            if value in text_of(as_written(self._team.thread, message)):
                is_let_through = not self._rules[surface].owner(match["type"])
                self._excuses[value] = message.type == "ai" or is_let_through
                break
        return self._excuses.get(value, False)


def check_neighbours(step: Step, policies: Policies) -> None:
    """Fail now if one of LangChain's middlewares would be refused once a user types an address."""
    for neighbour in step.neighbours():
        for model, surfaces in _models_that_read_state(neighbour):
            for policy in policies:
                reads_real_values = not policy.pseudonym_surfaces.isdisjoint(surfaces)
                if Surface.INPUT in policy.one_way_surfaces:
                    reads_real_values |= _routes_before_cleaning(step, neighbour)
                if reads_real_values and not (is_concealed(model) or policy.trusted.include(model)):
                    raise MisconfiguredError(
                        f"{neighbour.name} would send its model the real values in the agent's "
                        f"state, and PIIMiddleware would refuse that call. {THE_FIX}"
                    )


def _models_that_read_state(neighbour: object) -> Iterator[tuple[Any, set[Surface]]]:
    history = {Surface.INPUT, Surface.TOOL_RESULTS}
    if isinstance(neighbour, langchain.ModelRouterMiddleware):
        yield neighbour.classifier, {Surface.INPUT}
    elif isinstance(neighbour, langchain.AutoModeMiddleware):
        yield neighbour.classifier, history
    elif isinstance(neighbour, langchain.SummarizationMiddleware):
        model = summary_model_of(neighbour)
        if model is not None:
            yield model, history
    elif isinstance(neighbour, langchain.LLMToolSelectorMiddleware) and neighbour.model:
        yield neighbour.model, {Surface.INPUT}
    elif isinstance(neighbour, langchain.LLMToolEmulator):
        yield neighbour.model, history


def _routes_before_cleaning(step: Step, neighbour: object) -> bool:
    if not isinstance(neighbour, langchain.ModelRouterMiddleware) or step.task is None:
        return False
    names = step.task.nodes_before_agent()
    ours = [index for index, name in enumerate(names) if name in {m.name for m in step.members}]
    return neighbour.name in names and names.index(neighbour.name) < min(ours, default=0)
