"""Every use of something that LangChain, LangGraph or LangSmith does not document.

Each has a test of its own in `tests/_core/test_framework.py`, and `pyproject.toml` allows only the
versions that pass them.
"""

import asyncio
import copy
import inspect
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from functools import cached_property, partial
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.decisions import BaseDecisionModel
from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook
from langchain_core.tracers.event_stream import _AstreamEventsCallbackHandler
from langgraph.constants import START
from langgraph.managed.base import ManagedValue
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel._tools import StreamToolCallHandler
from langsmith import get_tracing_context

_NO_TASK = "00000000-0000-0000-0000-000000000000"
_TRACING_SWITCHES = [
    f"{prefix}_TRACING{version}" for prefix in ("LANGSMITH", "LANGCHAIN") for version in ("", "_V2")
]
_HOOK_SIGNATURE = inspect.signature(lambda request, handler: None)
_STREAMERS = (StreamMessagesHandler, StreamToolCallHandler, _AstreamEventsCallbackHandler)
_writing = threading.Lock()

current_config = var_child_runnable_config.get


@contextmanager
def configured(config: RunnableConfig) -> Iterator[None]:
    """Make this the config of the calls inside."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def add_to_every_run(find: Callable[[], BaseCallbackHandler | None]) -> None:
    """Give each run the handler that `find` returns. LangChain expects a context variable."""
    register_configure_hook(cast("Any", SimpleNamespace(get=find)), inheritable=True)


class _Nameplate(ManagedValue[None]):
    middleware: object

    @staticmethod
    def get(scratchpad: object) -> None:
        return None


def nameplate(middleware: object) -> object:
    """Return the type of a state key that is never stored, by which a task finds `middleware`."""
    plate = type("Nameplate", (_Nameplate,), {"middleware": middleware})
    return NotRequired[Annotated[Any, PrivateStateAttr, plate]]


class Task:
    """One run of one node of an agent, as LangGraph describes it in the node's config."""

    def __init__(self, config: RunnableConfig) -> None:
        settings, metadata = config["configurable"], config["metadata"]
        self.node: str = metadata["langgraph_node"]
        self.is_first: bool = self.node != "tools" or metadata["langgraph_path"][1] == 0
        """False for all but one of the tool calls that run side by side."""
        self.thread_id: str | None = settings["__pregel_runtime"].execution_info.thread_id
        self._path = metadata["langgraph_path"]
        self.is_nested: bool = "|" in metadata["langgraph_checkpoint_ns"]
        """Whether the agent runs inside another graph, and on that graph's thread."""
        self._read = partial(settings["__pregel_read"].func, *settings["__pregel_read"].args)
        self._loop = weakref.ref(settings["__pregel_call"].keywords["schedule_task"].__self__)

    @staticmethod
    def notes(config: RunnableConfig) -> dict[str, Any] | None:
        """Return a dict that lasts as long as this config's task, if it has one."""
        read = config.get("configurable", {}).get("__pregel_read")
        return None if read is None else vars(read)

    @staticmethod
    def middlewares(config: RunnableConfig) -> list[Any]:
        """Return the middlewares with a nameplate in this config's agent, in list order."""
        _, _, managed, writer = config["configurable"]["__pregel_read"].args
        if writer.path[-1] is True:  # A `langgraph.func.task` inside a node is not a node.
            return []
        return [plate.middleware for plate in managed.values() if issubclass(plate, _Nameplate)]

    @property
    def invocation_notes(self) -> dict[str, Any]:
        """A dict that all tasks of one `invoke` or `stream` share."""
        notes: dict[str, Any] = vars(self._loop()).setdefault("middleware_notes", {})
        return notes

    @property
    def run_id(self) -> str | None:
        """The server's id for this run, or else that of the agent's run in traces."""
        loop = self._loop()
        if loop is None:
            return None
        return str(loop.config["metadata"].get("run_id") or loop.manager.run_id)

    @cached_property
    def tool_call(self) -> ToolCall | None:
        """The call that a task of the tools node was sent, whatever hooks have made of it since."""
        if self.node != "tools":
            return None
        sends = self._read.args[1]["__pregel_tasks"].get()
        call: ToolCall = sends[self._path[1]].arg[0]
        return call

    @property
    def keeps_state(self) -> bool:
        """Whether the next turn will find the state. A parent graph keeps only the messages."""
        loop = cast("Any", self._loop())
        is_for_one_task = any(":" in part for part in loop.checkpoint_ns)
        return loop.checkpointer is not None and not is_for_one_task

    def nodes_before_agent(self) -> list[str]:
        """Return the names of the middlewares that have a `before_agent` hook, in list order."""
        nodes = cast("Any", self._loop()).nodes
        suffix = ".before_agent"
        return [name.removesuffix(suffix) for name in nodes if name.endswith(suffix)]

    def read_state(self) -> dict[str, Any]:
        """Return the state that the node began with, whatever hooks have passed on since."""
        state: dict[str, Any] = self._read(list(self._read.args[1]))
        return state

    def turn(self) -> tuple[str, bool]:
        """Return a name for the latest input, and whether the run was resumed since it came."""
        seen = cast("Any", self._loop()).checkpoint["versions_seen"]
        version = seen.get(START, {}).get(START)
        at_resume = seen.get("__interrupt__", {}).get(START)
        return str(version), None not in (version, at_resume) and at_resume >= version

    def write(self, update: Mapping[str, Any]) -> None:
        """Add to what the node has returned, in place of its own values for the same keys."""
        writes = self._read.args[3].writes
        kept = [(key, value) for key, value in writes if key not in update]
        writes.clear()
        writes.extend([*kept, *update.items()])

    def write_now(self, key: str, value: object) -> None:
        """Save a write that takes effect only if this step is never completed.

        It belongs to no task, as a `Command(update=...)` from the caller does, so LangGraph applies
        it when the thread is next resumed or given new input.
        """
        loop = self._loop()
        if loop is not None and loop.checkpointer is not None:
            with _writing:
                loop.put_writes(_NO_TASK, [(key, value)])

    def at_end(self, callback: Callable[[bool], None]) -> None:
        """Call back when this `invoke` or `stream` ends, off any event loop.

        It is told whether the run finished, and did not raise, pause or get cancelled.
        """

        def on_exit(error_type: object, *_: object) -> None:
            callback(error_type is None)

        async def on_async_exit(error_type: object, *_: object) -> None:
            await asyncio.to_thread(on_exit, error_type)

        exits = cast("Any", self._loop()).stack
        if isinstance(exits, AsyncExitStack):
            exits.push_async_exit(on_async_exit)
        else:
            exits.push(on_exit)

    def all_middlewares(self) -> list[AgentMiddleware[Any, Any, Any]]:
        """Return each middleware of the agent that has a hook, whoever wrote it."""
        pending: list[object] = []
        for node in cast("Any", self._loop()).nodes.values():
            for name in ("func", "afunc", "_wrap_tool_call"):
                pending.append(getattr(node.bound, name, None))
        found: dict[int, AgentMiddleware[Any, Any, Any]] = {}
        seen: set[object] = set()
        while pending:
            hook = pending.pop(0)
            if isinstance(hook, MethodType) and isinstance(hook.__self__, AgentMiddleware):
                found[id(hook.__self__)] = hook.__self__
            elif isinstance(hook, FunctionType) and hook not in seen:
                seen.add(hook)
                pending.append(getattr(hook, "__wrapped__", None))
                if hook.__module__ == "langchain.agents.factory":
                    pending += [cell.cell_contents for cell in hook.__closure__ or ()]
        return list(found.values())


