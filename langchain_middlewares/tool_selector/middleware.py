"""Decide when tools are selected, and which of them the agent's model is shown."""

import logging
import zlib
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NotRequired, TypedDict

from langchain.agents.middleware import AgentState, ModelCallResult, ModelRequest
from langchain.agents.middleware.tool_selection import OnParsingFailure
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.tools import BaseTool

from langchain_middlewares._core.boundary.calls import resolve_model
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares._core.failures import MisconfiguredError, must_propagate
from langchain_middlewares._core.log import record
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
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares.base import IO, ModelHandler
from langchain_middlewares.tool_selector.more_tools import more_tools_tool, stated_needs
from langchain_middlewares.tool_selector.question import (
    answer_schema,
    dialogue,
    instructions,
    valid_names,
)

DEFAULT_SYSTEM_PROMPT = (
    "You pick tools for an assistant. Read the conversation and name every tool that it will "
    "need to finish the user's latest request, later steps included. Do not answer the user."
)

_RECENT_USER_MESSAGES = 5


class _Selection(TypedDict):
    turn: str | None  # The id of the user's message.
    tools: list[str] | None  # None stands for all.
    offered: list[int]  # The count and checksum of the names that were chosen from.


class _SelectorState(AgentState[Any]):
    tool_selection: NotRequired[Annotated[dict[str, _Selection], PrivateStateAttr, merge]]


class LLMToolSelectorMiddleware(StackMember):
    """Has a model pick the tools for each turn, once, and hides the rest from the agent's model.

    Args:
        model: The model that picks. By default, the agent's.
        system_prompt: Its instructions. The list of tools is appended.
        max_tools: The most tools to take from one answer. If all fit, nothing is asked.
        always_include: Tools that are always shown, and do not count towards `max_tools`.
        max_retries: How often to ask again after an answer with no valid name.
        on_parsing_failure: What to show without a usable answer: `"all"`, `"none"`, a list of
            names, or a function from the last answer (or exception) to names. `"error"` raises.
        allow_more_tools: Let the agent ask for hidden tools with `request_more_tools`.
    """

    state_schema = _SelectorState

    def __init__(
        self,
        *,
        model: str | BaseChatModel | None = None,
        system_prompt: str = DEFAULT_SYSTEM_PROMPT,
        max_tools: int | None = None,
        always_include: Sequence[str | BaseTool] | None = None,
        max_retries: int = 1,
        on_parsing_failure: OnParsingFailure = "all",
        allow_more_tools: bool = True,
    ) -> None:
        super().__init__()
        check_text("system_prompt", system_prompt)
        check_count("max_tools", max_tools, optional=True)
        check_count("max_retries", max_retries)
        listed: list[str] = []
        if isinstance(on_parsing_failure, str):
            check_choice("on_parsing_failure", on_parsing_failure, ("all", "none", "error"))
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
        """Return what the selector reads about a tool. Override to shorten or enrich it."""
        return " ".join(tool.description.split())

    def recent_context(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """Return what the selector reads: the user's last messages, and the replies between."""
        recent: list[AnyMessage] = []
        wanted = _RECENT_USER_MESSAGES
        for message in reversed(messages):
            if message.type == "human":
                recent.append(message)
                if not (wanted := wanted - 1):
                    break
            elif message.type == "ai" and recent and recent[-1].type == "human" and message.text:
                recent.append(message)
        return recent[::-1]

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Narrow the tools to this turn's selection, making it first if need be."""
        self._check_names(request)
        candidates = self._candidates(request)
        hidden: set[str] = set()
        if not self._all_fit(candidates):
            stored = request.state.get("tool_selection", {}).get(self.name)  # type: ignore[attr-defined]
            made = current_step().note(list[_Selection], self)  # An outer retry comes round again.
            if not made:
                made.append(await self._selection(request, candidates, stored, io))
            [selection] = made
            if selection != stored:
                current_step().merge("tool_selection", {self.name: selection})
            if selection["tools"] is not None:
                hidden = candidates.keys() - selection["tools"]
        hidden = hidden or {tool.name for tool in self.tools}
        shown = [t for t in request.tools if isinstance(t, dict) or t.name not in hidden]
        return await handler(request.override(tools=shown))

    def _check_names(self, request: ModelRequest[Any]) -> None:
        tools = all_tools(request)
        # Later in a turn, a missing tool was withdrawn and not misspelt.
        if tools and _turn_begins(request):
            self._check_fallback(tools)
            present = set(map(name_of, tools))
            if missing := [name for name in self.always_include if name not in present]:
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

    async def _selection(
        self,
        request: ModelRequest[Any],
        candidates: dict[str, BaseTool],
        stored: _Selection | None,
        io: IO,
    ) -> _Selection:
        history = reversed(request.state["messages"])
        turn = next((m.id for m in history if m.type == "human" and is_user_message(m)), None)
        offered = [len(candidates), zlib.crc32(" ".join(sorted(candidates)).encode())]
        if (
            stored is None
            or _turn_begins(request)
            or turn not in (stored["turn"], None)  # None: a summary has replaced the message.
            or (offered != stored["offered"] and offered[0] >= stored["offered"][0])  # New tools.
        ):
            names = await self._choose(request, candidates, io)
            return {"turn": turn, "tools": names, "offered": offered}
        if stored["tools"] is None or not (needs := stated_needs(request.state["messages"])):
            return stored
        rest = {name: tool for name, tool in candidates.items() if name not in stored["tools"]}
        more = list(rest) if self._all_fit(rest) else await self._choose(request, rest, io, needs)
        return {**stored, "tools": None if more is None else stored["tools"] + more}

    async def _choose(
        self, request: ModelRequest[Any], tools: dict[str, BaseTool], io: IO, needs: str = ""
    ) -> list[str] | None:
        context = self.recent_context(with_valid_history(request).messages)
        if needs:
            context = [*context, HumanMessage(f"The assistant now lacks a tool for this: {needs}")]
        if not context:
            return None
        descriptions = {name: self.describe(tool) for name, tool in tools.items()}
        prompt = [
            instructions(self.system_prompt, descriptions, self.max_tools),
            *dialogue(conceal(context)),
        ]
        model = self.model or request.model
        answer: Any = None
        for _ in range(self.max_retries + 1):
            try:
                selector = model.with_structured_output(answer_schema(list(tools)))
                answer = await io.ask(selector, prompt, source="tool_selection")
            except OutputParserException as error:
                answer = error.llm_output
            except Exception as error:
                if must_propagate(error) or self.on_parsing_failure == "error":
                    raise
                return self._fall_back(error)
            if (names := valid_names(answer, tools)) is not None:
                names = names[: self.max_tools]
                record(self.name, "selected tools", selected=len(names), offered=len(tools))
                return names
        return self._fall_back(answer)

    def _fall_back(self, answer: object) -> list[str] | None:
        policy: str | list[str] | Callable[[Any], list[str]] = self.on_parsing_failure
        if policy == "error":
            raise ValueError(
                f"{self.name}: selection model returned a malformed response after "
                f"{self.max_retries} retries: {answer!r}"
            )
        cause = type(answer).__name__ if isinstance(answer, Exception) else "malformed"
        record(self.name, "selection failed", logging.WARNING, cause=cause)
        if isinstance(policy, str):
            return None if policy == "all" else []
        return names_option("on_parsing_failure", policy(answer) if callable(policy) else policy)


def _turn_begins(request: ModelRequest[Any]) -> bool:
    return any(map(is_user_message, request.state["messages"][-1:]))
