"""Which tool may receive which values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from langchain_core.messages import BaseMessage, ToolCall
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_middlewares._core.record.history import rounds
from langchain_middlewares._core.tool_names import Tool, name_of
from langchain_middlewares.pii.content import text_of
from langchain_middlewares.pii.policy import Policies
from langchain_middlewares.pii.thread.pseudonyms import label_of
from langchain_middlewares.pii.thread.state import Thread

OTHER_TOOLS = "*"


def tool_types_option(option: Mapping[str, Iterable[str]] | None) -> dict[str, frozenset[str]]:
    """Read `tool_types`, giving the labels of the placeholders that each tool may receive."""
    if not isinstance(option, Mapping | None):
        raise TypeError(f"tool_types must be a dict from tool names to PII types, got {option!r}")
    return {
        name_of(tool): frozenset(map(label_of, [types] if isinstance(types, str) else types))
        for tool, types in (option or {}).items()
    }


class ToolAccess:
    """The rules for the calls of one reply.

    Args:
        thread: Has the rules of the agent, and of those that it runs inside.
        histories: Where to look for the calls that read a value.
        tools: The tools on offer.
        answers: Gives the names of tools that only stand for structured output.
    """

    def __init__(
        self,
        thread: Thread,
        histories: Sequence[Sequence[BaseMessage]],
        tools: Sequence[Tool],
        answers: Callable[[], Sequence[str]] = tuple,
    ) -> None:
        self._threads, self._histories, self._tools = [thread, *thread.outer], histories, tools
        self.answers = cache(answers)

    def allows(self, tool: str | None, label: str) -> bool:
        """Whether a tool may receive values of a type, wherever they came from."""
        verdicts = {_verdict(thread.policies, tool, label) for thread in self._threads} - {None}
        return all(verdicts) if verdicts else label != "SECRET"

    def source_test(self, tool: str | None, args: Callable[[], Any]) -> Callable[[str], bool]:
        """Return a test of whether a call takes a value back to where it was read."""

        @cache
        def results() -> str:
            return "\n".join(self._results_from_same_place(tool, args()))

        return cache(lambda value: value in results())

    def _results_from_same_place(self, tool: str | None, args: Any) -> Iterator[str]:
        shared = self._naming_arguments(tool, args)
        for history in self._histories:
            for message, results in rounds(history):
                for call in message.tool_calls:
                    if call["id"] in results and (call["name"] == tool or _shares(call, shared)):
                        yield text_of(results[call["id"]])

    def _naming_arguments(self, tool: str | None, args: Any) -> dict[str, Any]:
        """Return the arguments that could name a place. A model can make up any that it likes."""
        declared = next((_parameters(t) for t in self._tools if name_of(t) == tool), {})
        return {
            name: value
            for name, value in (args.items() if isinstance(args, dict) else ())
            if name in declared
            and value
            and value is not True
            and str(value).strip()
            and value != declared[name].get("default")
        }


def _verdict(policies: Policies, tool: str | None, label: str) -> bool | None:
    """Return what one agent's `tool_types` say, or `None` if they do not cover the tool."""
    for name in (tool, OTHER_TOOLS):
        named = [p.tool_types[name] for p in policies if name and name in p.tool_types]
        if named:
            return any(label in labels for labels in named)
    return None


def _shares(call: ToolCall, arguments: Mapping[str, Any]) -> bool:
    return any(call["args"].get(name) == value for name, value in arguments.items())


def _parameters(tool: Tool) -> dict[str, Any]:
    if not isinstance(tool, BaseTool) and "input_schema" in tool:
        return dict(tool["input_schema"].get("properties", {}))
    function = convert_to_openai_tool(tool).get("function", {})
    return dict(function.get("parameters", {}).get("properties", {}))
