"""Check a tool's arguments against a JSON schema, with no network."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema import ValidationError


def schema_errors(args: dict[str, Any], schema: dict[str, Any]) -> list[ValidationError]:
    """Return what is wrong with `args`. A reference to another document is a `ValueError`."""
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    validator = validator_for(schema)(schema, registry=Registry())  # The default one downloads.
    try:
        return list(validator.iter_errors(args))
    except Unresolvable as error:
        raise ValueError(f"The schema refers to {error.ref!r}, which is not part of it.") from None


def describe(error: ValidationError) -> str:
    """Name the argument and its fault."""
    return f"{'.'.join(map(str, error.path)) or 'args'}: {error.message}"
