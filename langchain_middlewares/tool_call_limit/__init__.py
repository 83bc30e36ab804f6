"""A cap on tool calls."""

from langchain_middlewares.tool_call_limit.middleware import ToolCallLimitMiddleware

__all__ = ["ToolCallLimitMiddleware"]
