"""How much a model can be sent."""

from langchain_middlewares._core.memo import Memo
from langchain_middlewares._core.providers.errors import stated_window

_learned: Memo[int] = Memo()


def window_of(model: object) -> int | None:
    """Return the input tokens that `model` accepts, by its profile, settings or last overflow."""
    profile = getattr(model, "profile", None) or {}
    windows = [profile.get("max_input_tokens"), _ollama_window(model), _learned.get(id(model))]
    return min(filter(None, map(_positive, windows)), default=None)


def learn_window(model: object, error: BaseException) -> None:
    """Remember the window that an overflow states, for as long as this model object lives."""
    window = stated_window(error)
    if window:
        _learned.put(model, window)


def _ollama_window(model: object) -> int:
    """Past `num_ctx`, which the reply shares, Ollama drops the start and reports no error."""
    context = _positive(getattr(model, "num_ctx", None))
    reply = _positive(getattr(model, "num_predict", None))
    return context - min(reply, context // 2)


def _positive(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 0
