"""One event for each intervention: a log record, and the same to each sink that covers the run."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.guards import Guard
from langchain_middlewares._core.step import Step

logger = logging.getLogger("langchain_middlewares")


@dataclass(frozen=True)
class Event:
    """Something that a middleware did. It holds no message text and no personal data."""

    middleware: str
    name: str
    level: int
    """As in `logging`. `WARNING` and above need your attention."""
    facts: dict[str, Any]
    """Names, counts and types, as JSON values."""
    time: datetime
    thread_id: str | None
    run_id: str | None
    """One `invoke` or `stream`. For a sub-agent's event, that of the outermost guarded agent."""
    tool_call_id: str | None

    def to_dict(self) -> dict[str, Any]:
        """Return the event as JSON values."""
        readable = {"level": logging.getLevelName(self.level), "time": self.time.isoformat()}
        return {"type": "middleware_event", **asdict(self), **readable}


class Sink(Guard):
    """A middleware that hears the events of its agent, and of every agent inside it."""

    def _hear(self, step: Step, event: Event) -> None:
        raise NotImplementedError


def emit(
    middleware: str,
    event: str,
    level: int = logging.INFO,
    *,
    tool_call_id: str | None = None,
    **facts: object,
) -> None:
    """Report an intervention to the log, and to each `EventsMiddleware` that covers the run.

    Args:
        middleware: Who intervened, usually `self.name`.
        event: What it did, in a few fixed words.
        level: As in `logging`.
        tool_call_id: By default, the tool call that is running.
        facts: Names, counts and types, and never message text. An exception gives only its type.
    """
    steps = current_step().chain()
    sinks = {sink: step for step in steps for sink in step.all(Sink)}
    if not sinks and not logger.isEnabledFor(level):
        return
    tasks = [step.task for step in steps if step.task]
    calls = [task.tool_call["id"] for task in tasks if task.tool_call]
    happened = Event(
        middleware=middleware,
        name=event,
        level=level,
        facts=_as_json(facts),
        time=datetime.now(UTC),
        thread_id=tasks[-1].thread_id if tasks else None,
        run_id=tasks[-1].run_id if tasks else None,
        tool_call_id=tool_call_id or next(iter(calls), None),
    )
    _log(happened)
    for sink, step in sinks.items():
        sink._hear(step, happened)


def _log(event: Event) -> None:
    details = "".join(f" {key}={_on_one_line(value)}" for key, value in event.facts.items())
    shared = ("middleware", "facts", "thread_id", "run_id", "tool_call_id")
    extra = {"event": event.name, **{key: getattr(event, key) for key in shared}}
    logger.log(event.level, "%s: %s%s", event.middleware, event.name, details, extra=extra)


def _on_one_line(value: object) -> str:
    text = str(value)
    return text if text.isprintable() else repr(text)


def _as_json(value: object) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_as_json(item) for item in value]
    if isinstance(value, BaseException):
        return type(value).__name__
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    return str(value)
