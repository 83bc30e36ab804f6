"""Keep personal data and secrets from models."""

from langchain_middlewares.pii.errors import PIIScanError, UnconcealedCallError
from langchain_middlewares.pii.middleware import PIIMiddleware

__all__ = ["PIIMiddleware", "PIIScanError", "UnconcealedCallError"]
