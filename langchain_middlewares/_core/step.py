"""What the layers of one model call, tool call or node hook share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool
from langgraph.runtime import Runtime

from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.framework.task import Task

type State = Mapping[str, Any]

TURN_KEY = "middleware_turn"


class Member(Protocol):
    """One of our middlewares, as its step knows it."""

    @property
    def name(self) -> str:
        """Its name in the list."""

    def _check_context(self, step: Step) -> None: ...

    def _start_turn(self, step: Step) -> Mapping[str, Any]: ...

    def _last_view(self, request: ModelRequest[Any]) -> ModelRequest[Any]: ...


class _Notes:
    @cached_property
    def _notes(self) -> dict[object, Any]:
        return {}

    def note[T](self, make: Callable[[], T], key: object = None) -> T:
        """Return the object kept under `key`, or else under `make`, which first makes it."""
        key = make if key is None else key
        notes = self._notes
        kept: T = notes[key] if key in notes else notes.setdefault(key, make())
        return kept


class Invocation(_Notes):
    """One `invoke` or `stream` of one agent. Keep here only what can be worked out again."""

    stops = 0
    """How often a guard has ended it. More than once means that another hook jumps back."""


@dataclass(frozen=True)
class Refusal:
    """A guard has refused a call. With a `closing` message, that ends the run and is no error."""

    error: Exception
    by: str
    closing: Callable[[], str] | None = None


@dataclass(eq=False)
class Step(_Notes):
    """It outlives a retry by an outer layer, and no hook can drop it or pass on another."""

    members: list[Member]
    """Our middlewares in this agent, in list order."""
    task: Task | None
    """`None` where a hook is called outside a graph."""
    parent: Step | None = None
    """The nearest step with guards, of an agent that this one runs inside."""
    context: Any = None
    """The runtime context of the run."""
    runtime: Runtime[Any] | None = None
    refusals: list[Refusal] = field(default_factory=list)
    updates: dict[str, Any] = field(default_factory=dict)
    """Written to state if the step succeeds. A tool call's keys need a reducer."""

    tools: list[BaseTool | dict[str, Any]] | None = None
    """The tools as the outermost of our layers saw them."""
    has_sender: bool = False
    """Whether `view.sending` stands before the model."""
    failure: Exception | None = None
    """The error that an inner layer turned into a closing message."""
    uncleared: list[AnyMessage] | None = None
    """The history that the provider's last count was of, once more of it has been cleared."""
    early_editors: Sequence[object] = ()
    """The context editors that an outer layer has already run."""
    in_side_call: bool = False
    """Whether the request on its way to the model asks for a summary, and not for the reply."""
    window: int | None = None
    """The window of the agent's model, for a fallback that has no profile."""

    tool_config: object = None
    """The config on the tool's request, once the calls that are given it are guarded."""
    holds_approval: bool = False
    """Whether a person approved this call, or one inside it."""
    is_repeatable: bool = False
    """Whether one approval covers several attempts."""

    _state: State | None = None

    @property
    def state(self) -> State:
        """The state that the step began with. In a new turn, its counts have been restarted."""
        if self._state is None:
            assert self.task is not None
            self.invocation.note(self._check_context, Step._check_context)
            self._state = self.task.read_state()
            try:
                self._start_turn(self.task, self._state)
            except BaseException:
                self._state = None
                raise
        return self._state

    @cached_property
    def turn(self) -> str:
        """A name for the user's turn, which stays the same across pauses and resumes."""
        return self.task.turn()[0] if self.task else ""

    @cached_property
    def invocation(self) -> Invocation:
        """The `invoke` or `stream` that this step is part of."""
        notes = self.task.invocation_notes if self.task else {}
        return cast("Invocation", notes.setdefault("invocation", Invocation()))

    @property
    def is_tool_call(self) -> bool:
        """Whether this is a tool call, beside which others may run."""
        return self.task is not None and self.task.node == "tools"

    @property
    def keeps_state(self) -> bool:
        """Whether the next turn will find more of this one than its messages."""
        return self.task is not None and self.task.keeps_state

    def chain(self) -> list[Step]:
        """Return this step, and then those that it runs inside."""
        return [self, *self.parent.chain()] if self.parent else [self]

    def all[T](self, kind: type[T]) -> list[T]:
        """Return this agent's middlewares of one kind, in list order."""
        return [member for member in self.members if isinstance(member, kind)]

    def leader[T](self, kind: type[T]) -> T | None:
        """Return the middleware that acts for all of its kind: the first in the list."""
        for member in self.members:
            if isinstance(member, kind):
                return member
        return None

    def neighbours(self) -> list[AgentMiddleware[Any, Any, Any]]:
        """Return the agent's middlewares that are not ours."""
        if self.task is None:
            return []
        everyone = self.invocation.note(self.task.all_middlewares, "middlewares")
        return [other for other in everyone if other not in cast("list[Any]", self.members)]

    def merge(self, key: str, entries: Mapping[str, Any]) -> None:
        """Add to the update of a dict key that has the `merge` reducer."""
        self.updates[key] = {**self.updates.get(key, {}), **entries}

    def refuse[E: Exception](
        self, error: E, by: str, closing: Callable[[], str] | None = None
    ) -> E:
        """Return `error` to raise. In a tool it becomes the result, and elsewhere see `Refusal`."""
        self.refusals.append(Refusal(error, by, closing))
        return error

    def refusal(self, error: Exception) -> Refusal | None:
        """Return the refusal that `error` stands for, if a guard of this step made it."""
        for refusal in self.refusals:
            if refusal.error is error:
                return refusal
        return None

    def _check_context(self) -> None:
        for member in self.members:
            member._check_context(self)

    def _start_turn(self, task: Task, state: State) -> None:
        """Go by the graph's input, and not by a `before_agent` hook, which a jump can skip."""
        turn, was_resumed = task.turn()
        if state.get(TURN_KEY) == turn:
            return
        restarted: dict[str, Any] = {}
        # A turn that began without us, or under 0.1.0, has no name, and goes on with its counts.
        if TURN_KEY in state or not was_resumed:
            for member in self.members:
                restarted.update(member._start_turn(self))
                self._state = {**state, **restarted}
        if task.is_first:
            self.updates.update(restarted)
            self.updates[TURN_KEY] = turn


def check_alone(rivals: Sequence[Member]) -> None:
    """Refuse two members, such as a class and its subclass, that would write the same records."""
    if len(rivals) > 1:
        names = " and ".join(rival.name for rival in rivals)
        raise MisconfiguredError(f"{names} do the same job. Keep one, with the options of both.")


def merge[T](old: dict[str, T], new: dict[str, T]) -> dict[str, T]:
    """Reduce a dict key that several layers, or several tool calls, write in one step."""
    return {**old, **new}
