"""How much a model can be sent."""


def window_of(model: object) -> int | None:
    """Return the input tokens that `model` accepts, if its profile says."""
    window = (getattr(model, "profile", None) or {}).get("max_input_tokens")
    return window if isinstance(window, int) and window > 0 else None
