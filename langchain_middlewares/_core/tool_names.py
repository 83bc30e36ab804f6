"""Tool names in options: a misspelt one must not silently switch a guard off."""

import logging
import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.tools import BaseTool

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.log import emit

Tool = BaseTool | dict[str, Any]

MORE_TOOLS = "request_more_tools"
"""The selector's own tool, which the emulator leaves real."""


def name_of(tool: Tool | str) -> str:
    """Return the name of a tool, of a provider's tool dict, or the name itself."""
    if isinstance(tool, str):
        return tool
    if isinstance(tool, dict):
        return str(tool.get("function", tool).get("name") or tool.get("type", ""))
    return tool.name


def names_option(option: str, tools: Iterable[BaseTool | str]) -> list[str]:
    """Read an option that lists tools or their names."""
    if not isinstance(tools, str | BaseTool):
        tools = list(tools)
        if all(isinstance(tool, str | BaseTool) for tool in tools):
            return [name_of(tool) for tool in tools]
    raise TypeError(f"{option} must be a list of tools or tool names, got {tools!r}")


def is_pattern(name: str) -> bool:
    """Whether a name in an option is a glob pattern."""
    return any(sign in name for sign in "*?[")


def all_tools(request: ModelRequest[Any]) -> list[Tool]:
    """Return the tools as the outermost member saw them. Call this before withdrawing any."""
    step = current_step()
    if step.tools is None:
        step.tools = request.tools
    return step.tools


class NameCheck:
    """Compares the names in one option with an agent's tools."""

    def __init__(
        self,
        owner: str,
        option: str,
        names: Iterable[str],
        *,
        exempt: Iterable[str] = (),
        has_patterns: bool = False,
    ) -> None:
        self._owner, self._option = owner, option
        self._names = frozenset(names)
        self._has_patterns = has_patterns
        self._listed = self._names.union(exempt)
        self._logged: set[str] = set()
        self._passed: frozenset[str] | None = None

    def __call__(self, tools: Iterable[Tool]) -> None:
        """Raise for a near miss of an unlisted tool, and log any other unknown name once."""
        if not self._names:
            return
        task = current_step().task
        present = frozenset([*map(name_of, tools), *(task.tool_names() if task else ())])
        if present == self._passed:
            return
        for name in sorted(self._names - present):
            is_glob = self._has_patterns and is_pattern(name)
            if is_glob and any(fnmatchcase(other, name) for other in present):
                continue
            for other in sorted(present - self._listed):
                if not is_glob and _nearly_equal(name, other):
                    raise MisconfiguredError(
                        f"{self._owner}: {self._option} names {name!r}, but the agent has no "
                        f"such tool. Did you mean {other!r}?"
                    )
            if name not in self._logged:  # Not an error, because tools can be added later.
                self._logged.add(name)
                emit(self._owner, "unknown tool", logging.WARNING, tool=name)
        self._passed = present


def _nearly_equal(first: str, second: str) -> bool:
    """Whether two names differ by at most one typo, case and separators aside."""
    a, b = (
        re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
        for name in (first, second)
    )
    for _ in range(2):  # Drop the common start, then the common end.
        while a and a[:1] == b[:1]:
            a, b = a[1:], b[1:]
        a, b = a[::-1], b[::-1]
    return max(len(a), len(b)) <= 1 or (len(a) == 2 and a == b[::-1])
