"""A person's approval for tool calls."""

from langchain_middlewares.human_in_the_loop.commands import unless_command
from langchain_middlewares.human_in_the_loop.middleware import HumanInTheLoopMiddleware

__all__ = ["HumanInTheLoopMiddleware", "unless_command"]
