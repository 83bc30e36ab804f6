"""What stands in for a value."""

import hashlib
import hmac
from collections.abc import Iterable, Mapping
from typing import Any

from langchain.agents.middleware import PIIMatch

from langchain_middlewares._core.options import check_choice
from langchain_middlewares.pii.finding.detector import (
    CONVERSATIONAL_TYPES,
    DEFAULT_TYPES,
    builtin_name,
)
from langchain_middlewares.pii.finding.numbers import digits_of
from langchain_middlewares.pii.finding.text import Text

STRATEGIES = ("block", "redact", "mask", "hash", "pseudonymize")


def strategies_by_type(
    types: Any, strategy: Any, recognizers: Iterable[Any]
) -> tuple[dict[str, Any], Any]:
    """Read `pii_type` and `strategy`. The second result is for types that a detector makes up."""
    chosen = dict(strategy) if isinstance(strategy, Mapping) else {}
    if isinstance(types, Mapping):
        chosen |= types
    elif types is None:
        entities = [builtin_name(e) for source in recognizers for e in source.supported_entities]
        left_out = CONVERSATIONAL_TYPES if strategy == "block" else ()
        types = [*(name for name in DEFAULT_TYPES if name not in left_out), *entities, *chosen]
    names = [types] if isinstance(types, str) else list(types)
    if not names or not all(isinstance(name, str) and name for name in names):
        raise ValueError(f"pii_type must be one or more type names, got {types!r}")
    strays = chosen.keys() - set(names)
    if strays:
        raise ValueError(f"strategy names types that pii_type does not: {sorted(strays)}")
    rest = _checked("redact" if isinstance(strategy, Mapping) else strategy)
    strategies = {name: _checked(chosen[name]) if name in chosen else rest for name in names}
    return strategies, strategies[names[0]] if len(strategies) == 1 else rest


def _checked(strategy: Any) -> Any:
    """Return one of our names, or the function for an `OperatorConfig` of presidio-anonymizer."""
    if not hasattr(strategy, "operator_name"):
        check_choice("strategy", strategy, STRATEGIES)
        return strategy
    # The anonymizer's engine copies the whole text for each match, so we call its operators.
    from presidio_anonymizer.operators import OperatorsFactory, OperatorType

    factory = OperatorsFactory()  # type: ignore[no-untyped-call]
    operator = factory.create_operator_class(strategy.operator_name, OperatorType.Anonymize)
    operator.validate(strategy.params)
    return lambda value, entity: operator.operate(value, {**strategy.params, "entity_type": entity})


def stand_in(match: PIIMatch, strategy: Any, hash_key: bytes | None) -> str:
    """Apply a one-way strategy. Any other is redacted."""
    pii_type, value = match["type"], match["value"]
    if callable(strategy):
        return str(strategy(value, pii_type.upper()))
    if strategy == "mask":
        return _masked(builtin_name(pii_type), Text(value).plain)
    if strategy == "hash":
        data = value.encode(errors="replace")
        digest = hmac.new(hash_key, data, "sha256") if hash_key else hashlib.sha256(data)
        return f"<{pii_type}_hash:{digest.hexdigest()[:8]}>"
    return f"[REDACTED_{pii_type.upper()}]"


def _masked(pii_type: str, value: str) -> str:
    match pii_type:
        case "email":
            domain = value.partition("@")[2]
            return f"****@****.{domain.rpartition('.')[2]}" if "." in domain else "****"
        case "credit_card":
            gap = next((gap for gap in "- " if gap in value), "")
            return f"****{gap}" * 3 + digits_of(value)[-4:]
        case "ip":
            return f"*.*.*.{value.rpartition('.')[2]}" if value.count(".") == 3 else "****"
        case "mac_address":
            return ("**:" if ":" in value else "**-") * 5 + value[-2:]
        case "url":
            return "[MASKED_URL]"
    return "****" + (value[-4:] if len(value) > 4 else "")
