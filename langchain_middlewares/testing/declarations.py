"""What an author tells the harness about a middleware."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool


def approve(question: Any) -> Any:
    """Answer an interrupt: approve each action of an approval request, and otherwise say yes."""
    if isinstance(question, Mapping) and "action_requests" in question:
        return {"decisions": [{"type": "approve"} for _ in question["action_requests"]]}
    if isinstance(question, Mapping) and question.get("type") == "tool_approval":
        return {"type": "approve"}
    return True


@dataclass(frozen=True, kw_only=True)
class Declarations:
    """What a middleware does on purpose, and what the stub agent needs to set it off.

    Args:
        calls_model: It may ask the model again, or answer in the model's place.
        gates_tools: It may hide, block, repeat or answer tool calls.
        ends_runs: It may end a run early, with a jump, an answer or an exception of its own.
        prompt: The user's message.
        tools: More tools for the agent.
        tool_calls: More calls for the model to make, to `tools` or to the middleware's own.
        context: The run's `runtime.context`.
        state_schema: The agent's own schema, if the middleware relies on it.
        state: More input state.
        resume: Gives the answer to each interrupt that the middleware raises, from its value.
    """

    calls_model: bool = False
    gates_tools: bool = False
    ends_runs: bool = False
    prompt: str = "Please look this up."
    tools: Sequence[BaseTool] = ()
    tool_calls: Sequence[ToolCall] = ()
    context: Any = None
    state_schema: type | None = None
    state: Mapping[str, Any] = field(default_factory=dict)
    resume: Callable[[Any], Any] = approve

    def __post_init__(self) -> None:
        if not callable(self.resume):
            raise TypeError(f"resume must be a function: write resume=lambda _: {self.resume!r}")
        if not all(isinstance(call, Mapping) and "args" in call for call in self.tool_calls):
            raise TypeError("tool_calls must be a list such as [tool_call('search', query='x')]")
