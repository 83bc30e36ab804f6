"""Production middleware for LangChain's `create_agent`."""

from langchain.agents.middleware import (
    AgentState,
    ExtendedModelResponse,
    InterruptOnConfig,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError

from langchain_middlewares.base import AgentMiddleware
from langchain_middlewares.budget import (
    BudgetExceededError,
    BudgetMiddleware,
    Price,
    Quota,
    QuotaUnavailableError,
    Spend,
)
from langchain_middlewares.human_in_the_loop import HumanInTheLoopMiddleware
from langchain_middlewares.loop_detection import LoopDetectedError, LoopDetectionMiddleware
from langchain_middlewares.model_call_limit import ModelCallLimitMiddleware
from langchain_middlewares.model_fallback import ModelFallbackMiddleware
from langchain_middlewares.model_retry import ModelRetryMiddleware
from langchain_middlewares.tool_call_limit import ToolCallLimitMiddleware
from langchain_middlewares.tool_retry import ToolRetryMiddleware

__all__ = [
    "AgentMiddleware",
    "AgentState",
    "BudgetExceededError",
    "BudgetMiddleware",
    "ExtendedModelResponse",
    "HumanInTheLoopMiddleware",
    "InterruptOnConfig",
    "LoopDetectedError",
    "LoopDetectionMiddleware",
    "ModelCallLimitExceededError",
    "ModelCallLimitMiddleware",
    "ModelFallbackMiddleware",
    "ModelRequest",
    "ModelResponse",
    "ModelRetryMiddleware",
    "Price",
    "Quota",
    "QuotaUnavailableError",
    "Spend",
    "ToolCallLimitExceededError",
    "ToolCallLimitMiddleware",
    "ToolCallRequest",
    "ToolRetryMiddleware",
]
