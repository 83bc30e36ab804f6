"""The running node, and the graph's loop behind it."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack
from functools import cached_property, partial
from types import FunctionType, MethodType
from typing import Annotated, Any, NotRequired, cast

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.constants import START
from langgraph.managed.base import ManagedValue
from langgraph.pregel._loop import AsyncPregelLoop

from langchain_middlewares._core.framework.closures import FACTORY

_NO_TASK = "00000000-0000-0000-0000-000000000000"
_writing = threading.Lock()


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
        return is_saved and other in enclosing_loops(own)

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
                if isinstance(loop, AsyncPregelLoop):
                    _wait_for_late_writes(loop)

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
                pending += [getattr(hook, name, None) for name in ("__wrapped__", "light_method")]
                if hook.__module__ == FACTORY:
                    pending += [cell.cell_contents for cell in hook.__closure__ or ()]
        return list(found.values())


def _wait_for_late_writes(loop: Any) -> None:
    """A cancelled run waits only for the saves begun by then, and not for its tasks' last ones."""
    if "middleware_waits" in vars(loop):
        return
    loop.middleware_waits = True
    saves = loop.submit.__self__.tasks

    async def wait(*_: object) -> None:
        if saves:
            await asyncio.wait(list(saves))

    loop.stack._exit_callbacks.appendleft((False, wait))  # It runs after all the others.


def enclosing_loops(loop: Any) -> Iterator[Any]:
    """Yield a graph's running loop, and then those of the graphs that it runs inside."""
    yield loop
    while loop.is_nested:
        loop = loop.config["configurable"]["__pregel_call"].keywords["schedule_task"].__self__
        yield loop
