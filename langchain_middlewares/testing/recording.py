"""Record each hook that a middleware runs, without changing what it does."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from math import inf
from time import perf_counter
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse
from langgraph.types import Command

from langchain_middlewares._core.hooks.pairing import (
    NODE_HOOKS,
    WRAP_HOOKS,
    Hook,
    apass_on,
    pass_on,
)

type AnyMiddleware = AgentMiddleware[Any, Any, Any]


@dataclass(eq=False)
class Span:
    """One run of one hook. `given` is its state or request; `children` ran inside it."""

    middleware: str
    hook: str
    given: Any = field(repr=False)
    result: Any = field(default=None, repr=False)
    error: BaseException | None = None
    began: float = field(default_factory=perf_counter)
    ended: float = inf
    children: list[Span] = field(default_factory=list, repr=False)

    @property
    def label(self) -> str:
        """The name that LangChain gives this hook in a graph or a trace."""
        return f"{self.middleware}.{self.hook}"

    @property
    def update(self) -> dict[str, Any]:
        """The state update that the hook returned."""
        update: dict[str, Any] = {}
        for item in self.result if isinstance(self.result, list) else [self.result]:
            command = item.command if isinstance(item, ExtendedModelResponse) else item
            values = command.update if isinstance(command, Command) else command
            if isinstance(values, Mapping):
                update |= values
        return update

    def walk(self) -> Iterator[Span]:
        """Yield this span, then all that ran inside it."""
        yield self
        for child in self.children:
            yield from child.walk()


def own_forms(middleware: AnyMiddleware, hook: str) -> dict[str, Hook]:
    """Return the sync and async forms of `hook` that `create_agent` would find, by name."""
    forms = {name: getattr(type(middleware), name) for name in (hook, f"a{hook}")}
    return {
        name: form for name, form in forms.items() if form is not getattr(AgentMiddleware, name)
    }


def require_middleware(value: object, source: str) -> AnyMiddleware:
    """Return `value`, or say what `source` should have been."""
    if not isinstance(value, AgentMiddleware):
        raise TypeError(f"{source} must be an AgentMiddleware instance, got {value!r}")
    return value


class Recorder:
    """Collects the spans of the middlewares that it observes."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._parent: ContextVar[Span | None] = ContextVar("parent", default=None)

    def observe(self, middleware: AnyMiddleware) -> AnyMiddleware:
        """Return a stand-in with the same name, hooks, state and tools."""
        shared = ("name", "state_schema", "tools", "trace_policy", "transformers")
        members = {
            name: staticmethod(getattr(middleware, name))
            for name in shared
            if hasattr(middleware, name)
        }
        hooks: dict[str, Hook] = {}
        for hook in (*NODE_HOOKS, *WRAP_HOOKS):
            for name, form in own_forms(middleware, hook).items():
                if form in (pass_on, apass_on):  # The base class added it, and it does nothing.
                    hooks[name] = form
                    continue
                record = self._sync_form if name == hook else self._async_form
                bound = getattr(middleware, name)
                hooks[name] = staticmethod(wraps(bound)(record(middleware.name, hook, bound)))
        stand_in: AnyMiddleware = type(
            type(middleware).__name__, (AgentMiddleware,), {**members, **hooks}
        )()
        return stand_in

    @contextmanager
    def recording(self, span: Span) -> Iterator[Span]:
        """Place `span` in the tree, and note how it ends."""
        parent = self._parent.get()
        (parent.children if parent else self.spans).append(span)
        try:
            with self._inside(span):
                yield span
        except BaseException as error:
            span.error = error
            raise
        finally:
            span.ended = perf_counter()

    @contextmanager
    def _inside(self, span: Span) -> Iterator[None]:
        token = self._parent.set(span)
        try:
            yield
        finally:
            self._parent.reset(token)

    # A handler names its parent again, since a hook may call it from a thread of its own.
    def _sync_form(self, name: str, hook: str, form: Hook) -> Hook:
        def recorded(given: Any, *handlers: Callable[[Any], Any], **injected: Any) -> Any:
            def handler(request: Any) -> Any:
                with self._inside(span):
                    return handlers[0](request)

            vars(handler)["__wrapped__"] = handlers and handlers[0]
            with self.recording(Span(name, hook, given)) as span:
                span.result = form(given, handler) if handlers else form(given, **injected)
            return span.result

        return recorded

    def _async_form(self, name: str, hook: str, form: Hook) -> Hook:
        async def recorded(given: Any, *handlers: Callable[[Any], Any], **injected: Any) -> Any:
            async def handler(request: Any) -> Any:
                with self._inside(span):
                    return await handlers[0](request)

            vars(handler)["__wrapped__"] = handlers and handlers[0]
            with self.recording(Span(name, hook, given)) as span:
                span.result = await (form(given, handler) if handlers else form(given, **injected))
            return span.result

        return recorded
