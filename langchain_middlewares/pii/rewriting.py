"""Turn the matches in one text into replacements, for all the PII middlewares in a list."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from langchain.agents.middleware import PIIMatch

from langchain_middlewares.pii.errors import blocked
from langchain_middlewares.pii.finding.detector import (
    LONGEST_UNKNOWN_VALUE,
    Detector,
    merged,
    unfinished_from,
)
from langchain_middlewares.pii.finding.text import MARKER, compiled
from langchain_middlewares.pii.pseudonyms import Vault

type Edit = tuple[int, int, str]

_OPAQUE_STEP = 32  # A language model is too slow to run for every token.


class Policy(NamedTuple):
    """What one middleware asks for. `find` and `replace` are its overridable methods."""

    serial: int
    detector: Detector
    find: Callable[[str], list[PIIMatch]]
    replace: Callable[[PIIMatch], str]
    strategies: dict[str, Any]
    fallback: Any
    surfaces: frozenset[str]
    is_opaque: bool

    def strategy(self, pii_type: str) -> Any:
        """Return the strategy for a type, which a custom detector may have named itself."""
        return self.strategies.get(pii_type, self.fallback)


def edited(text: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """Return `text[start:end]` with sorted edits made."""
    parts: list[str] = []
    for left, right, replacement in edits:
        if left >= start:
            parts += text[start:left], replacement
        start = max(start, right)
    return "".join([*parts, text[start:end]])


def _outside_markers(text: str, matches: list[PIIMatch]) -> list[PIIMatch]:
    """Drop what a loose pattern finds in an earlier replacement, so a second pass is harmless."""
    markers = [marker.span() for marker in compiled(MARKER).finditer(text)]
    if not markers:
        return matches
    starts = [start for start, _ in markers]
    return [
        match
        for match in matches
        if not (index := bisect_right(starts, match["start"]))
        or match["end"] > markers[index - 1][1]
    ]


class Rewriter:
    """Applies some policies together. `counts` tallies what it replaced, by type."""

    def __init__(self, policies: Sequence[Policy], vault: Vault | None, counts: Counter[str]):
        self._policies, self._vault, self._counts = policies, vault, counts

    def conceal(self, text: str, *, may_block: bool) -> str:
        """Replace each value in a text that is bound for a model."""
        return self._concealed(text, *self._find(text), may_block)

    def pseudonymize(self, text: str) -> str:
        """Replace only the values that can be restored."""
        found, owners = self._find(text)
        found = [match for match in found if self._strategy(owners, match) == "pseudonymize"]
        return self._concealed(text, found, owners, may_block=False)

    def _concealed(
        self, text: str, found: list[PIIMatch], owners: dict[str, Policy], may_block: bool
    ) -> str:
        if vault := self._vault:
            for match in merged(text, found):
                if self._strategy(owners, match) == "pseudonymize":
                    evident = not owners[match["type"]].is_opaque and self._is_found_alone(match)
                    vault.placeholder(match, self_evident=evident)
            found += _outside_markers(text, list(vault.literals_in(text)))
        return edited(text, self._edits(text, found, owners, may_block)) if found else text

    def _is_found_alone(self, match: PIIMatch) -> bool:
        return any(other["value"] == match["value"] for other in self._find(match["value"])[0])

    def present(self, text: str, start: int = 0, *, final: bool = True) -> tuple[str, int]:
        """Rewrite a model's text from `start` for the user. Return it, and where it stops."""
        end = len(text) if final else self._undecided_from(text, start)
        if end <= start:
            return "", start
        rest = text[start:]
        may_find = any(p.is_opaque or p.detector.may_find(rest) for p in self._policies)
        found, owners = self._find(text) if may_find else ([], {})
        found = [match for match in found if self._strategy(owners, match) != "pseudonymize"]
        known = self._vault.placeholders_in(text, start) if self._vault else ()
        restored = [(left, right, value) for left, right, value in known if value is not None]
        spans = [(m["start"], m["end"]) for m in found] + [edit[:2] for edit in restored]
        for left, right in sorted(spans, reverse=True):
            if left < end < right:
                end = max(start, left)
        found = [match for match in found if start < match["end"] <= end]
        edits = self._edits(text, found, owners, may_block=True)
        edits += [edit for edit in restored if edit[1] <= end]
        return edited(text, sorted(edits), start, end), end

    def _undecided_from(self, text: str, start: int) -> int:
        positions = [policy.detector.undecided_from(text, start) for policy in self._policies]
        if any(policy.is_opaque for policy in self._policies):
            decided = len(text) - LONGEST_UNKNOWN_VALUE
            positions.append(decided if decided >= start + _OPAQUE_STEP else start)
        if self._vault:
            positions.append(unfinished_from(text, self._vault.shape, start))
        return min(positions)

    def _find(self, text: str) -> tuple[list[PIIMatch], dict[str, Policy]]:
        found: list[PIIMatch] = []
        owners: dict[str, Policy] = {}
        for policy in self._policies:
            for match in policy.find(text):
                found.append(match)
                if match["type"] not in owners or policy.strategy(match["type"]) == "block":
                    owners[match["type"]] = policy
        return _outside_markers(text, found) if found else found, owners

    @staticmethod
    def _strategy(owners: dict[str, Policy], match: PIIMatch) -> Any:
        owner = owners.get(match["type"])
        return owner.strategy(match["type"]) if owner else "pseudonymize"  # A known literal.

    def _edits(
        self, text: str, found: list[PIIMatch], owners: dict[str, Policy], may_block: bool
    ) -> list[Edit]:
        refused = [m["type"] for m in found if may_block and self._strategy(owners, m) == "block"]
        if refused:
            raise blocked(refused[0], refused.count(refused[0]))
        edits = []
        for match in merged(text, found):
            if self._strategy(owners, match) != "pseudonymize":
                replacement = owners[match["type"]].replace(match)
            elif self._vault:
                replacement = self._vault.placeholder(match, self_evident=True)
            else:
                continue
            self._counts[match["type"]] += 1
            if _is_json_number(text, match):
                replacement = f'"{replacement}"'
            edits.append((match["start"], match["end"], replacement))
        return edits


def _is_json_number(text: str, match: PIIMatch) -> bool:
    start = match["start"]
    return match["value"].isdigit() and bool(
        compiled(r'(?<!\\)": ?\Z').search(text, max(0, start - 3), start)
    )
