"""Show the model only the tools that a turn needs."""

from langchain_middlewares.tool_selector.middleware import LLMToolSelectorMiddleware

__all__ = ["LLMToolSelectorMiddleware"]
