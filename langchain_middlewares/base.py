"""The base class, on which a hook is written once and runs under `invoke` and `ainvoke`."""

from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents import middleware as langchain
from langchain.agents.middleware import AgentState, ModelCallResult, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from langchain_middlewares._core.boundary.current import find_step
from langchain_middlewares._core.hooks.io import IO, awaitable
from langchain_middlewares._core.hooks.pairing import Hook, complete_hooks
from langchain_middlewares._core.record.stopping import answer_refusal

__all__ = ["IO", "AgentMiddleware", "ModelHandler", "ToolHandler", "ToolResult"]


type ToolResult = ToolMessage | Command[Any]
type ModelHandler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
type ToolHandler = Callable[[ToolCallRequest], Awaitable[ToolResult]]


# States merge, so one list may mix them. LangChain's invariant parameter would forbid that.
class AgentMiddleware[StateT: AgentState[Any] = Any, ContextT: Any = Any, ResponseT = Any](
    langchain.AgentMiddleware[Any, ContextT, ResponseT]
):
    """LangChain's `AgentMiddleware`, where either form of a hook serves both kinds of run.

    Define `before_model` or `abefore_model`, `wrap_tool_call` or `awrap_tool_call`, and so on:
    the other form is derived. Only the hooks that a subclass defines join the graph. A node hook
    may always jump to `"end"`; any other jump that it has not declared is an error.

    A derived wrap hook crosses a thread. `around_model` and `around_tool` avoid that cost.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        complete_hooks(cls, AgentMiddleware)

    async def around_model(
        self, request: ModelRequest[ContextT], handler: ModelHandler, io: IO
    ) -> ModelCallResult[ResponseT]:
        """Both forms of `wrap_model_call` in one body, which may await only `handler` and `io`."""
        return await handler(request)

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Both forms of `wrap_tool_call` in one body, which may await only `handler` and `io`."""
        return await handler(request)

    async def _enter(self, body: Hook, request: Any, handler: Hook, io: IO) -> Any:
        """Run either body, given LangChain's own handler."""
        try:
            result = await body(self, request, handler if io.is_async else awaitable(handler), io)
        except Exception as error:
            return answer_refusal(find_step(), request, error)
        if isinstance(result, ModelResponse) and isinstance(request, ToolCallRequest):
            raise TypeError("io.stop is for around_model. In around_tool, return a ToolMessage.")
        return result
