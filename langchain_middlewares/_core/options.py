"""Constructor checks, so that a wrong option fails before any run."""

from collections.abc import Collection


def check_count(name: str, value: object, minimum: int = 0, *, optional: bool = False) -> None:
    """Require a whole number of at least `minimum`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    check_number(name, value, minimum)


def check_number(name: str, value: object, minimum: float = 0, *, optional: bool = False) -> None:
    """Require a number of at least `minimum`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not value >= minimum:  # Also refuses NaN.
        raise ValueError(f"{name} must be >= {minimum}, got {value!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Require one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Invalid {name}: {value!r}. Must be one of {tuple(choices)}")


def check_text(name: str, value: object, *, optional: bool = False) -> None:
    """Require a string."""
    if not isinstance(value, str) and not (value is None and optional):
        raise TypeError(f"{name} must be a string, got {value!r}")
