"""What one `PIIMiddleware` asks for: which types, on which surfaces, and for which models."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import count
from typing import Any

from langchain.agents.middleware import PIIMatch
from langchain_core.messages import BaseMessage

from langchain_middlewares._core.boundary.calls import SOURCE_KEY
from langchain_middlewares.pii.finding.detector import Detector
from langchain_middlewares.pii.trust import TrustedModels

type KnownValues = Callable[[Any], Mapping[str, str | Iterable[str] | None] | None]
type Policies = tuple[Policy, ...]


class Surface(StrEnum):
    """Where a text stands, as the `apply_to_*` options see it."""

    INPUT = "input"
    REPLIES = "replies"
    """What a model wrote, and what a middleware made from the history, such as a summary."""
    TOOL_RESULTS = "tool results"
    SYSTEM_PROMPT = "system prompt"
    OUTPUT = "output"


def surface_of(message: BaseMessage) -> Surface:
    """Return the surface of a message in a history."""
    if message.type == "tool":
        return Surface.TOOL_RESULTS
    if message.type == "ai" or SOURCE_KEY in message.additional_kwargs:
        return Surface.REPLIES
    return Surface.INPUT


@dataclass(frozen=True, eq=False)
class Policy:
    """`find` and `replace` lead to the middleware's overridable methods."""

    detector: Detector
    find: Callable[[str, str], list[PIIMatch]]
    replace: Callable[[PIIMatch], str]
    strategies: dict[str, Any]
    fallback: Any
    """The strategy of a type that a custom detector or `known_values` names itself."""
    one_way_surfaces: frozenset[Surface]
    pseudonym_surfaces: frozenset[Surface]
    is_opaque: bool
    """Whether it runs code whose values have no known shape, and which may be slow."""
    hash_key: bytes | None
    known_values: KnownValues | None
    trusted: TrustedModels
    tool_types: dict[str, frozenset[str]]
    serial: int = field(default_factory=count().__next__)

    def strategy(self, pii_type: str) -> Any:
        """Return the strategy for a type."""
        return self.strategies.get(pii_type, self.fallback)

    def is_one_way(self, pii_type: str) -> bool:
        """Whether this type's values are never restored."""
        return bool(self.strategy(pii_type) != "pseudonymize")

    def covers(self, surface: Surface, pii_type: str) -> bool:
        """Whether values of this type are replaced on a surface."""
        if self.is_one_way(pii_type):
            return surface in self.one_way_surfaces
        return surface in self.pseudonym_surfaces


def surfaces(
    strategies: Sequence[Any],
    *,
    input: bool,
    output: bool,
    tool_results: bool,
    system_prompt: bool | None,
) -> tuple[frozenset[Surface], frozenset[Surface]]:
    """Read the `apply_to_*` options: where one-way strategies apply, and where pseudonyms do."""
    one_way = {
        Surface.INPUT: input,
        Surface.REPLIES: input,
        Surface.TOOL_RESULTS: tool_results,
        Surface.SYSTEM_PROMPT: bool(system_prompt),
        Surface.OUTPUT: output,
    }
    pseudonyms = {
        Surface.INPUT: input,
        Surface.REPLIES: True,  # A restored value must not go back to the model.
        Surface.TOOL_RESULTS: tool_results,
        Surface.SYSTEM_PROMPT: system_prompt is not False,
    }
    has_one_way = any(strategy != "pseudonymize" for strategy in strategies)
    has_pseudonyms = "pseudonymize" in strategies
    return (
        frozenset(surface for surface, is_on in one_way.items() if is_on and has_one_way),
        frozenset(surface for surface, is_on in pseudonyms.items() if is_on and has_pseudonyms),
    )


def pseudonymizes(policies: Sequence[Policy]) -> bool:
    """Whether any of them makes placeholders."""
    return any(policy.pseudonym_surfaces for policy in policies)


def cleans(policies: Sequence[Policy], surface: Surface) -> bool:
    """Whether any of them has a one-way strategy on a surface."""
    return any(surface in policy.one_way_surfaces for policy in policies)
