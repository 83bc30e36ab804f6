"""The two refusals. Neither holds a value."""

from langchain.agents.middleware import PIIDetectionError, PIIMatch

from langchain_middlewares._core.failures import GuardError

MAX_CHARACTERS = 16_000_000
MAX_DEPTH = 100


class PIIScanError(GuardError, ValueError):
    """Content could not be checked for PII, so it was not let through."""


def blocked(pii_type: str, count: int) -> PIIDetectionError:
    """Build LangChain's error with blank matches, since errors end up in logs and traces."""
    return PIIDetectionError(pii_type, [PIIMatch(type=pii_type, value="", start=0, end=0)] * count)
