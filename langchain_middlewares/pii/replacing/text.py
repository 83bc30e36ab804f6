"""Put a placeholder or a marker in place of each value, for all the policies in a list."""

from collections import Counter
from typing import Any

from langchain.agents.middleware import PIIMatch

from langchain_middlewares.pii.content import Edit, Walker, edited
from langchain_middlewares.pii.errors import blocked
from langchain_middlewares.pii.finding.detector import merged
from langchain_middlewares.pii.finding.glued import glued_to
from langchain_middlewares.pii.finding.text import MARKER, compiled
from langchain_middlewares.pii.policy import Policies, Policy, Surface
from langchain_middlewares.pii.thread.state import Thread

EDITED = "pii_edited"
"""On a signed reasoning block whose text we changed: its provider would now refuse it."""

_SHORTEST_MARKER = 4
_LONGEST_MARKER = 80


class Rules:
    """Which policy has the say over each type, on one surface.

    With `one_way_only`, values that get pseudonyms are left as they are: that is for the record.
    """

    def __init__(
        self, thread: Thread, policies: Policies, surface: Surface, *, one_way_only: bool = False
    ) -> None:
        self.thread, self.surface, self._one_way_only = thread, surface, one_way_only
        self.policies = [
            policy
            for policy in policies
            if surface in policy.one_way_surfaces
            or (surface in policy.pseudonym_surfaces and not one_way_only)
        ]
        self._owners: dict[str, Policy | None] = {}

    def owner(self, pii_type: str) -> Policy | None:
        """Return the strictest policy that covers a type here, so that list order is no matter."""
        if pii_type not in self._owners:
            self._owners[pii_type] = self._strictest(pii_type)
        return self._owners[pii_type]

    def detected(self, text: str, label: str = "") -> list[PIIMatch]:
        """Return what the detectors find, of the types that are covered here."""
        finder = self.thread.finder
        found = [match for policy in self.policies for match in finder.detect(policy, text, label)]
        return self.covered(text, found)

    def recalled(self, text: str) -> list[PIIMatch]:
        """Return the covered values that the thread has seen before."""
        return self.not_allowed(self.covered(text, self.thread.finder.recall(text)))

    def not_allowed(self, recalled: list[PIIMatch]) -> list[PIIMatch]:
        """Apply `allow` to what comes from memory, such as a part of a name."""
        kept = []
        for match in recalled:
            owner = self.owner(match["type"])
            if owner and not owner.detector.allows(match):
                kept.append(match)
        return kept

    def covered(self, text: str, matches: list[PIIMatch]) -> list[PIIMatch]:
        """Keep the matches that are to be replaced."""
        return [m for m in matches if self.owner(m["type"]) and not _is_in_marker(text, m)]

    def _strictest(self, pii_type: str) -> Policy | None:
        candidates = [policy for policy in self.policies if pii_type in policy.strategies]
        if not any(pii_type in policy.strategies for policy in self.thread.policies):
            candidates = [p for p in self.policies if p.is_opaque or p.known_values]
        candidates = [policy for policy in candidates if policy.covers(self.surface, pii_type)]
        one_way = [policy for policy in candidates if policy.is_one_way(pii_type)]
        blocking = [policy for policy in one_way if policy.strategy(pii_type) == "block"]
        ranked = blocking + one_way + ([] if self._one_way_only else candidates)
        return ranked[0] if ranked else None


class Scanner(Walker):
    """Gathers what the detectors find, and changes nothing."""

    def __init__(self, rules: Rules, found: list[PIIMatch]) -> None:
        self._rules, self._found = rules, found

    def text(self, text: str, label: str = "") -> str:
        """Note the values in a text."""
        self._found += merged(text, self._rules.detected(text, label))
        return text


class Replacer(Walker):
    """Replaces each value. `counts` tallies them by type.

    Unless it `may_block`, a value whose strategy is `"block"` is redacted.
    """

    def __init__(self, rules: Rules, counts: Counter[str], *, may_block: bool = False) -> None:
        self.rules, self._counts, self._may_block = rules, counts, may_block

    def text(self, text: str, label: str = "") -> str:
        """Replace the values in a text."""
        detected = self.rules.detected(text, label)
        recalled = self.rules.recalled(text)
        if recalled:
            detected += glued_to(recalled, text, lambda rest: self.rules.detected(rest, label))
        self.check(detected)
        found = detected + recalled
        return edited(text, self.edits(text, found)) if found else text

    def signed(self, block: dict[str, Any]) -> dict[str, Any]:
        """Mark a block that had to be changed, so that it is left out of requests."""
        changed = self.block(block)
        return block if changed is block else {**changed, EDITED: True}

    def check(self, matches: list[PIIMatch]) -> None:
        """Raise if a value's strategy is `"block"`."""
        if not self._may_block:
            return
        for pii_type, count in Counter(match["type"] for match in matches).items():
            owner = self.rules.owner(pii_type)
            if owner and owner.strategy(pii_type) == "block":
                raise blocked(pii_type, count)

    def edits(self, text: str, found: list[PIIMatch]) -> list[Edit]:
        """Return what takes the place of each match."""
        edits = []
        for match in merged(text, found):
            owner = self.rules.owner(match["type"])
            assert owner is not None
            if owner.is_one_way(match["type"]):
                replacement = self._marker(owner, text, match)
            else:
                replacement = self.rules.thread.placeholder(match)
            self._counts[match["type"]] += 1
            edits.append((match["start"], match["end"], replacement))
        return edits

    def _marker(self, owner: Policy, text: str, match: PIIMatch) -> str:
        marker = owner.replace(match)
        if self.rules.surface is Surface.TOOL_RESULTS and len(marker) >= _SHORTEST_MARKER:
            self.rules.thread.add_marker(marker)
        return f'"{marker}"' if _is_json_number(text, match) else marker


class SparingArguments(Replacer):
    """For a model's output, whose calls must run as written."""

    def arguments(self, args: Any, tool: str | None) -> Any:
        """Leave them."""
        return args


def _is_in_marker(text: str, match: PIIMatch) -> bool:
    """A loose pattern may match in an earlier replacement, and a second pass must be harmless."""
    start, end = match["start"], match["end"]
    earliest, latest = max(0, end - _LONGEST_MARKER), start + _LONGEST_MARKER
    for marker in compiled(MARKER).finditer(text, earliest, latest):
        if marker.start() <= start and end <= marker.end():
            return True
    return False


def _is_json_number(text: str, match: PIIMatch) -> bool:
    start = match["start"]
    return match["value"].isdigit() and bool(
        compiled(r'(?<!\\)": ?\Z').search(text, max(0, start - 3), start)
    )
