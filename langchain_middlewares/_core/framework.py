"""Every use of something that LangChain, LangGraph or LangSmith does not document.

Each has a test of its own in `tests/_core/test_framework.py`, and `pyproject.toml` allows only the
versions that pass them.
"""

import asyncio
import copy
import hashlib
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from concurrent.futures.thread import _worker
from contextlib import AsyncExitStack, contextmanager
from functools import cached_property, partial
from types import CellType, CodeType, FrameType, FunctionType, MethodType, SimpleNamespace
from typing import Annotated, Any, NotRequired, cast
from uuid import NAMESPACE_OID, uuid5

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.decisions import BaseDecisionModel
from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langchain_core.tracers.event_stream import _AstreamEventsCallbackHandler
from langgraph.checkpoint.base import PendingWrite
from langgraph.constants import START
from langgraph.errors import GraphInterrupt
from langgraph.managed.base import ManagedValue
from langgraph.pregel._loop import AsyncPregelLoop
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.pregel._tools import StreamToolCallHandler
from langgraph.types import Command, Interrupt, _validate_resume
from langsmith import get_tracing_context
from pydantic import TypeAdapter

_NO_TASK = "00000000-0000-0000-0000-000000000000"
_TRACING_SWITCHES = [
    f"{prefix}_TRACING{version}" for prefix in ("LANGSMITH", "LANGCHAIN") for version in ("", "_V2")
]
_HOOK_SIGNATURE = inspect.signature(lambda request, handler: None)
_STREAMERS = (StreamMessagesHandler, StreamToolCallHandler, _AstreamEventsCallbackHandler)
_NOTE = "middleware_note"
_OWN_ID = "a5ced000"
_writing = threading.Lock()
_resizing = threading.Lock()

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
        self.id: str = settings["__pregel_task_id"]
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
    def first_checkpoint_id(self) -> str:
        """The checkpoint that the thread was at when this `invoke` or `stream` began."""
        return str(cast("Any", self._loop()).checkpoint_id_saved)

    def can_pause(self, outer: Task) -> bool:
        """Whether an interrupt here pauses the run of `outer`, and could be resumed with it."""
        own, other = cast("Any", self._loop()), cast("Any", outer._loop())
        is_saved = own.checkpointer is not None or other.checkpointer is None
        return is_saved and other in _enclosing(own)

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

    def tool_names(self) -> list[str]:
        """Return the tools that the agent can run, whichever of them hooks hide from the model."""
        node = cast("Any", self._loop()).nodes.get("tools")
        return list(node.bound.tools_by_name) if node else []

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


class Pauses:
    """The interrupts of one running task."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._loop = cast("Any", task._loop())

    @property
    def shown(self) -> list[Interrupt]:
        """The interrupts, its own or a sub-agent's, at which this task last paused."""
        for task_id, channel, value in self._loop.checkpoint_pending_writes:
            if task_id == self._task.id and channel == "__interrupt__":
                return list(value)
        return []

    @property
    def has_stray_answer(self) -> bool:
        """Whether the run starts with an answer but no question, as after `update_state`."""
        loop = self._loop
        if not isinstance(loop.input, Command) or not isinstance(loop.input.resume, dict):
            return False
        if loop.checkpoint["id"] != loop.checkpoint_id_saved:
            return False
        return all(write[1] != "__interrupt__" for write in loop.checkpoint_pending_writes)

    @property
    def is_round_resumed(self) -> bool:
        """Whether the agent was resumed after its model's last reply."""
        seen, trigger = self._loop.checkpoint["versions_seen"], "branch:to:model"
        at_reply = seen.get("model", {}).get(trigger)
        at_resume = seen.get("__interrupt__", {}).get(trigger)
        return None not in (at_reply, at_resume) and at_resume >= at_reply

    def drop_old_answer(self) -> None:
        """Forget an answer without an id that an earlier run brought.

        It stays on the parent's checkpoint, where a sub-agent's next question would take it.
        """
        inputs = [loop.input for loop in _enclosing(self._loop)]
        is_answering = any(isinstance(i, Command) and i.resume is not None for i in inputs)
        by_id = self._loop.config["configurable"].get("__pregel_resume_map")
        if by_id or not is_answering:
            self._task._read.args[0].get_null_resume(True)

    def ask(self, question: str, payload: Any, accepted: Any) -> Any:
        """Interrupt under an id made from `question`, so that no other question takes its answer.

        `interrupt` matches answers by position. This one takes no position, and keeps no answer.
        """
        own_id, adapter = self._id_of(question), TypeAdapter(accepted)
        if self.has_asked(question):
            self.drop_old_answer()
            by_id = self._loop.config["configurable"].get("__pregel_resume_map")
            scratchpad = self._task._read.args[0]
            answer = by_id.get(own_id) if by_id else scratchpad.get_null_resume(True)
            if answer is not None:
                return _validate_resume(adapter, answer)
        raise GraphInterrupt([Interrupt(payload, own_id, response_schema=adapter.json_schema())])

    def has_asked(self, question: str) -> bool:
        """Whether the task last paused on `question`."""
        return any(shown.id == self._id_of(question) for shown in self.shown)

    def _id_of(self, question: str) -> str:
        return _OWN_ID + hashlib.sha256(f"{self._task.id}{question}".encode()).hexdigest()[:24]


def _enclosing(loop: Any) -> Iterator[Any]:
    """Yield a graph's running loop, and then those of the graphs that it runs inside."""
    yield loop
    while loop.is_nested:
        loop = loop.config["configurable"]["__pregel_call"].keywords["schedule_task"].__self__
        yield loop


def is_from_ask(pause: Interrupt) -> bool:
    """Whether `Pauses.ask` raised this interrupt."""
    return pause.id.startswith(_OWN_ID)


