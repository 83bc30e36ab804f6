"""Send the events of a run to a callback, to its stream and to OpenTelemetry."""

import importlib
import inspect
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from langchain_middlewares._core.log import Event, Sink, logger
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import Step

if TYPE_CHECKING:
    from opentelemetry.logs import Logger, LoggerProvider

# The facts for which OpenTelemetry's conventions have a name.
_CONVENTIONS = {"tool": "gen_ai.tool.name", "model": "gen_ai.request.model", "error": "error.type"}


class EventsMiddleware(StackMember, Sink):
    """Reports each intervention of any middleware, in this agent and in those inside its tools.

    Args:
        on_event: Called with each `Event`, where it happens. It should return quickly.
        stream: Also write each event, as a dict, to `stream_mode="custom"`.
        opentelemetry: Also emit each event to the global logger provider, or to the one given.
    """

    def __init__(
        self,
        on_event: Callable[[Event], object] | None = None,
        *,
        stream: bool = False,
        opentelemetry: bool | LoggerProvider = False,
    ) -> None:
        super().__init__()
        if on_event is not None and not callable(on_event):
            raise TypeError(f"on_event must be a function of the event, got {on_event!r}")
        if inspect.iscoroutinefunction(on_event) or inspect.iscoroutinefunction(self.handle):
            raise TypeError("Events are not awaited. Use a plain function, which may queue them.")
        self.on_event = on_event
        self.stream = stream
        self._telemetry = _telemetry_logger(opentelemetry) if opentelemetry else None

    def handle(self, event: Event) -> None:
        """Take one event. By default, pass it to `on_event`."""
        if self.on_event:
            self.on_event(event)

    def _hear(self, step: Step, event: Event) -> None:
        deliveries: list[Callable[[], object]] = [partial(self.handle, event)]
        if self.stream and step.runtime:
            deliveries.append(partial(step.runtime.stream_writer, event.to_dict()))
        if self._telemetry:
            deliveries.append(partial(_export, self._telemetry, event))
        for deliver in deliveries:
            try:
                deliver()
            except Exception:
                logger.exception("%s: a sink failed on the event %r", self.name, event.name)


@cache
def _logs_api() -> ModuleType:
    # LangGraph's server requires OpenTelemetry 1.45, where the module still has its old name.
    for name in ("opentelemetry.logs", "opentelemetry._logs"):
        with suppress(ImportError):
            return importlib.import_module(name)
    raise ImportError("Install langchain-middlewares[opentelemetry] to export.")


def _telemetry_logger(provider: bool | LoggerProvider) -> Logger:
    if isinstance(provider, bool):
        provider = cast("LoggerProvider", _logs_api().get_logger_provider())
    return provider.get_logger(logger.name)


def _export(telemetry: Logger, event: Event) -> None:
    attributes: dict[str, Any] = {
        "gen_ai.conversation.id": event.thread_id,
        "gen_ai.tool.call.id": event.tool_call_id,
        f"{logger.name}.middleware": event.middleware,
        f"{logger.name}.run_id": event.run_id,
    }
    for key, value in event.facts.items():
        attributes[_CONVENTIONS.get(key, f"{logger.name}.{key}")] = value
    # Python's levels are 10 apart from DEBUG = 10, and OpenTelemetry's 4 apart from DEBUG = 5.
    severity = min(event.level, logging.CRITICAL) // 10 * 4 + 1
    telemetry.emit(
        event_name=f"{logger.name}.{event.name.replace(' ', '_')}",
        timestamp=round(event.time.timestamp() * 1e9),
        severity_number=_logs_api().SeverityNumber(severity),
        body=f"{event.middleware}: {event.name}",
        attributes={key: value for key, value in attributes.items() if value is not None},
    )
