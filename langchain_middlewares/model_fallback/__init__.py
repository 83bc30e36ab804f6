"""Other models to try when one fails."""

from langchain_middlewares.model_fallback.middleware import ModelFallbackMiddleware

__all__ = ["ModelFallbackMiddleware"]
