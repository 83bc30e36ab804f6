"""Decide when tools are selected, and which of them the agent's model is shown."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import AgentState, ModelCallResult, ModelRequest
from langchain.agents.middleware.tool_selection import OnParsingFailure
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.tools import BaseTool

from langchain_middlewares._core.boundary.calls import resolve_model, with_usage
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares._core.failures import MisconfiguredError, must_propagate
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_choice, check_count, check_text
from langchain_middlewares._core.record.history import is_user_message
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import merge
from langchain_middlewares._core.tool_names import (
    MORE_TOOLS,
    NameCheck,
    all_tools,
    name_of,
    names_option,
)
from langchain_middlewares._core.view.carried import carried, carrying
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares.base import IO, ModelHandler
from langchain_middlewares.tool_selector.more_tools import more_tools_tool, stated_needs
from langchain_middlewares.tool_selector.question import (
    answer_schema,
    dialogue,
    instructions,
    opening,
    valid_names,
)
from langchain_middlewares.tool_selector.selection import (
    USUAL_TOOLS,
    Selection,
    after,
    checksum,
    filled,
    in_order,
    is_worth_filling,
)
from langchain_middlewares.tool_selector.shortlist import ranked, shortlist

DEFAULT_SYSTEM_PROMPT = (
    "You pick tools for an assistant. Read the conversation and name every tool that it will "
    "need to finish the user's latest request, later steps included. Do not answer the user."
)

_KEY = "tool_selection"
_RECENT_USER_MESSAGES = 5
_MOST_TOOLS = 128  # OpenAI refuses more.


class _SelectorState(AgentState[Any]):
    tool_selection: NotRequired[Annotated[dict[str, Selection], PrivateStateAttr, merge]]


class LLMToolSelectorMiddleware(StackMember):
    """Has a model pick the tools for each turn, once, and hides the rest from the agent's model.

    Args:
        model: The model that picks. By default, the agent's.
        system_prompt: Its instructions. The list of tools is appended.
        max_tools: The most tools to take from one answer. Earlier turns' tools stay while they
            fit in it too. If all fit, nothing is asked.
        always_include: Tools that are always shown, and do not count towards `max_tools`.
        max_retries: How often to ask again after an answer with no valid name.
        on_parsing_failure: What to show without a usable answer: a `"shortlist"` by shared
            words, `"all"`, `"none"`, a list of names, or a function from the last answer (or
            exception) to names. `"error"` raises.
        allow_more_tools: Let the agent ask for hidden tools with `request_more_tools`.
    """

    state_schema = _SelectorState
    _shapes_requests = True

    def __init__(
        self,
        *,
        model: str | BaseChatModel | None = None,
        system_prompt: str = DEFAULT_SYSTEM_PROMPT,
        max_tools: int | None = None,
        always_include: Sequence[str | BaseTool] | None = None,
        max_retries: int = 1,
        on_parsing_failure: OnParsingFailure | Literal["shortlist"] = "shortlist",
        allow_more_tools: bool = True,
    ) -> None:
        super().__init__()
        check_text("system_prompt", system_prompt)
        check_count("max_tools", max_tools, optional=True)
        check_count("max_retries", max_retries)
        listed: list[str] = []
        if isinstance(on_parsing_failure, str):
            choices = ("shortlist", "all", "none", "error")
            check_choice("on_parsing_failure", on_parsing_failure, choices)
        elif not callable(on_parsing_failure):
            on_parsing_failure = listed = names_option("on_parsing_failure", on_parsing_failure)
        self.model = None if model is None else resolve_model(model)
        self.system_prompt = system_prompt
        self.max_tools = max_tools
        self.always_include = names_option("always_include", always_include or ())
        self.max_retries = max_retries
        self.on_parsing_failure = on_parsing_failure
        self.tools = [more_tools_tool()] if allow_more_tools else []
        self._check_fallback = NameCheck(self.name, "on_parsing_failure", listed)

    def describe(self, tool: BaseTool) -> str:
        """Return what the selector reads about a tool. By default, how its description opens."""
        return opening(tool.description)

    def recent_context(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """Return what the selector reads: the user's last messages, and the last reply."""
        recent: list[AnyMessage] = []
        wanted = _RECENT_USER_MESSAGES
        for message in reversed(messages):
            if message.type == "human":
                recent.append(message)
                wanted -= 1
                if not wanted:
                    break
            elif message.type == "ai" and len(recent) == 1 and message.text:
                recent.append(message)
        return recent[::-1]

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Narrow the tools to this turn's selection, making it first if need be."""
        self._check_names(request)
        candidates = self._candidates(request)
        selection = None
        if not self._all_fit(candidates):
            selection = await self._current_selection(request, candidates, io)
        hidden: set[str] = set()
        if selection and selection["tools"] is not None:
            hidden = candidates.keys() - selection["tools"]
        hidden = hidden or {tool.name for tool in self.tools}
        shown = [t for t in request.tools if isinstance(t, dict) or t.name not in hidden]
        if selection:
            shown = in_order(shown, selection)
        response = await handler(request.override(tools=shown))
        step = current_step()
        if selection and self.name in step.updates.get(_KEY, ()) and not step.keeps_state:
            # With no turn it is stale: another agent in the graph must make its own choice.
            return carrying(response, _KEY, self._owner(candidates), {**selection, "turn": None})
        return response

    def _owner(self, candidates: dict[str, BaseTool]) -> str:
        """Agents that share a history may have selectors of one name over different tools."""
        return f"{self.name} {checksum(candidates)[1]:x}"

    async def _current_selection(
        self, request: ModelRequest[Any], candidates: dict[str, BaseTool], io: IO
    ) -> Selection | None:
        step = current_step()
        stored: Selection | None = step.state.get(_KEY, {}).get(self.name)
        stored = stored or carried(step, _KEY, self._owner(candidates))
        if step.in_side_call and stored:  # It repeats the last request.
            return stored
        made = step.note(list[Selection], self)  # An outer retry comes round again.
        if not made:
            made.append(await self._select(request, candidates, stored, io))
        if made[0] != stored:
            step.merge(_KEY, {self.name: made[0]})
        return made[0]

    def _check_names(self, request: ModelRequest[Any]) -> None:
        tools = all_tools(request)
        # Later in a turn, a missing tool was withdrawn and not misspelt.
        if tools and _turn_begins(request):
            self._check_fallback(tools)
            present = set(map(name_of, tools))
            missing = [name for name in self.always_include if name not in present]
            if missing:
                raise MisconfiguredError(
                    f"Tools in always_include not found in request: {missing}. "
                    f"Available tools: {sorted(present - {MORE_TOOLS})}"
                )

    def _candidates(self, request: ModelRequest[Any]) -> dict[str, BaseTool]:
        """Return the tools that may be hidden: not those that a prompt or setting relies on."""
        kept = {*self.always_include, MORE_TOOLS, "write_todos"}
        for member in current_step().all(StackMember):
            kept.update(map(name_of, getattr(member, "tools", ())))
        if isinstance(request.tool_choice, str | dict):
            kept.add(name_of(request.tool_choice))
        return {t.name: t for t in request.tools if not isinstance(t, dict) and t.name not in kept}

    def _all_fit(self, tools: dict[str, BaseTool]) -> bool:
        return len(tools) <= (self.max_tools or 0)

    async def _select(
        self,
        request: ModelRequest[Any],
        candidates: dict[str, BaseTool],
        stored: Selection | None,
        io: IO,
    ) -> Selection:
        history = current_step().state["messages"]
        turn = next((m.id for m in reversed(history) if is_user_message(m)), None)
        offered = checksum(candidates)
        most = max(self.max_tools or 0, _MOST_TOOLS - len(request.tools) + len(candidates))
        if stored is None or _is_stale(stored, turn, offered) or _turn_begins(request):
            fresh = Selection(turn=turn, tools=None, offered=offered)
            wanted = await self._choose(request, candidates, stored, io)
            if wanted is None:
                return fresh
            if stored and stored["tools"]:
                fresh["tools"] = [name for name in stored["tools"] if name in candidates]
                fresh["added"] = stored.get("added", [])
            chosen = after(fresh, wanted[:most], min(most, self.max_tools or USUAL_TOOLS))
            if self.max_tools and stored and not set(wanted) <= set(stored["tools"] or ()):
                spares = await io.offload(partial(self._spares, request, candidates, chosen))
                chosen = filled(chosen, spares, min(most, self.max_tools))
            return chosen
        needs = stated_needs(history)
        if stored["tools"] is None or not needs:
            return stored
        rest = {name: tool for name, tool in candidates.items() if name not in stored["tools"]}
        if self._all_fit(rest):
            return after(stored, list(rest), most)
        wanted = await self._choose(request, rest, None, io, needs)
        return {**stored, "tools": None} if wanted is None else after(stored, wanted[:most], most)

    def _spares(
        self, request: ModelRequest[Any], candidates: dict[str, BaseTool], chosen: Selection
    ) -> list[str]:
        """Return the hidden tools, likeliest first, if showing some may well be cheaper."""
        shown = chosen["tools"] or []
        hidden = {name: tool for name, tool in candidates.items() if name not in shown}
        if not is_worth_filling(request, hidden.values()):
            return []
        query = " ".join(message.text for message in self.recent_context(request.messages))
        return ranked({name: self.describe(tool) for name, tool in hidden.items()}, query)

    async def _choose(
        self,
        request: ModelRequest[Any],
        tools: dict[str, BaseTool],
        earlier: Selection | None,
        io: IO,
        needs: str = "",
    ) -> list[str] | None:
        """Return the names to show, or `None` for all."""
        messages = request.messages
        if current_step().in_side_call:  # Its request ends before the user's latest message.
            messages = current_step().state["messages"]
        context = self.recent_context(
            with_valid_history(request.override(messages=messages)).messages
        )
        if needs:
            context = [*context, HumanMessage(f"The assistant now lacks a tool for this: {needs}")]
        descriptions = {name: self.describe(tool) for name, tool in tools.items()}
        if not context:
            return shortlist(descriptions, request.system_prompt or "", earlier, self.max_tools)
        answer = await self._ask(self.model or request.model, descriptions, context, io)
        names = valid_names(answer, tools)
        if names is not None:
            names = names[: self.max_tools]
            emit(self.name, "selected tools", selected=len(names), offered=len(tools))
            return names
        if self.on_parsing_failure == "error":
            raise ValueError(
                f"{self.name}: selection model returned a malformed response after "
                f"{self.max_retries} retries: {answer!r}"
            )
        cause = type(answer).__name__ if isinstance(answer, Exception) else "malformed"
        emit(self.name, "selection failed", logging.WARNING, cause=cause)
        if self.on_parsing_failure == "shortlist":
            query = " ".join(message.text for message in context[-3:])
            return shortlist(descriptions, query, earlier, self.max_tools)
        return self._chosen_by_option(answer)

    async def _ask(
        self, model: BaseChatModel, descriptions: dict[str, str], context: list[AnyMessage], io: IO
    ) -> object:
        """Return the first usable answer, or else the last, or the error that came in its place."""
        prompt = [
            instructions(self.system_prompt, descriptions, self.max_tools),
            *dialogue(conceal(context)),
        ]

        async def ask(model: BaseChatModel) -> object:
            selector = model.with_structured_output(answer_schema(list(descriptions)))
            return await io.ask(selector, prompt, source="tool_selection")

        answer: object = None
        for _ in range(self.max_retries + 1):
            try:
                answer = await with_usage(current_step(), model, ask)
            except OutputParserException as error:
                answer = error.llm_output
            except Exception as error:
                if must_propagate(error) or self.on_parsing_failure == "error":
                    raise
                return error
            if valid_names(answer, descriptions) is not None:
                break
        return answer

    def _chosen_by_option(self, answer: Any) -> list[str] | None:
        option = self.on_parsing_failure
        if isinstance(option, str):
            return None if option == "all" else []
        return names_option("on_parsing_failure", option(answer) if callable(option) else option)


def _is_stale(stored: Selection, turn: str | None, offered: list[int]) -> bool:
    has_new_tools = offered != stored["offered"] and offered[0] >= stored["offered"][0]
    # With no turn, a summary has replaced the user's message.
    return has_new_tools or turn not in (stored["turn"], None)


def _turn_begins(request: ModelRequest[Any]) -> bool:
    return any(map(is_user_message, request.state["messages"][-1:]))
