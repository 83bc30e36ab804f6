"""The refusals. None holds a value."""

from langchain.agents.middleware import PIIDetectionError, PIIMatch

from langchain_middlewares._core.failures import GuardError

MAX_CHARACTERS = 16_000_000
MAX_DEPTH = 100
THE_FIX = (
    "Give it concealed(model), from langchain_middlewares, or list a model that may see "
    "real values in PIIMiddleware(trusted_models=[...])."
)


class PIIScanError(GuardError, ValueError):
    """Content could not be checked for PII, so it was not let through."""


class UnconcealedCallError(GuardError):
    """A model that we cannot reach was about to be sent values that the PII options cover."""


def blocked(pii_type: str, count: int) -> PIIDetectionError:
    """Build LangChain's error with blank matches, since errors end up in logs and traces."""
    return PIIDetectionError(pii_type, [PIIMatch(type=pii_type, value="", start=0, end=0)] * count)
