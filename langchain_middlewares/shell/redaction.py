"""Apply LangChain's redaction rules to a window of a command's output."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import PIIMatch, RedactionRule
from langchain.agents.middleware.shell_tool import (  # type: ignore[attr-defined]
    ResolvedRedactionRule,
)

from langchain_middlewares._core.options import check_choice

type Findings = dict[str, list[dict[str, Any]]]
type Rule = ResolvedRedactionRule


def resolve_rules(rules: Iterable[RedactionRule]) -> list[Rule]:
    """Check the rules and make them ready to apply."""
    resolved = []
    for rule in rules:
        if not isinstance(rule, RedactionRule):
            raise TypeError(f"redaction_rules must hold RedactionRule objects, got {rule!r}")
        check_choice("strategy", rule.strategy, ("block", "redact", "mask", "hash"))
        ready = rule.resolve()
        if rule.detector is None:
            ready = replace(ready, detector=partial(_in_any_script, ready.detector))
        resolved.append(ready)
    return resolved


def _in_any_script(detect: Callable[[str], list[PIIMatch]], text: str) -> list[PIIMatch]:
    """The stock detectors need a word boundary, and see none in `kim@example.com으로`."""
    matches = detect(text.encode("ascii", "replace").decode())
    return [{**match, "value": text[match["start"] : match["end"]]} for match in matches]


def without_values(matches: Iterable[PIIMatch]) -> list[dict[str, Any]]:
    """Describe matches for an artifact, which is stored in checkpoints and sent to traces."""
    return [{**match, "value": ""} for match in matches]


def redact(rules: list[Rule], text: str, start: int, end: int, findings: Findings) -> str:
    """Return `text[start:end]` redacted. The rules see it all, so no edge hides half a secret."""
    for rule in rules:
        redacted, matches = rule.apply(text)
        if matches:
            findings.setdefault(rule.pii_type, []).extend(without_values(matches))
            start, end = (_moved(edge, rule, text, matches) for edge in (start, end))
            text = redacted
    return text[start:end]


def _moved(edge: int, rule: Rule, text: str, matches: list[PIIMatch]) -> int:
    """Return where a position lands after redaction. One inside a match goes to its end."""
    earlier = [match for match in matches if match["start"] < edge]
    partly_redacted, _ = replace(rule, detector=lambda _: earlier).apply(text)
    return max([edge, *(match["end"] for match in earlier)]) + len(partly_redacted) - len(text)
