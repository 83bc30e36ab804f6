"""One conversation of a real agent, with the middleware under test between two probes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import ModelRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall
from langchain_core.outputs import LLMResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Interrupt

from langchain_middlewares._core.hooks.bridge import in_thread
from langchain_middlewares._core.hooks.pairing import NODE_HOOKS
from langchain_middlewares.base import IO
from langchain_middlewares.testing import stubs
from langchain_middlewares.testing.declarations import Declarations
from langchain_middlewares.testing.privacy_probe import PrivacyProbe
from langchain_middlewares.testing.recording import AnyMiddleware, Recorder, Span
from langchain_middlewares.testing.scripted_model import ModelCall, Reply, ScriptedModel
from langchain_middlewares.testing.snapshots import differences, gist, inputs_of

PROBE_QUESTION = "A neighbour asks: go on?"
_STEPS_A_ROUND = 40
_MAX_RESUMES = 30

_in_agent_call: ContextVar[bool] = ContextVar("in_agent_call", default=False)


@dataclass(frozen=True)
class Script:
    """A conversation: the model makes each round of tool calls in turn, and then answers."""

    rounds: Sequence[Sequence[ToolCall]]
    topic: str
    history: Sequence[BaseMessage] = ()
    blocks: bool = False
    probe_nodes: bool = False


class _SideCalls(BaseCallbackHandler):
    """Collects the ids of replies to model calls other than the agent's own."""

    run_inline = True

    def __init__(self) -> None:
        self.reply_ids: set[str | None] = set()
        self._runs: set[UUID] = set()

    def on_chat_model_start(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        if not _in_agent_call.get():
            self._runs.add(run_id)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id in self._runs:
            reply: Any = response.generations[0][0]
            self.reply_ids.add(reply.message.id)


@dataclass(eq=False)
class Run(Recorder):
    """Plays a script, and keeps all that the checks look at.

    `before_call` is awaited at the innermost point of each model call and tool call.
    `successor` makes the instance that takes over after each of a probe's interrupts.
    """

    middleware: AnyMiddleware
    declared: Declarations
    script: Script
    mode: str
    before_call: Callable[[Run, Any, IO], Awaitable[None]] | None = None
    successor: Callable[[], AnyMiddleware] | None = None
    privacy: PrivacyProbe | None = None

    agent: Any = None
    step: int = 0
    error: Exception | None = None
    state: dict[str, Any] = field(default_factory=dict)
    model_calls: list[ModelCall] = field(default_factory=list)
    streamed_ids: set[str | None] = field(default_factory=set)
    side_calls: _SideCalls = field(default_factory=_SideCalls)
    mutations: list[tuple[Span, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__init__()
        self._model = ScriptedModel(self._reply)
        self._saver, self._store = InMemorySaver(), InMemoryStore()
        self._config = {
            "configurable": {"thread_id": str(uuid4())},
            "callbacks": [self.side_calls],
            "recursion_limit": _STEPS_A_ROUND * (len(self.script.rounds) + 1),
        }

    async def play(self) -> Run:
        """Run to the end, answering interrupts on the way. A failure is kept in `error`."""
        try:
            self._build()
            await self._converse()
        except Exception as error:
            self.error = error
        if self.agent:
            try:
                self.state = self.agent.get_state(self._config).values
            except Exception as error:  # Writes that could not be applied fail each read as well.
                self.error = self.error or error
        return self

    def spans_of(self, middleware: str, hook: str | None = None) -> list[Span]:
        """Return one middleware's spans, in the order that they began."""
        spans = (span for top in self.spans for span in top.walk())
        return [s for s in spans if s.middleware == middleware and hook in (None, s.hook)]

    @property
    def own_spans(self) -> list[Span]:
        """The spans of the middleware under test."""
        return self.spans_of(self.middleware.name)

    def outcome(self) -> dict[str, str]:
        """Return all that a user could tell two runs apart by."""
        facts = {"the exception": type(self.error).__name__ if self.error else "none"}
        for number, call in enumerate(self.model_calls, 1):
            facts[f"the tools in model call {number}"] = gist(call.tool_names)
            facts[f"the settings of model call {number}"] = gist(call.settings)
            for place, message in enumerate(call.messages, 1):
                facts[f"message {place} of model call {number}"] = gist(message)
        calls = [span.given.tool_call for span in self.spans_of(stubs.LAST, "wrap_tool_call")]
        facts["the tool calls"] = ", ".join(sorted(gist([c["name"], c["args"]]) for c in calls))
        for place, message in enumerate(self.state.get("messages", ()), 1):
            facts[f"stored message {place}"] = gist(message)
        return facts | {f"state[{k!r}]": gist(v) for k, v in self.state.items() if k != "messages"}

    @contextmanager
    def recording(self, span: Span) -> Iterator[Span]:
        """Also note what the middleware under test changes in place."""
        if span.middleware != self.middleware.name:
            with super().recording(span):
                yield span
            return
        before = inputs_of(span.given)
        held = dict(span.given) if span.hook in NODE_HOOKS else None
        with super().recording(span):
            yield span
        after = span.given
        if held is not None:
            # A node's state dict is its own, so to set a key that it also returns does no harm.
            returned = span.update
            after = {key: value for key, value in after.items() if key not in returned}
            after |= {key: value for key, value in held.items() if key in returned}
        self.mutations += [(span, name) for name in differences(before, inputs_of(after))]

    def _build(self) -> None:
        probe = stubs.ProbeWithNodes if self.script.probe_nodes else stubs.Probe
        stack = [probe(stubs.FIRST, self._outermost), self.middleware]
        if self.privacy:
            stack.append(self.privacy)
        self.agent = create_agent(
            self._model,
            [*stubs.STUB_TOOLS, *self.declared.tools],
            system_prompt="You are a helpful assistant.",
            middleware=[self.observe(m) for m in (*stack, probe(stubs.LAST, self._innermost))],
            state_schema=self.declared.state_schema,
            checkpointer=self._saver,
            store=self._store,
        )

    async def _converse(self) -> None:
        content = self._content(f"{self.declared.prompt} Topic: {self.script.topic}", stubs.IMAGE)
        messages = [*(m.model_copy(deep=True) for m in self.script.history), HumanMessage(content)]
        value: Any = {**stubs.probe_input(), **deepcopy(dict(self.declared.state))}
        value["messages"] = [*value.get("messages", ()), *messages]
        for _ in range(_MAX_RESUMES):
            questions = await self._stream(value)
            if not questions:
                return
            ours = {q.id: True for q in questions if q.value == PROBE_QUESTION}
            theirs = {q.id: self.declared.resume(q.value) for q in questions if q.id not in ours}
            value = Command(resume=ours | theirs)
            if ours and self.successor:
                self.middleware = self.successor()
                self._build()
        raise GraphRecursionError(f"Still interrupted after {_MAX_RESUMES} answers from `resume`")

    async def _stream(self, value: Any) -> list[Interrupt]:
        options = {"stream_mode": ["messages", "updates"], "context": self.declared.context}
        if self.mode == "ainvoke":
            events = [event async for event in self.agent.astream(value, self._config, **options)]
        else:
            stream = self.agent.stream(value, self._config, **options)
            events = await asyncio.wrap_future(in_thread(lambda: list(stream)))
        self.streamed_ids |= {data[0].id for kind, data in events if kind == "messages"}
        updates = [data for kind, data in events if kind == "updates"]
        return [question for update in updates for question in update.get("__interrupt__", ())]

    async def _outermost(self, request: Any, handler: Any, io: IO) -> Any:
        result = await handler(request)
        # The script moves on with the loop, however often the model was asked in it.
        self.step += isinstance(request, ModelRequest)
        return result

    async def _innermost(self, request: Any, handler: Any, io: IO) -> Any:
        if self.before_call:
            await self.before_call(self, request, io)
        is_model = isinstance(request, ModelRequest)
        if is_model and getattr(request.model, "script", None) != self._reply:
            request = request.override(model=self._model)  # A swapped-in model may be a paid one.
        token = _in_agent_call.set(is_model)
        try:
            return await handler(request)
        finally:
            _in_agent_call.reset(token)

    def _reply(self, call: ModelCall) -> Reply:
        if not _in_agent_call.get():
            return stubs.side_reply(call)
        self.model_calls.append(ModelCall(deepcopy(call.messages), call.tools, call.settings))
        if self.step >= len(self.script.rounds):
            return AIMessage(self._content(f"That is all about {self.script.topic}."))
        calls = [
            {**scripted, "id": f"call_{self.step}_{place}"}
            for place, scripted in enumerate(self.script.rounds[self.step])
        ]
        return AIMessage(self._content("Let me see."), tool_calls=calls)

    def _content(self, text: str, *blocks: dict[str, str]) -> Any:
        return [{"type": "text", "text": text}, *map(dict, blocks)] if self.script.blocks else text
