"""How our middlewares cooperate in any list order.

A wrap hook sees nothing of the layers inside it. So each member adds managed values to the state:
LangGraph computes them for every read and never stores or outputs them. One names the member, and
one is a notepad for the current model call or tool call.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NotRequired, Self, TypeVar, cast, get_type_hints

from langchain.agents.middleware import ExtendedModelResponse, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.managed.base import ManagedValue
from langgraph.types import Command
from typing_extensions import TypedDict

from langchain_middlewares.base import AgentMiddleware

T = TypeVar("T")
State = Mapping[str, Any]

_NOTES_KEY = "_middleware_notes"


class _Hidden(dict[str, Any]):
    """Holds a live object, but is an empty dict to whatever serializes or traces the state."""

    __slots__ = ("value",)

    def __init__(self, value: Any = None) -> None:
        self.value = value

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def _managed(make: Callable[[], _Hidden]) -> Any:
    class Value(ManagedValue[_Hidden]):
        @staticmethod
        def get(scratchpad: Any) -> _Hidden:
            return make()

    return NotRequired[Annotated[Any, PrivateStateAttr, Value]]


_NOTES = _managed(lambda: _Hidden({}))


class StackMember(AgentMiddleware[Any, Any, Any]):
    """A middleware that the others in its list can find, and that shares their notes."""

    def __init__(self) -> None:
        handle = _Hidden(self)
        keys = {_NOTES_KEY: _NOTES, f"_middleware_{id(self):x}": _managed(lambda: handle)}
        # A subclass's own state_schema adds to its parents' keys instead of replacing them.
        for owner in (*reversed(type(self).__mro__), self):
            if schema := vars(owner).get("state_schema"):
                keys |= get_type_hints(schema, include_extras=True)
        self.state_schema = cast(Any, TypedDict)(f"{type(self).__name__}State", keys)


def members(state: State, kind: type[T]) -> list[T]:
    """Return this agent's members of one kind, in list order."""
    return [h.value for h in state.values() if type(h) is _Hidden and isinstance(h.value, kind)]


def notes(state: State) -> dict[str, Any]:
    """Return the notepad that all layers of one model call, or of one tool call, share.

    It outlives a retry by an outer layer, which discards state updates, and ends with the call.
    """
    notepad: dict[str, Any] = state[_NOTES_KEY].value if _NOTES_KEY in state else {}
    return notepad


def with_update(
    response: ModelResponse[Any], update: Mapping[str, Any]
) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
    """Attach a state update, if there is one, to a wrap hook's response."""
    return ExtendedModelResponse(response, Command(update=dict(update))) if update else response


def merge(old: dict[str, T], new: dict[str, T]) -> dict[str, T]:
    """Reduce a dict key that several layers write in one step."""
    return {**old, **new}
