"""Spare wrap hooks the cost of tracing while it is off."""

import inspect
import os
from collections.abc import Callable
from types import MethodType
from typing import Any

from langsmith import get_tracing_context
from langsmith.utils import tracing_is_enabled

from langchain_middlewares._core.framework.closures import factory_cell
from langchain_middlewares._core.framework.config import current_config
from langchain_middlewares._core.framework.task import Task

_TRACING_SWITCHES = [
    f"{prefix}_TRACING{version}" for prefix in ("LANGSMITH", "LANGCHAIN") for version in ("", "_V2")
]
_HOOK_SIGNATURE = inspect.signature(lambda request, handler: None)


class LightHook:
    """A wrap hook in the form that is cheapest for `create_agent` to call while tracing is off.

    It puts each wrap hook in LangSmith's `traceable`. Even with tracing off, that reads a sync
    hook's signature on every call, and gives an async hook a task and two trips to a thread. A
    plain function with a ready signature is spared both. While tracing is on, the hook is an
    ordinary method, so that its spans are true. A light hook also spares the next one, if that is
    light too, the rest of `traceable`.
    """

    def __init__(self, form: Callable[[Any, Any, Any], Any]) -> None:
        self._form = form

    def __get__(self, middleware: object, owner: type | None = None) -> Callable[..., Any]:
        form = self._form
        if middleware is None:
            return form
        method = MethodType(form, middleware)
        if _is_tracing():
            return method

        has_run = False

        def hook(request: Any, handler: Any) -> Any:
            nonlocal has_run
            if not has_run:
                has_run = True
                _trace_next_hook_on_demand(handler)
            return method(request, handler)

        # Under the name `__wrapped__`, an async method would have the hook taken for async.
        vars(hook).update(__signature__=_HOOK_SIGNATURE, light_method=method)
        return hook


def _trace_next_hook_on_demand(handler: object) -> None:
    place = factory_cell(handler, "inner")
    if place is None:
        return
    place = factory_cell(place.cell_contents, "outer") or place  # The last hook stands alone.
    traced = place.cell_contents
    if not hasattr(traced, "light_method"):
        return
    hook = traced.__wrapped__

    def on_demand(request: Any, handler: Any) -> Any:
        return (traced if _is_node_traced() else hook)(request, handler)

    vars(on_demand)["__wrapped__"] = hook
    place.cell_contents = on_demand


def _is_node_traced() -> bool:
    notes = Task.notes(current_config() or {})
    if notes is None:
        return bool(tracing_is_enabled())
    if "is_traced" not in notes:
        notes["is_traced"] = tracing_is_enabled()
    return bool(notes["is_traced"])


def _is_tracing() -> bool:
    # LangSmith's own check would cache today's environment, and miss a `.env` loaded later.
    switches = map(os.environ.get, _TRACING_SWITCHES)
    return bool(get_tracing_context()["enabled"]) or "true" in switches
