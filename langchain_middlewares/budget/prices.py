"""What a model call costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages.ai import UsageMetadata

from langchain_middlewares._core.options import check_number


@dataclass(frozen=True, kw_only=True)
class Price:
    """US dollars for a million tokens. Cached tokens cost as much as `input` unless given."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_number(name, value, optional=name.startswith("cache"))


class PriceList:
    """The user's prices by model name, and behind them those that genai-prices bundles."""

    def __init__(self, own: Mapping[str, Price]) -> None:
        if not isinstance(own, Mapping) or not all(isinstance(p, Price) for p in own.values()):
            raise TypeError(f"prices maps model names to Price(...), got {own!r}")
        self._own = dict(own)
        _bundled_cost("gpt-4o", "openai", {})  # Load the data now, not on an event loop.

    def cost(self, model: str, provider: str | None, usage: UsageMetadata) -> float | None:
        """Return a call's cost in dollars, or `None` if the model has no price."""
        details: Mapping[str, Any] = usage.get("input_token_details", {})
        # Providers prefix or split these keys by service tier and by cache lifetime.
        read = sum(n or 0 for key, n in details.items() if key.endswith("cache_read"))
        written = details.get("cache_creation") or sum(
            n or 0 for key, n in details.items() if key.startswith("ephemeral_")
        )
        sent = max(usage["input_tokens"], read + written)
        if price := self._own.get(model):
            return (
                (sent - read - written) * price.input
                + read * (price.input if price.cache_read is None else price.cache_read)
                + written * (price.input if price.cache_write is None else price.cache_write)
                + usage["output_tokens"] * price.output
            ) / 1e6
        tokens = {
            "input_tokens": sent,
            "output_tokens": usage["output_tokens"],
            "cache_read_tokens": read,
            "cache_write_tokens": written,
        }
        return _bundled_cost(model, provider, tokens)


def _bundled_cost(model: str, provider: str | None, tokens: dict[str, int]) -> float | None:
    from genai_prices import Usage, calc_price

    # An OpenAI client may be pointed at another maker's model.
    for provider_id in (provider, None):
        try:
            return float(calc_price(Usage(**tokens), model, provider_id=provider_id).total_price)
        except LookupError:
            continue
    return None
