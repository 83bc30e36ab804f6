"""What a middleware implements to guard every call beneath its agent's run.

Each method is given the guard's own step: for a sub-agent's call, that of the tool that runs it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import BaseMessage

from langchain_middlewares._core.step import Step

if TYPE_CHECKING:
    from langchain_middlewares._core.hooks.io import IO


@dataclass(eq=False)
class ModelCall:
    """One call to a chat model, a text model or a decision model."""

    run_id: UUID
    model: str
    provider: str | None
    prompt: list[BaseMessage]
    serialized: dict[str, Any] | None = None
    """LangChain's description of the model. An instance gives the same object for every call."""
    chunks: list[BaseMessage] = field(default_factory=list)
    reply: BaseMessage | None = None
    """`None` until it has succeeded."""


@dataclass(frozen=True)
class ToolStart:
    """A tool is about to run. Only a tool that a model called has a `call_id`."""

    name: str
    args: dict[str, Any]
    call_id: str | None
    run_id: UUID
    namespace: str | None
    """Tells apart the tasks that tools run in."""


class Guard:
    """To refuse a call, raise `step.refuse(error, ...)`."""

    _may_block = False
    """Whether `_admit` does I/O, and so must stay off an event loop."""
    _needs_usage = False
    """Whether streams are to be asked for their usage."""

    def _admit(self, step: Step) -> None:
        """Refuse a model call that may not be made, whatever it holds."""

    def _inspect(self, step: Step, call: ModelCall) -> None:
        """Refuse a model call for what it holds. It is one that we could not conceal."""

    def _model_started(self, step: Step, call: ModelCall) -> None:
        """Hear of any model call, on the event loop if there is one."""

    def _model_ended(self, step: Step, call: ModelCall) -> None:
        """Hear of a model call that has succeeded, or was cut short after it had begun to cost."""

    def _tool_started(self, step: Step, tool: ToolStart) -> None:
        """Hear of any tool call, this agent's own included."""

    def _step_ended(self, step: Step) -> None:
        """Add to `step.updates`, after the node has succeeded."""


class PrivacyGuard(Guard):
    """A middleware that keeps values from models. The first in a list acts for all."""

    async def _protect[T](
        self,
        step: Step,
        model: object,
        prompt: Any,
        call: Callable[[Any], Awaitable[T]],
        io: IO,
        *,
        is_own: bool,
        request: ModelRequest[Any] | None,
    ) -> T:
        """Conceal `prompt`, make the call, and restore the reply.

        `is_own` marks the call of this agent's model node. `prompt` is a list of messages for a
        chat model, and any data for another runnable. `request` has the system prompt, the tools
        and the response format, where the caller knows them.
        """
        return await call(self._conceal(step, prompt))

    def _conceal[T](self, step: Step, value: T) -> T:
        raise NotImplementedError

    def _reveal[T](self, step: Step, value: T) -> T:
        return value

    def _clean[T](self, step: Step, value: T) -> T:
        return self._conceal(step, value)
