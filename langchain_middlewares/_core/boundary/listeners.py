"""The callback handlers that tell a step's guards of each call beneath it, whoever makes it.

A handler can refuse a call, but cannot change it. Calls that we can reach go through `calls.py`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult

from langchain_middlewares._core.boundary.guards import Guard, ModelCall, ToolStart
from langchain_middlewares._core.record.content import to_json
from langchain_middlewares._core.step import Step

type Guards = list[tuple[Guard, Step]]

_vetted: ContextVar[bool] = ContextVar("vetted", default=False)
is_vetted = _vetted.get


@contextmanager
def vetted() -> Iterator[None]:
    """Spare the model call inside an inspection: it has been admitted and concealed."""
    token = _vetted.set(True)
    try:
        yield
    finally:
        _vetted.reset(token)


class _Handler(BaseCallbackHandler):
    raise_error = True
    ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, step: Step) -> None:
        self.step = step

    def _yet_to_hear(self, run_id: UUID) -> Guards:
        """Nested agents' handlers may both hear a call, and each guard is told once."""
        guards: Guards = []
        for step in self.step.chain():
            heard: set[UUID] = step.note(set, type(self))
            if run_id not in heard:
                heard.add(run_id)
                guards += [(guard, step) for guard in step.all(Guard)]
        return guards


class Inspector(_Handler):
    """Checks the model calls that we could not reach. It may block, so it runs off the loop."""

    ignore_llm = ignore_chain = ignore_agent = True

    @property
    def run_inline(self) -> bool:  # type: ignore[override]
        """With nothing to check, it needs no thread."""
        return is_vetted()

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **details: Any
    ) -> None:
        """Check a chat model's call."""
        self.check(_model_call(run_id, serialized, messages[0], details))

    def check(self, call: ModelCall) -> None:
        """Raise if any guard refuses `call`."""
        if not is_vetted():
            for guard, step in self._yet_to_hear(call.run_id):
                guard._admit(step)
                guard._inspect(step, call)


class Listener(_Handler):
    """Reports the start and the end of each call. Runs beneath the step inherit it."""

    run_inline = True

    def __init__(self, step: Step) -> None:
        super().__init__(step)
        self.inspector = Inspector(step)
        self._running: dict[UUID, tuple[ModelCall, Guards]] = {}

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        """Report a tool call."""
        args = details.get("inputs")
        if args is None:
            args = {"input": input_str}
        namespace = (details.get("metadata") or {}).get("langgraph_checkpoint_ns")
        tool = ToolStart(serialized["name"], args, details.get("tool_call_id"), run_id, namespace)
        for guard, step in self._yet_to_hear(run_id):
            guard._tool_started(step, tool)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **details: Any
    ) -> None:
        """Report a chat model's call."""
        self._start(_model_call(run_id, serialized, messages[0], details))

    def on_llm_start(
        self, serialized: Any, prompts: list[str], *, run_id: UUID, **details: Any
    ) -> None:
        """Check and report a text model's call."""
        call = _model_call(run_id, serialized, [HumanMessage(prompts[0])], details)
        self.inspector.check(call)
        self._start(call)

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **details: Any) -> None:
        """Check and report a decision model's call, which LangChain reports as a chain."""
        if details.get("run_type") == "llm":
            call = _model_call(run_id, serialized, _as_messages(inputs), details)
            self.inspector.check(call)
            self._start(call)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **details: Any) -> None:
        """Keep each chunk, for a stream that is stopped or that repeats its usage."""
        if run_id in self._running:
            chunk = getattr(details.get("chunk"), "message", None) or AIMessage(token)
            self._running[run_id][0].chunks.append(chunk)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        """Report a reply."""
        for batch in response.generations[:1]:
            for generation in batch[:1]:
                reply = getattr(generation, "message", None) or AIMessage(generation.text)
                self._end(run_id, reply)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **details: Any) -> None:
        """Report a decision."""
        if run_id in self._running:
            self._end(run_id, AIMessage("", usage_metadata=getattr(outputs, "usage", None)))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        """Report a call that was cancelled or broke off. One that a provider refused is free."""
        if run_id in self._running:
            call, _ = self._running[run_id]
            if call.chunks or not isinstance(error, Exception):
                self._end(run_id, None)

    def _start(self, call: ModelCall) -> None:
        guards = self._yet_to_hear(call.run_id)
        for guard, step in guards:
            guard._model_started(step, call)
        self._running[call.run_id] = call, guards

    def _end(self, run_id: UUID, reply: BaseMessage | None) -> None:
        if run_id in self._running:
            call, guards = self._running.pop(run_id)
            call.reply = reply
            for guard, step in guards:
                guard._model_ended(step, call)


def _model_call(
    run_id: UUID, serialized: Any, prompt: list[BaseMessage], details: Mapping[str, Any]
) -> ModelCall:
    metadata = details.get("metadata") or {}
    name = metadata.get("ls_model_name") or (serialized or {}).get("name", "")
    return ModelCall(run_id, name, metadata.get("ls_provider"), prompt, serialized)


def _as_messages(value: object) -> list[BaseMessage]:
    """Read a decision model's request, which mixes messages and data."""
    if isinstance(value, BaseMessage):
        return [value]
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [message for item in value for message in _as_messages(item)]
    return [HumanMessage(value if isinstance(value, str) else to_json(value))]
