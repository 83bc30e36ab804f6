"""Which session a tool call belongs to.

A thread id alone does not say. It means nothing without a checkpointer, subagents share their
parent's, and it can be deleted and used again. So a conversation keeps an id in its own state.
"""

import time
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Self
from uuid import uuid4

from langchain.agents.middleware import AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.runnables import RunnableConfig
from langgraph.channels import UntrackedValue
from langgraph.constants import CONFIG_KEY_CHECKPOINTER

from langchain_middlewares._core.step import State, merge

SESSIONS_KEY = "shell_sessions"
RUN_KEY = "_shell_run"
MARK = "shell_session"
"""In a result's `response_metadata`: the `id` and `token` of the session that gave it."""


class Activity:
    """Entered for each model call and tool call of a run, to tell when the run has gone quiet."""

    def __init__(self) -> None:
        self._calls: list[None] = []  # A counter that parallel calls can change without a lock.
        self._last_call_ended = time.monotonic()

    def __enter__(self) -> None:
        self._calls.append(None)

    def __exit__(self, *_: object) -> None:
        self._last_call_ended = time.monotonic()
        self._calls.pop()

    @property
    def quiet_seconds(self) -> float:
        """How long no call has been in progress."""
        return 0 if self._calls else time.monotonic() - self._last_call_ended


class Run(dict[str, Any]):
    """Lives as long as one `invoke`. It is an empty dict to whatever serializes the state."""

    def __init__(self) -> None:
        self.id = uuid4().hex
        self.activity = Activity()

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class _RunChannel(UntrackedValue[Run]):
    """Gives each run its `Run`, with no node and nothing stored."""

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = super().from_checkpoint(checkpoint)
        channel.value = Run()
        return channel

    def update(self, values: Sequence[Any]) -> bool:
        return False


class ShellState(AgentState[Any]):
    """For each tool name: the session's `id`, and its last `token`, `directory` and `is_unused`."""

    shell_sessions: NotRequired[Annotated[dict[str, Any], PrivateStateAttr, merge]]
    _shell_run: NotRequired[Annotated[Any, PrivateStateAttr, _RunChannel]]


class Key(NamedTuple):
    """Names a session, and says whether it ends with a run, with a subagent's task, or never."""

    lasts: Literal["run", "task", "thread"]
    thread_id: str | None
    id: str


def locate(state: State, config: RunnableConfig, tool_name: str) -> tuple[Key, dict[str, Any]]:
    """Return the key of this conversation's session, and what the conversation recalls of it."""
    settings = config["configurable"]
    thread_id = None if settings.get("thread_id") is None else str(settings["thread_id"])
    if thread_id is None or not settings.get(CONFIG_KEY_CHECKPOINTER):
        return Key("run", thread_id, state[RUN_KEY].id), {}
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
