"""Production middleware for LangChain's `create_agent`."""

from langchain.agents.middleware import (
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)

from langchain_middlewares.base import AgentMiddleware

__all__ = [
    "AgentMiddleware",
    "AgentState",
    "ExtendedModelResponse",
    "ModelRequest",
    "ModelResponse",
    "ToolCallRequest",
]
