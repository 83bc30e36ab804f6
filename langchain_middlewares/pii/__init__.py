"""Keep personal data and secrets from models.

`request.py` is the way of one model call: `finding/`, `replacing/`, the call, `restoring/`.
"""

from langchain_middlewares.pii.errors import PIIScanError, UnconcealedCallError
from langchain_middlewares.pii.middleware import PIIMiddleware

__all__ = ["PIIMiddleware", "PIIScanError", "UnconcealedCallError"]
