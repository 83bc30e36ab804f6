"""Keep real tools from running: stand-ins to put in their place, and a watch for the rest."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.tracers.context import register_configure_hook
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph.errors import GraphBubbleUp

from langchain_middlewares._core.hooks.io import BLOCKING, IO, SUSPENDING, run_sync
from langchain_middlewares._core.schemas import describe, schema_errors

Spec = dict[str, Any]
"""A tool as a model sees it: its name, description and parameters."""

_STAND_IN = "langchain_middlewares:stand_in"


class RealToolStopped(GraphBubbleUp):
    """An inner layer brought a real tool of its own. Like an interrupt, this is not retried."""

    def __init__(self, tool: Spec, arguments: dict[str, Any]) -> None:
        super().__init__(f"{tool['name']} is emulated")
        self.tool, self.arguments = tool, arguments


class Watch(BaseCallbackHandler):
    """Follows one tool call, and stops an emulated tool that is about to start for real."""

    raise_error = run_inline = True
    ignore_chain = ignore_chat_model = ignore_llm = True

    def __init__(self, request: ToolCallRequest, is_emulated: Callable[[str], bool]) -> None:
        self.request = request
        self.was_emulated = False
        self._is_emulated = is_emulated

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        """Raise before the tool's own code is reached."""
        call, name = self.request.tool_call, serialized["name"]
        answers_call = name == call["name"] or kwargs.get("tool_call_id") == call["id"]
        if answers_call and self._is_emulated(name) and _STAND_IN not in (kwargs.get("tags") or ()):
            raise RealToolStopped(serialized, kwargs.get("inputs") or {"input": input_str})


_watch: ContextVar[Watch | None] = ContextVar("tool_emulator_watch", default=None)
register_configure_hook(_watch, inheritable=False)


@contextmanager
def watching(watch: Watch) -> Iterator[None]:
    """Make `watch` known to stand-ins, and to every tool that starts inside."""
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)


def is_stand_in(tool: BaseTool) -> bool:
    """Whether this tool was made by `stand_in`."""
    return _STAND_IN in (tool.tags or ())


def stand_in(
    tool: BaseTool, emulate: Callable[[Watch, Spec, dict[str, Any], IO], Awaitable[str]]
) -> BaseTool:
    """Return a tool that looks like `tool` and checks arguments alike, but has none of its code."""

    async def answer(values: dict[str, Any], io: IO) -> str:
        watch = _watch.get()
        if watch is None:
            raise RuntimeError(f"{tool.name} is emulated, and answers only the agent's own calls.")
        spec = convert_to_openai_function(tool)
        declared, written = _declared(tool, spec), watch.request.tool_call["args"]
        # The rest was injected by the tool node: state, a store, the runtime.
        args = {k: v for k, v in values.items() if k in declared or written.get(k, ...) == v}
        if isinstance(tool.args_schema, dict):
            _enforce(tool.name, tool.args_schema, args)
        return await emulate(watch, spec, args, io)

    def run(**values: Any) -> str:
        return run_sync(answer(values, BLOCKING))

    async def arun(**values: Any) -> str:
        return await answer(values, SUSPENDING)

    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.args_schema or convert_to_openai_function(tool)["parameters"],
        func=run,
        coroutine=arun,
        return_direct=tool.return_direct,
        handle_validation_error=tool.handle_validation_error,
        handle_tool_error=True,
        tags=[*(tool.tags or ()), _STAND_IN],
        metadata=tool.metadata,
        extras=tool.extras,
    )


def _declared(tool: BaseTool, spec: Spec) -> set[str]:
    """Return the arguments that are the model's to give, under their aliases and their names."""
    fields = getattr(tool.tool_call_schema, "model_fields", ())
    return {*spec.get("parameters", {}).get("properties", ()), *fields}


def _enforce(name: str, schema: dict[str, Any], args: dict[str, Any]) -> None:
    """LangChain leaves a JSON schema for the tool to enforce, as an MCP server does."""
    problems = "\n ".join(map(describe, schema_errors(args, schema)))
    if problems:
        raise ToolException(
            f"Error invoking tool {name!r} with error:\n {problems}\n"
            " Please fix the error and try again."
        )
