"""Find the step that the running code belongs to, and end it when its node ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from langchain_middlewares._core.boundary.guards import Guard
from langchain_middlewares._core.boundary.listeners import Inspector, Listener, is_vetted
from langchain_middlewares._core.framework.config import add_to_every_run, current_config
from langchain_middlewares._core.framework.task import Task
from langchain_middlewares._core.step import Member, State, Step

_open_steps: WeakValueDictionary[UUID, Step] = WeakValueDictionary()
_lone_step: ContextVar[Step | None] = ContextVar("lone_step", default=None)


def find_step() -> Step | None:
    """Return the step of the agent that is running, if any of our middlewares is in its list."""
    config = current_config()
    notes = Task.notes(config) if config else None
    if config is None or notes is None:
        return _lone_step.get()
    if "step" not in notes:
        members = Task.middlewares(config)
        if not members:
            return _lone_step.get()
        _begin(config, notes, members)
    step: Step = notes["step"]
    return step


def current_step() -> Step:
    """Return the running step. Outside an agent, that is an empty one."""
    return find_step() or Step([], None, enclosing_step(), _state={"messages": []})


def enclosing_step(config: RunnableConfig | None = None) -> Step | None:
    """Return the nearest step with guards: the running one, or one that it runs inside."""
    listener = _nearest_listener() or _listener_in(config)
    return listener.step if listener else _lone_step.get()


@contextmanager
def lone_step(member: Member, state: State, context: object) -> Iterator[Step]:
    """Give a step to a middleware that is in no agent's list, since something else calls it."""
    step = Step([member], None, enclosing_step(), context, _state=state)
    token = _lone_step.set(step)
    try:
        yield step
    finally:
        _lone_step.reset(token)


def listen_through(config: RunnableConfig) -> None:
    """Guard the calls that are given this config, even on a thread without our context."""
    listener = _nearest_listener()
    manager = config.get("callbacks")
    if listener and isinstance(manager, BaseCallbackManager):
        manager.add_handler(listener)
        manager.add_handler(listener.inspector)


def _begin(config: RunnableConfig, notes: dict[str, Any], members: list[Member]) -> None:
    outer = _listener_in(config)
    runtime = get_runtime()
    step = Step(members, Task(config), outer.step if outer else None, runtime.context, runtime)
    notes["step"] = step
    if step.leader(Guard):
        notes["listener"] = Listener(step)
        listen_through(config)
    manager = config["callbacks"]
    assert isinstance(manager, BaseCallbackManager) and manager.parent_run_id
    _open_steps[manager.parent_run_id] = step


def _nearest_listener() -> Listener | None:
    config = current_config()
    if config is None:
        return None
    find_step()
    own: Listener | None = (Task.notes(config) or {}).get("listener")
    return own or _listener_in(config)


def _listener_in(config: RunnableConfig | None) -> Listener | None:
    callbacks = config.get("callbacks") if config else None
    for handler in reversed(getattr(callbacks, "handlers", ())):
        if isinstance(handler, Listener):
            return handler
    return None


def _nearest_inspector() -> Inspector | None:
    listener = None if is_vetted() else _nearest_listener()
    return listener.inspector if listener else None


class _StepEnder(BaseCallbackHandler):
    """Hears each node end, since no hook of ours need be the last to run in it."""

    run_inline = True
    raise_error = True
    ignore_llm = ignore_chat_model = ignore_agent = True
    ignore_retriever = ignore_retry = ignore_custom_event = True

    def on_chain_end(self, outputs: object, *, run_id: UUID, **details: Any) -> None:
        step = _open_steps.pop(run_id, None)
        if step is None or step.task is None:
            return
        if not step.is_tool_call:
            _ = step.state  # The first step of a turn restarts the counts.
        for guard in step.all(Guard):
            guard._step_ended(step)
        if step.updates:
            step.task.write(step.updates)


_ENDER = _StepEnder()
add_to_every_run(lambda: _ENDER)
add_to_every_run(_nearest_listener)
add_to_every_run(_nearest_inspector)
