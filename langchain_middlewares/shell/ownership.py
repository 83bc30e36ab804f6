"""Which session a tool call belongs to.

A thread id alone does not say. It means nothing without a checkpointer, subagents share their
parent's, and it can be deleted and used again. So a conversation keeps an id in its own state.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, NotRequired
from uuid import uuid4

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.runnables import RunnableConfig
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from langchain_middlewares._core.step import State, merge

SESSIONS_KEY = "shell_sessions"
MARK = "shell_session"
"""In a result's `response_metadata`: the `id` and `token` of the session that gave it."""


@dataclass
class Run:
    """One `invoke` or `stream` of an agent."""

    id: str = field(default_factory=lambda: uuid4().hex)
    has_ended: bool = False


class ShellState(AgentState[Any]):
    """For each tool name: the session's `id`, and its last `token`, `directory` and `is_unused`."""

    shell_sessions: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, merge]]


class Key(NamedTuple):
    """Names a session, and says whether it ends with a run, with a subagent's task, or never."""

    lasts: Literal["run", "task", "thread"]
    thread_id: str | None
    id: str


def locate(
    state: State, config: RunnableConfig, tool_name: str, run_id: str = ""
) -> tuple[Key, dict[str, Any]]:
    """Return the key of this conversation's session, and what the conversation recalls of it."""
    settings = config["configurable"]
    thread_id = None if settings.get("thread_id") is None else str(settings["thread_id"])
    if thread_id is None or not settings.get(CONFIG_KEY_CHECKPOINTER):
        return Key("run", thread_id, run_id), {}
    last = state.get(SESSIONS_KEY, {}).get(tool_name)
    caller = settings["checkpoint_ns"].rpartition("|")[0]
    if any(step.startswith("tools:") for step in caller.split("|")):
        return Key("task", thread_id, caller), last or {}
    # An agent that is a node of a larger graph starts each turn with messages but no other state.
    # Failing those, the step's checkpoint id is unique, and parallel calls agree on it.
    last = last or _last_mark(state, tool_name) or {"id": settings["checkpoint_map"][caller]}
    return Key("thread", thread_id, last["id"]), last


def _last_mark(state: State, tool_name: str) -> dict[str, Any] | None:
    marks = (
        m.response_metadata.get(MARK) for m in reversed(state["messages"]) if m.name == tool_name
    )
    return next(filter(None, marks), None)


def step_of(state: State) -> tuple[int, str | None]:
    """Return what the calls of one reply have in common, and no later call has."""
    return len(state["messages"]), state["messages"][-1].id


def has_used(state: State, tool_name: str) -> bool:
    """Whether the model has seen this tool run a command."""
    return any(
        message.type == "tool" and message.name == tool_name and message.artifact
        for message in state["messages"]
    )
