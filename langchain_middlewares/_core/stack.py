"""How our middlewares cooperate in any list order.

A wrap hook sees nothing of the layers inside it. So each member adds managed values to the state:
LangGraph computes them for every read and never stores or outputs them. One names the member, and
one is a notepad for the current model call or tool call.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NotRequired, Self, TypedDict, cast, get_type_hints

from langchain.agents.middleware import ExtendedModelResponse, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.managed.base import ManagedValue
from langgraph.types import Command

from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares.base import AgentMiddleware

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


class _Schema:
    """A member's `state_schema`. It is built when read, so that a copy names itself."""

    def __init__(self, declared: type) -> None:
        self._declared = declared

    def __get__(self, member: object, owner: type) -> Any:
        if member is None:
            return self._declared
        handle = _Hidden(member)
        keys = {_NOTES_KEY: _NOTES, f"_middleware_{id(member):x}": _managed(lambda: handle)}
        # A subclass's own state_schema adds to its parents' keys instead of replacing them.
        declared = [getattr(parent, "state_schema", None) for parent in reversed(owner.__mro__)]
        declared += vars(member).get("_state_schemas", ())
        for schema in filter(None, dict.fromkeys(declared)):
            keys |= get_type_hints(schema, include_extras=True)
        return cast(Any, TypedDict)(f"{owner.__name__}State", keys)

    def __set__(self, member: object, schema: type) -> None:
        vars(member)["_state_schemas"] = (*vars(member).get("_state_schemas", ()), schema)


class StackMember(AgentMiddleware[Any, Any, Any]):
    """A middleware that the others in its list can find, and that shares their notes."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.state_schema = cast(Any, _Schema(cls.state_schema))


def members[T](state: State, kind: type[T]) -> list[T]:
    """Return this agent's members of one kind, in list order."""
    return [h.value for h in state.values() if type(h) is _Hidden and isinstance(h.value, kind)]


def check_alone(rivals: Sequence[StackMember]) -> None:
    """Refuse two members, such as a class and its subclass, that would write the same records."""
    if len(rivals) > 1:
        names = " and ".join(rival.name for rival in rivals)
        raise MisconfiguredError(f"{names} do the same job. Keep one, with the options of both.")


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


def merge[T](old: dict[str, T], new: dict[str, T]) -> dict[str, T]:
    """Reduce a dict key that several layers write in one step."""
    return {**old, **new}
