"""Collecting the usage of every model call made during a step, for a budget to charge."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langchain.agents.middleware import ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ModelError
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.tracers.context import register_configure_hook

from langchain_middlewares._core.record.history import map_results
from langchain_middlewares._core.stack import StackMember, State, members, notes
from langchain_middlewares.base import IO, ToolResult

SPEND_KEY = "spend"
"""In a step's notes, and on its message if it can write no state: what its models cost."""


class NothingLeftError(ModelError):
    """A side call was not made, because the budget is spent. Its maker treats it as an outage."""


@dataclass
class MeteredCall:
    """One model call. `reply` is `None` until it has succeeded."""

    model: str
    provider: str | None
    prompt: list[BaseMessage]
    reply: BaseMessage | None = None
    charged: set[object] = field(default_factory=set)
    """The quota counters that already hold this call."""


# An agent and the agent inside its tool both hear a call, and share one record of it.
_calls: WeakValueDictionary[UUID, MeteredCall] = WeakValueDictionary()


class Accountant(StackMember):
    """A middleware that charges for model calls."""

    def _check_priced(self, model: str, provider: str | None) -> None:
        raise NotImplementedError

    async def _is_spent(self, state: State, io: IO) -> bool:
        raise NotImplementedError


class Meter(BaseCallbackHandler):
    """Hears the chat model calls of one step, however deeply they are nested."""

    run_inline = True
    raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self, accountants: list[Accountant]) -> None:
        self.finished: list[MeteredCall] = []
        self._accountants = accountants
        self._running: dict[UUID, MeteredCall] = {}

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **details: Any
    ) -> None:
        """Refuse a call that could not be priced, before it costs anything."""
        metadata = details.get("metadata") or {}
        model = metadata.get("ls_model_name") or (serialized or {}).get("name", "")
        call = MeteredCall(model, metadata.get("ls_provider"), messages[0])
        self._running[run_id] = _calls.setdefault(run_id, call)
        for accountant in self._accountants:
            accountant._check_priced(call.model, call.provider)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        """Keep the reply, which carries the usage."""
        generations = [item for batch in response.generations for item in batch]
        call = self._running.pop(run_id, None)
        if call and generations and isinstance(generations[0], ChatGeneration):
            call.reply = generations[0].message
            self.finished.append(call)


_active: ContextVar[Meter | None] = ContextVar("langchain_middlewares_meter", default=None)
register_configure_hook(_active, inheritable=True)


def meter_of(state: State) -> Meter:
    """Return this step's meter, which all layers share."""
    shared = notes(state)
    meter: Meter = shared.get("meter") or shared.setdefault(
        "meter", Meter(members(state, Accountant))
    )
    return meter


@contextmanager
def metered(state: State) -> Iterator[None]:
    """Put the model calls made inside on this step's meter."""
    token = _active.set(meter_of(state))
    try:
        yield
    finally:
        _active.reset(token)


async def require_budget(state: State, io: IO) -> None:
    """Keep a layer outside the budget from spending on a step that the budget will refuse."""
    if _active.get() is meter_of(state):
        return
    for accountant in members(state, Accountant):
        if await accountant._is_spent(state, io):
            raise NothingLeftError(f"{accountant.name} has nothing left for a side call.")


def with_spend(request: ToolCallRequest, result: ToolResult) -> ToolResult:
    """Note on a tool's result what its step spent, since a tool hook cannot write to state."""
    spend = notes(request.state).get(SPEND_KEY)

    def mark(message: ToolMessage) -> ToolMessage:
        if message.tool_call_id != request.tool_call["id"]:
            return message
        metadata = {**message.response_metadata, SPEND_KEY: spend}
        return message.model_copy(update={"response_metadata": metadata})

    return map_results(result, mark) if spend else result
