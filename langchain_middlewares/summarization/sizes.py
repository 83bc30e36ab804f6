"""Read the `trigger` and `keep` options."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_middlewares._core.options import check_choice


class Size(NamedTuple):
    """Tokens, a share of the window and messages. Zero means that a measure is not used."""

    tokens: int = 0
    fraction: float = 0
    messages: int = 0

    def in_tokens(self, window: int | None) -> int:
        """Return the larger of `tokens` and `fraction`, as tokens."""
        share = max(1, int(self.fraction * window)) if self.fraction and window else 0
        return max(self.tokens, share)


def read_size(option: str, given: Any) -> Size:
    """Read a pair such as `("tokens", 4000)`."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError(f"{option} takes pairs such as ('tokens', 4000), got {given!r}")
    return _checked(option, {given[0]: given[1]})


def read_trigger(given: Any) -> list[Size]:
    """Read a pair, a dict whose measures must all be reached, or a list of alternatives."""
    is_pair = isinstance(given, list) and given and isinstance(given[0], str)  # As JSON has it.
    return [
        _checked("trigger", clause) if isinstance(clause, Mapping) else read_size("trigger", clause)
        for clause in (given if isinstance(given, list) and not is_pair else [given])
    ]


def _checked(option: str, measures: Mapping[str, Any]) -> Size:
    if not measures:
        raise ValueError(f"A {option} clause needs at least one of {Size._fields}")
    for name, value in measures.items():
        check_choice(f"{option} measure", name, Size._fields)
        if name == "fraction":
            valid, wanted = isinstance(value, int | float) and 0 < value <= 1, "above 0, up to 1"
        else:
            valid, wanted = isinstance(value, int) and value > 0, "a whole number greater than 0"
        if not valid or isinstance(value, bool):
            raise ValueError(f"{option}: {name} must be {wanted}, got {value!r}")
    return Size(**measures)
