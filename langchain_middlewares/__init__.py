"""Production middleware for LangChain's `create_agent`."""

from langchain.agents.middleware import (
    AgentState,
    AutoModeMiddleware,
    BM25ToolRetriever,
    EmbeddingToolRetriever,
    ExtendedModelResponse,
    InputAgentState,
    InterruptOnConfig,
    ModelCallResult,
    ModelChoice,
    ModelRefusalMiddleware,
    ModelRequest,
    ModelResponse,
    ModelRouterMiddleware,
    OutputAgentState,
    PIIDetectionError,
    PIIMatch,
    ProviderToolSearchMiddleware,
    Runtime,
    ToolCallRequest,
    ToolErrorMiddleware,
    ToolSearchMiddleware,
    TracePolicy,
    configure_trace_policy,
    omit_payload,
)
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError

from langchain_middlewares._core.boundary.concealed import concealed
from langchain_middlewares._core.boundary.privacy import conceal, reveal
from langchain_middlewares._core.failures import GuardError
from langchain_middlewares._core.log import Event, emit
from langchain_middlewares._core.view.tokens import count_tokens
from langchain_middlewares.base import IO, AgentMiddleware, ModelHandler, ToolHandler, ToolResult
from langchain_middlewares.budget import (
    BudgetExceededError,
    BudgetMiddleware,
    Price,
    Quota,
    QuotaUnavailableError,
    Spend,
)
from langchain_middlewares.context_editing import (
    ClearToolUsesEdit,
    ContextEdit,
    ContextEditingMiddleware,
)
from langchain_middlewares.decorators import (
    after_agent,
    after_model,
    before_agent,
    before_model,
    dynamic_prompt,
    hook_config,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_middlewares.events import EventsMiddleware
from langchain_middlewares.file_search import FilesystemFileSearchMiddleware
from langchain_middlewares.human_in_the_loop import HumanInTheLoopMiddleware, unless_command
from langchain_middlewares.loop_detection import LoopDetectedError, LoopDetectionMiddleware
from langchain_middlewares.model_call_limit import ModelCallLimitMiddleware
from langchain_middlewares.model_fallback import ModelFallbackMiddleware
from langchain_middlewares.model_retry import ModelRetryMiddleware
from langchain_middlewares.pii import PIIMiddleware, PIIScanError, UnconcealedCallError
from langchain_middlewares.production import production_stack
from langchain_middlewares.shell import (
    BubblewrapExecutionPolicy,
    CodexSandboxExecutionPolicy,
    ConfinedExecutionPolicy,
    DockerExecutionPolicy,
    HostExecutionPolicy,
    RedactionRule,
    ShellStartError,
    ShellToolMiddleware,
)
from langchain_middlewares.summarization import ContextSize, SummarizationMiddleware, TriggerClause
from langchain_middlewares.todo_list import PlanningState, Todo, TodoListMiddleware
from langchain_middlewares.tool_call_limit import ToolCallLimitMiddleware
from langchain_middlewares.tool_emulator import LLMToolEmulator, LLMToolEmulatorMiddleware
from langchain_middlewares.tool_output import ToolOutputMiddleware
from langchain_middlewares.tool_retry import ToolRetryMiddleware
from langchain_middlewares.tool_selector import LLMToolSelectorMiddleware

__all__ = [
    "IO",
    "AgentMiddleware",
    "AgentState",
    "AutoModeMiddleware",
    "BM25ToolRetriever",
    "BubblewrapExecutionPolicy",
    "BudgetExceededError",
    "BudgetMiddleware",
    "ClearToolUsesEdit",
    "CodexSandboxExecutionPolicy",
    "ConfinedExecutionPolicy",
    "ContextEdit",
    "ContextEditingMiddleware",
    "ContextSize",
    "DockerExecutionPolicy",
    "EmbeddingToolRetriever",
    "Event",
    "EventsMiddleware",
    "ExtendedModelResponse",
    "FilesystemFileSearchMiddleware",
    "GuardError",
    "HostExecutionPolicy",
    "HumanInTheLoopMiddleware",
    "InputAgentState",
    "InterruptOnConfig",
    "LLMToolEmulator",
    "LLMToolEmulatorMiddleware",
    "LLMToolSelectorMiddleware",
    "LoopDetectedError",
    "LoopDetectionMiddleware",
    "ModelCallLimitExceededError",
    "ModelCallLimitMiddleware",
    "ModelCallResult",
    "ModelChoice",
    "ModelFallbackMiddleware",
    "ModelHandler",
    "ModelRefusalMiddleware",
    "ModelRequest",
    "ModelResponse",
    "ModelRetryMiddleware",
    "ModelRouterMiddleware",
    "OutputAgentState",
    "PIIDetectionError",
    "PIIMatch",
    "PIIMiddleware",
    "PIIScanError",
    "PlanningState",
    "Price",
    "ProviderToolSearchMiddleware",
    "Quota",
    "QuotaUnavailableError",
    "RedactionRule",
    "Runtime",
    "ShellStartError",
    "ShellToolMiddleware",
    "Spend",
    "SummarizationMiddleware",
    "Todo",
    "TodoListMiddleware",
    "ToolCallLimitExceededError",
    "ToolCallLimitMiddleware",
    "ToolCallRequest",
    "ToolErrorMiddleware",
    "ToolHandler",
    "ToolOutputMiddleware",
    "ToolResult",
    "ToolRetryMiddleware",
    "ToolSearchMiddleware",
    "TracePolicy",
    "TriggerClause",
    "UnconcealedCallError",
    "after_agent",
    "after_model",
    "before_agent",
    "before_model",
    "conceal",
    "concealed",
    "configure_trace_policy",
    "count_tokens",
    "dynamic_prompt",
    "emit",
    "hook_config",
    "omit_payload",
    "production_stack",
    "reveal",
    "unless_command",
    "wrap_model_call",
    "wrap_tool_call",
]