class SharedNotes:
    """Notes on one checkpoint, by default the task's. The first note under a key is final.

    Each is the write of a task that does not exist: LangGraph never applies it, and a checkpointer
    keeps only the first write of a task.
    """

    def __init__(self, task: Task, is_async: bool, checkpoint_id: str | None = None) -> None:
        self._loop = cast("Any", task._loop())
        self._is_async = is_async
        self.checkpoint_id: str = checkpoint_id or self._loop.checkpoint["id"]

    @property
    def can_wait(self) -> bool:
        """False in sync code on the run's event loop, which the checkpointer needs to answer."""
        is_on_loop = isinstance(self._loop, AsyncPregelLoop) and asyncio._get_running_loop()
        return self._is_async or not is_on_loop

    def loaded(self) -> dict[str, Any]:
        """Return the notes that came with the task's own checkpoint. This reads nothing."""
        return _notes_in(self._loop.checkpoint_pending_writes)

    async def read(self) -> dict[str, Any]:
        """Return the notes as they are now. If their checkpoint is gone, move to the task's."""
        await self._until_saved()
        for checkpoint_id in (self.checkpoint_id, self._loop.checkpoint["id"]):
            self.checkpoint_id = checkpoint_id
            saved = await self._call("get_tuple")
            if saved is not None and saved.checkpoint["id"] == checkpoint_id:
                return _notes_in(saved.pending_writes or [])
        return {}

    async def add(self, key: str, value: object) -> None:
        """Store a note, unless one is there. It is stored when this returns."""
        await self._call("put_writes", [(_NOTE, {key: value})], str(uuid5(NAMESPACE_OID, key)))

    async def _until_saved(self) -> None:
        """Wait for the task's checkpoint, which LangGraph saves in the background."""
        saving = getattr(self._loop, "_put_checkpoint_fut", None)
        if isinstance(saving, Future):
            saving.result()
        elif saving is not None and self._is_async:
            await asyncio.shield(saving)

    async def _call(self, method: str, *args: object) -> Any:
        base = self._loop.checkpoint_config
        settings = {**base["configurable"], "checkpoint_id": self.checkpoint_id}
        config: RunnableConfig = {**base, "configurable": settings}  # type: ignore[typeddict-item]
        saver = self._loop.checkpointer
        call = partial(getattr(saver, method), config, *args)
        if not isinstance(self._loop, AsyncPregelLoop):
            return await asyncio.to_thread(call) if self._is_async else call()
        if self._is_async:
            return await asyncio.shield(getattr(saver, f"a{method}")(config, *args))
        with spare_worker():
            return call()


def _notes_in(writes: list[PendingWrite]) -> dict[str, Any]:
    notes: dict[str, Any] = {}
    for _, channel, value in writes:
        if channel == _NOTE:
            notes.update(value)
    return notes


class _StandIn(BaseTool):
    work: Callable[[bool], Any]

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> Any:
        return (), {}

    def _run(self) -> Any:
        return self.work(False)

    async def _arun(self) -> Any:
        return await self.work(True)


class StartingTool:
    """A tool that is telling the callbacks of its start. A callback alone could only refuse it."""

    def __init__(self, frame: FrameType) -> None:
        self._locals = frame.f_locals
        self.tool: BaseTool = self._locals["self"]
        self.input: str | dict[str, Any] = self._locals["tool_input"]
        """With the injected arguments, which callbacks are not shown."""
        self._call_id = self._locals["tool_call_id"]

    @classmethod
    def find(cls, name: str) -> StartingTool | None:
        """Return the tool from inside `on_tool_start`, unless its class has its own way to run."""
        frame = _caller(BaseTool.run.__code__, BaseTool.arun.__code__)
        if frame is None or frame.f_locals["self"].name != name or "run_manager" in frame.f_locals:
            return None
        return cls(frame)

    @property
    def is_replaced(self) -> bool:
        """Whether something else already runs in its place."""
        return isinstance(self.tool, _StandIn)

    def replace(self, work: Callable[[bool], Any]) -> None:
        """Call `work(is_async)` in the tool's place, this once. If true, its result is awaited."""
        self._locals["self"] = _StandIn(name=self.tool.name, description="", work=work)
        del self._locals

    async def run(self, tool_input: str | dict[str, Any], is_async: bool) -> Any:
        """Run the real tool, from inside its replacement."""
        config = ensure_config()
        options = {
            "config": config,
            "callbacks": config["callbacks"],
            "tool_call_id": self._call_id,
        }
        if is_async:
            return await self.tool.arun(tool_input, **options)
        return self.tool.run(tool_input, **options)


def deepagents_defaults() -> list[Any]:
    """Return deepagents' own middlewares, if it is reading a `name` to replace one of them."""
    reader = sys._getframe(2)
    if reader.f_code.co_name != "_apply_custom_middleware":
        return []
    return list(reader.f_locals.get("base", ()))


@contextmanager
def spare_worker() -> Iterator[None]:
    """Give this thread's pool one more thread, while this one waits for the event loop.

    Sync tools run in the loop's pool, which an async checkpointer also needs. If they filled it and
    all waited for the checkpointer, none would ever finish.
    """
    frame = _caller(_worker.__code__)
    pool = frame.f_locals["executor_reference"]() if frame else None
    if pool is None:
        yield
        return
    with _resizing:
        pool._max_workers += 1
    try:
        pool.submit(int)  # A pool starts threads only when it is given work.
        yield
    finally:
        with _resizing:
            pool._max_workers -= 1


def _caller(*functions: CodeType) -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not any(frame.f_code is code for code in functions):
        frame = frame.f_back
    return frame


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
