"""A to-do list that the model keeps, and that survives summaries and clearing."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import ModelCallResult, ModelRequest
from langchain.agents.middleware.todo import PlanningState, Todo, WriteTodosInput
from langchain.tools import ToolRuntime
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
)
from langchain_core.tools import StructuredTool
from langgraph.types import Command

from langchain_middlewares._core.boundary.calls import SOURCE_KEY
from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_text
from langchain_middlewares._core.record.history import rounds, tool_error
from langchain_middlewares._core.step import State
from langchain_middlewares._core.view.context import (
    EDITED,
    PLAN,
    PlanKeeper,
    fingerprint,
)
from langchain_middlewares._core.view.notices import with_notice
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares.base import ModelHandler, ToolResult

__all__ = ["PlanningState", "Todo", "TodoListMiddleware"]

_TOOL = "write_todos"
_SOURCE = "todo_list"
_SYSTEM_PROMPT = (
    "For work of three or more steps, keep a plan with `write_todos` and update it as each step "
    "ends. Skip it for simple requests. The plan is not your answer: give the answer in a message "
    "after your last update."
)
_TOOL_DESCRIPTION = (
    "Replace your to-do list. Send every item, and call this at most once in a reply. Mark an item "
    "in_progress when you start it, and completed only when it is really done. Add, reword or drop "
    "items as you learn more."
)
_PARALLEL_WRITES = (
    "Error: The `write_todos` tool should never be called multiple times in parallel. "
    "Please call it only once per model invocation to update the todo list."
)


class TodoListMiddleware(PlanKeeper):
    """Gives the model a `write_todos` tool, and keeps the plan in the `todos` state key.

    Args:
        system_prompt: Added to the end of the agent's system prompt.
        tool_description: The description of `write_todos`.
    """

    state_schema = PlanningState

    def __init__(
        self, *, system_prompt: str = _SYSTEM_PROMPT, tool_description: str = _TOOL_DESCRIPTION
    ) -> None:
        super().__init__()
        check_text("system_prompt", system_prompt)
        check_text("tool_description", tool_description)
        self.system_prompt = system_prompt
        self.tool_description = tool_description

        def write(runtime: ToolRuntime[Any, Any], todos: list[Todo]) -> ToolResult:
            return self._write(runtime.state, runtime.tool_call_id, todos)

        async def awrite(runtime: ToolRuntime[Any, Any], todos: list[Todo]) -> ToolResult:
            return write(runtime, todos)

        self.tools = [
            StructuredTool(
                name=_TOOL,
                description=tool_description,
                args_schema=WriteTodosInput,
                func=write,
                coroutine=awrite,
            )
        ]

    def check_todos(self, todos: Sequence[Todo], previous: Sequence[Todo]) -> str | None:
        """Return a reason to refuse a new list, which the model reads, or `None` to accept it."""
        return None

    def format_todos(self, todos: Sequence[Todo]) -> str:
        """Return the plan as the model is reminded of it once its last write is out of view."""
        items = "".join(f"\n- [{todo['status']}] {todo['content']}" for todo in todos)
        return f"Your to-do list at this point:{items}"

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Add the instructions, and the plan if no message shows it."""
        request = self._with_plan(with_valid_history(request))
        if self.system_prompt:
            request = request.override(system_message=self._instructed(request.system_message))
        return await handler(request)

    def _instructed(self, system: SystemMessage | None) -> SystemMessage:
        if system is None:
            return SystemMessage(self.system_prompt)
        content, text = system.content, f"\n\n{self.system_prompt}"
        longer = (
            content + text
            if isinstance(content, str)
            else [*content, {"type": "text", "text": text}]
        )
        return system.model_copy(update={"content": longer})

    def _write(self, state: State, call_id: str | None, todos: list[Todo]) -> ToolResult:
        calls = next((message.tool_calls for message, _ in rounds(state["messages"])), [])
        parallel = sum(call["name"] == _TOOL for call in calls) > 1
        refusal = _PARALLEL_WRITES if parallel else self.check_todos(todos, _todos(state))
        if refusal:
            emit(self.name, "write refused", parallel=parallel)
            return tool_error(ToolCall(name=_TOOL, args={}, id=call_id), refusal)
        result = ToolMessage(
            f"Updated todo list to {todos}",
            tool_call_id=call_id,
            name=_TOOL,
            response_metadata={PLAN: _fingerprint(todos)},
        )
        return Command(update={"todos": todos, "messages": [result]})

    def _reminder(self, state: State) -> HumanMessage | None:
        todos = _todos(state)
        if not todos:
            return None
        # The plan is the model's own words, with real values where it wrote pseudonyms.
        [plan] = conceal([AIMessage(self.format_todos(todos))])
        return HumanMessage(
            plan.content,
            additional_kwargs={SOURCE_KEY: _SOURCE},
            response_metadata={PLAN: _fingerprint(todos)},
        )

    def _with_plan(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        todos = _todos(request.state)
        if not todos or _plan_in_view(request.messages) == _fingerprint(todos):
            return request
        reminder = self._reminder(request.state)
        assert reminder is not None
        return with_notice(request, reminder.text, _SOURCE, **reminder.response_metadata)


def _plan_in_view(messages: list[AnyMessage]) -> str | None:
    """Return the fingerprint of the last plan that a write, a summary or a reminder shows."""
    for message in reversed(messages):
        metadata = message.response_metadata
        if PLAN in metadata:
            return None if EDITED in metadata else str(metadata[PLAN])
    return None


def _todos(state: State) -> list[Todo]:
    return state.get("todos") or []


def _fingerprint(todos: Sequence[Todo]) -> str:
    return fingerprint(repr([(todo["status"], todo["content"]) for todo in todos]))
