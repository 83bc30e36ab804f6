"""Show the model each tool result in as few tokens as will serve."""

from langchain_middlewares.tool_output.middleware import ToolOutputMiddleware

__all__ = ["ToolOutputMiddleware"]
