"""Show the model less than state holds: clear old tool results, or apply your own edits."""

from langchain.agents.middleware.context_editing import ContextEdit

from langchain_middlewares.context_editing.clearing import ClearToolUsesEdit
from langchain_middlewares.context_editing.middleware import ContextEditingMiddleware

__all__ = ["ClearToolUsesEdit", "ContextEdit", "ContextEditingMiddleware"]