def is_model_call(handler: object) -> bool:
    """Whether a wrap hook's handler calls the model, with no other hook in between."""
    return getattr(handler, "__qualname__", "").startswith("create_agent.<locals>._execute_model")


def model_call_behind(handler: object) -> CellType | None:
    """Return where a wrap hook's handler keeps the function that finally calls the model.

    `create_agent` makes it anew for each call, so another function can be put in its place.
    """
    if isinstance(handler, FunctionType) and handler.__name__ == "inner_handler":
        cells = zip(handler.__code__.co_freevars, handler.__closure__ or (), strict=True)
        return dict(cells).get("handler")
    return None


class InterceptedModel:
    """Passes for `model` in `create_agent`, which binds it, invokes it, and parses the reply.

    `bind` takes the model, the tools (any for structured output last) and the settings. `invoke`
    takes what that returns and the messages. It gives the reply, or an awaitable of it.
    """

    def __init__(
        self, model: Any, bind: Callable[..., object], invoke: Callable[[Any, Any], Any]
    ) -> None:
        self._model, self._bind, self._invoke = model, bind, invoke

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return cast("type", self._model.__class__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def bind(self, **settings: Any) -> SimpleNamespace:
        """Bind the real model."""
        return self.bind_tools([], **settings)

    def bind_tools(self, tools: list[Any], **settings: Any) -> SimpleNamespace:
        """Bind the real model to tools."""
        invoke = partial(self._invoke, self._bind(self._model, tools, **settings))
        return SimpleNamespace(invoke=invoke, ainvoke=invoke)


def description_of(model: object) -> object:
    """Return the object by which callbacks are told of this very model, if it is a chat model."""
    return getattr(model, "_serialized", None)


def name_of_model(model: Any) -> tuple[str | None, str | None]:
    """Return the provider and the name that a model reports to callbacks."""
    if isinstance(model, BaseDecisionModel):
        return model._provider, model.model
    reported = model._get_ls_params() if hasattr(model, "_get_ls_params") else {}
    return reported.get("ls_provider"), reported.get("ls_model_name")


def summary_model_of(summarizer: Any) -> object:
    """Return the model that LangChain's summarizer will call, unless it never does."""
    is_used = summarizer.summarizer is None and summarizer._trigger_clauses
    return summarizer._summary_chat_model if is_used else None


type RewriteReply = Callable[[object, Any], list[Any]]
"""Given what names a model call and a part of its reply, returns the parts to send instead."""
type RewriteToolEvent = Callable[[dict[str, Any]], list[dict[str, Any]]]


def is_streamed(callbacks: object) -> bool:
    """Whether anyone reads the tokens or the tool events of the calls under these callbacks."""
    return any(isinstance(handler, _STREAMERS) for handler in getattr(callbacks, "handlers", ()))


def rewrite_streams(
    manager: BaseCallbackManager,
    replies: Callable[[], RewriteReply] | None,
    tool_events: RewriteToolEvent | None = None,
) -> None:
    """Rewrite what the calls under `manager` stream, in every mode and in `astream_events`.

    Each handler that streams gives way to a copy, which shares its books and has another outlet.
    """
    for handler in list(manager.handlers):
        twin: Any = copy.copy(handler) if isinstance(handler, _STREAMERS) else None
        if replies and isinstance(handler, StreamMessagesHandler):
            twin.stream = partial(_send_message, handler.stream, replies(), {})
        elif replies and isinstance(handler, _AstreamEventsCallbackHandler):
            twin._send = partial(_send_event, handler._send, replies())
        elif tool_events and isinstance(handler, StreamToolCallHandler):
            twin.stream = partial(_send_tool_event, handler.stream, tool_events)
        else:
            continue
        for handlers in (manager.handlers, manager.inheritable_handlers):
            handlers[:] = [twin if other is handler else other for other in handlers]


def _send_message(send: Any, rewrite: RewriteReply, runs: dict[int, object], item: Any) -> None:
    namespace, mode, (part, metadata) = item
    runs[id(metadata)] = metadata  # Each run has its own. Holding it keeps the id from reuse.
    for rewritten in rewrite(id(metadata), part):
        send((namespace, mode, (rewritten, metadata)))


def _send_event(send: Any, rewrite: RewriteReply, event: Any, run_type: str) -> None:
    key = {"on_chat_model_stream": "chunk", "on_chat_model_end": "output"}.get(event["event"])
    if key is None or not event["data"][key]:
        send(event, run_type)
        return
    for part in rewrite((event["run_id"], key), event["data"][key]):
        send({**event, "data": {**event["data"], key: part}}, run_type)


def _send_tool_event(send: Any, rewrite: RewriteToolEvent, item: Any) -> None:
    namespace, mode, event = item
    for rewritten in rewrite(event):
        send((namespace, mode, rewritten))


class LightHook:
    """A wrap hook in the form that is cheapest for `create_agent` to call while tracing is off.

    It puts each wrap hook in LangSmith's `traceable`. Even with tracing off, that reads a sync
    hook's signature on every call, and gives an async hook a task and two trips to a thread. A
    plain function with a ready signature is spared both. While tracing is on, the hook is an
    ordinary method, so that its spans are true.
    """

    def __init__(self, form: Callable[[Any, Any, Any], Any]) -> None:
        self._form = form

    def __get__(self, middleware: object, owner: type | None = None) -> Callable[..., Any]:
        form = self._form
        if middleware is None:
            return form
        method = MethodType(form, middleware)
        if _is_tracing():
            return method

        def hook(request: Any, handler: Any) -> Any:
            return method(request, handler)

        vars(hook).update(__signature__=_HOOK_SIGNATURE, __wrapped__=method)
        return hook


def _is_tracing() -> bool:
    # LangSmith's own check would cache today's environment, and miss a `.env` loaded later.
    switches = map(os.environ.get, _TRACING_SWITCHES)
    return bool(get_tracing_context()["enabled"]) or "true" in switches
