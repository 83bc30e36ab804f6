"""Glob and gitignore patterns, matched a directory at a time.

A walk carries what is left of each pattern, so a file costs one match on its name, a directory
that no pattern reaches is never read, and no run of `**` can backtrack.
"""

import fnmatch
import glob
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from langchain_core.tools import ToolException

_MAX_LENGTH = 1000
_MAX_EXPANSIONS = 256


class Rule(NamedTuple):
    """A pattern, split at its slashes."""

    parts: tuple[str, ...]
    negated: bool = False
    directories_only: bool = False


class Globs:
    """Rules as they apply inside one directory. The last one that matches decides."""

    def __init__(self, rules: tuple[Rule, ...]) -> None:
        self.rules = rules
        self.recursive = tuple(rule for rule in rules if rule.parts[0] == "**")
        here = [r._replace(parts=r.parts[1:]) if r.parts[0] == "**" else r for r in rules]
        self._here = here
        self._final = [rule for rule in reversed(here) if len(rule.parts) == 1]
        self._may_match = _any_of(rule.parts[0] for rule in self._final).match
        self._leads_on = _any_of(rule.parts[0] for rule in here if len(rule.parts) > 1).match

    def matches(self, name: str, is_directory: bool = False) -> bool:
        """Whether the rules select this entry of the directory."""
        if self._may_match(name):
            for rule in self._final:
                applies = is_directory or not rule.directories_only
                if applies and fnmatch.fnmatchcase(name, rule.parts[0]):
                    return not rule.negated
        return False

    def enter(self, name: str) -> Globs:
        """Return the rules that apply inside a subdirectory."""
        if not self._leads_on(name):
            return self._anywhere
        left = []
        for rule, here in zip(self.rules, self._here, strict=True):
            if rule.parts[0] == "**":
                left.append(rule)
            if len(here.parts) > 1 and fnmatch.fnmatchcase(name, here.parts[0]):
                left.append(here._replace(parts=here.parts[1:]))
        return compiled(tuple(dict.fromkeys(reversed(left)))[::-1])

    @cached_property
    def _anywhere(self) -> Globs:
        return compiled(self.recursive)


compiled = lru_cache(maxsize=256)(Globs)


def nfc(text: str) -> str:
    """Compose letters. macOS saves Korean names decomposed, and people type them composed."""
    return unicodedata.normalize("NFC", text)


def gitignore_rules(lines: Iterable[str]) -> Iterator[Rule]:
    """Read lines in the format of `.gitignore`."""
    for line in lines:
        line = re.sub(r"(?<!\\) +$", "", nfc(line))
        pattern = line.removeprefix("!")
        if pattern.strip("/") and not line.startswith("#"):
            anchor = "" if "/" in pattern.rstrip("/") else "**/"
            yield Rule(_split(anchor + pattern), line != pattern, pattern.endswith("/"))


def glob_rules(pattern: str, base: Sequence[str]) -> list[Rule]:
    """Read a model's glob. It starts at `base`, or with a leading slash also at the root."""
    return [
        rule for text in _expand(pattern, "glob") for rule in _rules(text, base, text[0] == "/")
    ]


def include_rules(pattern: str, base: Sequence[str]) -> list[Rule]:
    """Read a model's file filter. With no slash it applies at any depth, and `!` turns it round."""
    wanted = pattern.strip().removeprefix("!")
    rules = [
        rule
        for listed in _expand(wanted, "include")
        for text in {listed, *filter(None, map(str.strip, listed.split(",")))}
        for rule in _rules(text if "/" in text.rstrip("/") else f"**/{text}", base, True)
    ]
    if wanted == pattern.strip():
        return rules
    within = [Rule(_split("/".join((*rule.parts, "**")))) for rule in rules]
    return [Rule(("**", "*")), *(rule._replace(negated=True) for rule in rules + within)]


def _rules(text: str, base: Sequence[str], also_from_root: bool) -> Iterator[Rule]:
    text += "**" if text.endswith("/") else ""
    start = tuple(glob.escape(nfc(name)) for name in base)
    # Brackets are a character class, or part of a name such as `[id].tsx`.
    for reading in {text, re.sub(r"(?<!\\)\[", r"\\[", text)}:
        if parts := _split(reading):
            yield Rule(start + parts)
            if also_from_root:
                yield Rule(parts)


def _expand(pattern: str, kind: str) -> list[str]:
    import bracex

    def invalid(cause: str) -> ToolException:
        return ToolException(f"Invalid {kind} pattern: {cause}.")

    if not 0 < len(pattern.strip()) <= _MAX_LENGTH:
        raise invalid(f"it must have 1 to {_MAX_LENGTH} characters")
    pattern = re.sub(r"\\(?![][{}() ])", "/", nfc(pattern.strip()))  # Windows separators.
    if re.search(r"[\0\r\n]", pattern):
        raise invalid("it holds a line break or a NUL")
    if pattern.count("{") != pattern.count("}"):
        raise invalid("its braces are not balanced")
    try:
        texts = bracex.expand(pattern, keep_escapes=True, limit=_MAX_EXPANSIONS)
    except bracex.ExpansionLimitException, RecursionError:
        raise invalid(f"its braces give more than {_MAX_EXPANSIONS} patterns") from None
    if any(".." in text.split("/") for text in texts):
        raise invalid("'..' is not allowed. Use `path` to choose the directory")
    return [text for text in texts if text]


def _split(pattern: str) -> tuple[str, ...]:
    """Split into `fnmatch` patterns, with no `**` at the end or next to another."""
    pattern = re.sub(
        r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", pattern
    )
    parts: list[str] = []
    for part in pattern.split("/"):
        if part not in ("", ".") and not (part == "**" and parts[-1:] == ["**"]):
            parts.append(part)
    return (*parts, "*") if parts[-1:] == ["**"] else tuple(parts)


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, set(patterns))) or "(?!)")
