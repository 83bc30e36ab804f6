"""The calls that a gate has dealt with, so that no gate stops them again as the tool starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import UUID

from langchain_core.messages import ToolCall

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.guards import ToolStart
from langchain_middlewares._core.framework.config import current_config
from langchain_middlewares._core.step import Step


@dataclass(eq=False)
class Pass:
    """One call on its way from a gate to its tool."""

    gate: object
    call: ToolCall
    is_approved: bool
    """Whether a person let it through. A rule speaks only for its own gate."""
    namespace: str | None
    run_id: UUID | None = None
    """The tool's run, once an approved call has started."""

    def covers(self, tool: ToolStart) -> bool:
        """Whether `tool` is this call. Models reuse ids, so it must be in the same task too."""
        if tool.name != self.call["name"] or tool.namespace != self.namespace:
            return False
        if tool.call_id is not None:
            return tool.call_id == self.call["id"]
        return tool.args == self.call["args"] and self.run_id in (None, tool.run_id)


@contextmanager
def passing(gate: object, call: ToolCall, *, is_approved: bool) -> Iterator[Pass]:
    """Let `call` start inside this block."""
    metadata = (current_config() or {}).get("metadata", {})
    given = Pass(gate, call, is_approved, metadata.get("langgraph_checkpoint_ns"))
    passes = _open_passes(current_step())
    passes.append(given)
    try:
        yield given
    finally:
        passes.remove(given)


def passes_for(step: Step, tool: ToolStart) -> list[Pass]:
    """Return the passes that `tool` has been given, oldest first."""
    return [given for given in list(_open_passes(step)) if given.covers(tool)]


def _open_passes(step: Step) -> list[Pass]:
    return step.chain()[-1].note(list, Pass)
