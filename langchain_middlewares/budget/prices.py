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
        self._deployments: dict[str, str] = {}
        _bundled_cost("gpt-4o", "openai", {})  # Load the data now, not on an event loop.

    def name_of(self, model: str, provider: str | None) -> str | None:
        """Return the name to price a call by, or `None` if only its reply can tell."""
        if provider != "azure" or model in self._own:
            return model
        return self._deployments.get(model)

    def learn(self, model: str, provider: str | None, served: str | None) -> None:
        """Azure is asked for a deployment, and replies with the model that it stands for."""
        if provider == "azure" and served:
            self._deployments[model] = served

    def cost(self, model: str, provider: str | None, usage: UsageMetadata) -> float | None:
        """Return a call's cost in dollars, or `None` if the model has no price."""
        units = _units(usage)
        price = self._own.get(model)
        if price is None:
            return _bundled_cost(model, provider, units)
        read, written = units["cache_read_tokens"], units["cache_write_tokens"]
        tokens = (
            (units["input_tokens"] - read - written) * price.input
            + read * (price.input if price.cache_read is None else price.cache_read)
            + written * (price.input if price.cache_write is None else price.cache_write)
            + units["output_tokens"] * price.output
        ) / 1e6
        if not units["web_searches"]:
            return tokens
        searches = _bundled_cost(model, provider, {"web_searches": units["web_searches"]})
        return tokens + (searches or 0.0)


def _units(usage: Mapping[str, Any]) -> dict[str, int]:
    """Restate LangChain's usage in the units of genai-prices."""
    details = usage.get("input_token_details", {})

    def count(kind: str) -> int:
        # OpenAI's client puts the service tier in front of a key.
        return sum(tokens or 0 for key, tokens in details.items() if key.endswith(kind))

    read, for_an_hour = count("cache_read"), count("ephemeral_1h_input_tokens")
    written = max(count("cache_creation"), count("ephemeral_5m_input_tokens") + for_an_hour)
    sent = max(usage["input_tokens"], read + written)
    heard = min(count("audio"), sent - written)
    spoken = usage.get("output_token_details", {}).get("audio") or 0
    return {
        "input_tokens": sent,
        "output_tokens": max(usage["output_tokens"], spoken),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": for_an_hour,
        "input_audio_tokens": heard,
        "output_audio_tokens": spoken,
        # No client says how much of the audio was cached, so assume the least that adds up.
        "cache_audio_read_tokens": max(heard + read + written - sent, 0),
        "cache_audio_write_tokens": 0,
        "web_searches": usage.get("web_searches", 0),
    }


def _bundled_cost(model: str, provider: str | None, units: dict[str, int]) -> float | None:
    from genai_prices import Usage, calc_price

    # An OpenAI client may be pointed at another maker's model.
    for provider_id in (provider, None):
        try:
            return float(calc_price(Usage(**units), model, provider_id=provider_id).total_price)
        except LookupError:
            continue
    return None
