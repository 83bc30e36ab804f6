"""The tools, neighbours and side-call replies of the stub agent."""

from collections.abc import Awaitable, Callable
from operator import add
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentState
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.types import Command

from langchain_middlewares.base import IO, AgentMiddleware
from langchain_middlewares.testing.scripted_model import ModelCall, Reply, tool_call

FIRST, LAST = "FirstProbe", "LastProbe"
IMAGE = {"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}

Around = Callable[[Any, Callable[[Any], Awaitable[Any]], IO], Awaitable[Any]]


@tool
def lookup(query: str) -> str:
    """Look something up."""
    return f"Found: {query}"


@tool
def fetch_page(query: str) -> list[dict[str, str]]:
    """Fetch a page, with its picture."""
    return [{"type": "text", "text": f"Page: {query}"}, dict(IMAGE)]


@tool
def save_note(query: str, call_id: Annotated[str, InjectedToolCallId]) -> Command[Any]:
    """Save a note."""
    result = ToolMessage(f"Saved: {query}", tool_call_id=call_id, name="save_note")
    return Command(update={"messages": [result], "probe_notes": [query]})


@tool
def probe_tool(query: str) -> str:
    """Ask the neighbouring middleware."""
    return f"Heard: {query}"


STUB_TOOLS = (lookup, fetch_page, save_note)


class ProbeState(AgentState[Any]):
    """A neighbour's keys: a plain one, and two with reducers."""

    probe_value: NotRequired[str]
    probe_log: NotRequired[Annotated[list[str], add]]
    probe_notes: NotRequired[Annotated[list[str], add]]


def probe_input() -> dict[str, Any]:
    """Return the neighbour's state, which no run should change."""
    return {"probe_value": "kept", "probe_log": ["once"]}


class Probe(AgentMiddleware[Any, Any, Any]):
    """A neighbour whose wrap hooks are the given function."""

    state_schema = ProbeState

    def __init__(self, name: str, around: Around) -> None:
        self._name, self._around = name, around
        self.tools = [probe_tool] if name == FIRST else []

    @property
    def name(self) -> str:
        """`FIRST` or `LAST`."""
        return self._name

    async def around_model(self, request: Any, handler: Any, io: IO) -> Any:
        """Defer to the function."""
        return await self._around(request, handler, io)

    around_tool = around_model


class ProbeWithNodes(Probe):
    """A neighbour with every hook."""

    def before_agent(self, state: Any, runtime: Any) -> None:
        """Do nothing but be recorded."""

    before_model = after_model = after_agent = before_agent


def side_reply(call: ModelCall) -> Reply:
    """Answer a middleware that borrows the agent's model, in the shape that it asks for."""
    if not (call.tools and call.settings.get("tool_choice")):
        return "A reply to a side call."
    function = call.tools[0]["function"]
    return tool_call(function["name"], **_example({"type": "object", **function["parameters"]}))


def _example(schema: dict[str, Any]) -> Any:
    choices = _choices(schema)
    if choices:
        return choices[0]
    schema = schema.get("anyOf", [schema])[0]
    if schema.get("type") == "object":
        return {name: _example(part) for name, part in schema.get("properties", {}).items()}
    if schema.get("type") == "array":
        return _choices(schema.get("items", {}))
    plain = {"boolean": True, "integer": 1, "number": 1, "null": None}
    return plain.get(str(schema.get("type")), "stub")


def _choices(schema: dict[str, Any]) -> list[Any]:
    nested = [choice for part in schema.get("anyOf", ()) for choice in _choices(part)]
    return [schema["const"]] if "const" in schema else [*schema.get("enum", ()), *nested]
