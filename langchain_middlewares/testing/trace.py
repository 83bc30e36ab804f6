"""Record which hooks a stack of middleware runs, and show them."""

from collections.abc import Iterator, Sequence
from typing import Any

from langgraph.errors import GraphInterrupt

from langchain_middlewares._core.hooks.pairing import NODE_HOOKS
from langchain_middlewares.base import IO, AgentMiddleware
from langchain_middlewares.testing.picture import Row, draw
from langchain_middlewares.testing.recording import (
    AnyMiddleware,
    Recorder,
    Span,
    own_forms,
    require_middleware,
)


class _Calls(AgentMiddleware[Any, Any, Any]):
    """The innermost layer, whose spans stand for the model and the tools themselves."""

    async def around_model(self, request: Any, handler: Any, io: IO) -> Any:
        return await handler(request)

    around_tool = around_model


_CALLS = _Calls.__name__


class HookTrace:
    """Records the hooks of an agent built with `middleware=trace.middleware`.

    Print it for a tree. In a notebook it shows as a picture.

    Attributes:
        middleware: Stand-ins for the stack, to pass to `create_agent`.
        nodes: The graph nodes that each middleware adds, by its name.
    """

    def __init__(self, middleware: Sequence[AnyMiddleware]) -> None:
        stack = [require_middleware(m, "Each item of the list") for m in middleware]
        self._recorder = Recorder()
        self.middleware = [self._recorder.observe(m) for m in (*stack, _Calls())]
        self.nodes = {
            m.name: [f"{m.name}.{hook}" for hook in NODE_HOOKS if own_forms(m, hook)] for m in stack
        }

    @property
    def events(self) -> list[str]:
        """All that ran, in order: `"Mine.before_model"`, `"model"`, `"tool search"` and so on."""
        return [_title(span) for top in self._recorder.spans for span in top.walk()]

    def clear(self) -> None:
        """Forget what has been recorded."""
        self._recorder.spans.clear()

    def to_svg(self) -> str:
        """Draw the trace, with a column for each middleware."""
        lanes = {name: [n.rpartition(".")[2] for n in nodes] for name, nodes in self.nodes.items()}
        return draw(lanes, [self._row(span) for span in self._recorder.spans])

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __repr__(self) -> str:
        lines = ["Hooks that ran", *_branches(self._recorder.spans), "Graph nodes added"]
        for place, (name, nodes) in enumerate(self.nodes.items(), 1):
            hooks = ", ".join(node.rpartition(".")[2] for node in nodes) or "none"
            lines.append(f"{'└' if place == len(self.nodes) else '├'}─ {name}: {hooks}")
        return "\n".join(lines)

    def _row(self, span: Span) -> Row:
        is_call = span.middleware == _CALLS
        return Row(
            lane=len(self.nodes) if is_call else list(self.nodes).index(span.middleware),
            text=_title(span) if is_call else span.hook,
            kind="call" if is_call else "node" if span.hook in NODE_HOOKS else "wrap",
            note=_note(span),
            children=[self._row(child) for child in span.children],
        )


def _title(span: Span) -> str:
    if span.middleware != _CALLS:
        return span.label
    return "model" if span.hook == "wrap_model_call" else f"tool {span.given.tool_call['name']}"


def _note(span: Span) -> str:
    """Say what a hook did that was more than passing on. Names only: no message text."""
    if span.error:
        if any(child.error is span.error for child in span.children):
            return ""
        paused = isinstance(span.error, GraphInterrupt)
        return "interrupted" if paused else f"raised {type(span.error).__name__}"
    if any(child.result is span.result for child in span.children):
        return ""
    update = span.update
    target = update.pop("jump_to", None)
    notes = [f"set {', '.join(update)}"] if update else []
    if target:
        notes.append(f"jumped to {target}")
    if span.hook not in NODE_HOOKS and span.middleware != _CALLS and span.result is not None:
        notes += [] if span.children else ["answered by itself"]
    return "; ".join(notes)


def _branches(spans: list[Span], indent: str = "") -> Iterator[str]:
    for span in spans:
        fork, stem = ("└─ ", "   ") if span is spans[-1] else ("├─ ", "│  ")
        note = _note(span)
        yield indent + fork + _title(span) + (f"  ({note})" if note else "")
        yield from _branches(span.children, indent + stem)
