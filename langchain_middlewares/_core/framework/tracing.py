"""Spare wrap hooks the cost of tracing while it is off."""

import inspect
import os
from collections.abc import Callable
from types import MethodType
from typing import Any

from langsmith import get_tracing_context

_TRACING_SWITCHES = [
    f"{prefix}_TRACING{version}" for prefix in ("LANGSMITH", "LANGCHAIN") for version in ("", "_V2")
]
_HOOK_SIGNATURE = inspect.signature(lambda request, handler: None)


class LightHook:
    """A wrap hook in the form that is cheapest for `create_agent` to call while tracing is off.

    It puts each wrap hook in LangSmith's `traceable`. Even with tracing off, that reads a sync
    hook's signature on every call, and gives an async hook a task and two trips to a thread. A
    plain function with a ready signature is spared both. While tracing is on, the hook is an
    ordinary method, so that its spans are true.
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

        def hook(request: Any, handler: Any) -> Any:
            return method(request, handler)

        vars(hook).update(__signature__=_HOOK_SIGNATURE, __wrapped__=method)
        return hook


def _is_tracing() -> bool:
    # LangSmith's own check would cache today's environment, and miss a `.env` loaded later.
    switches = map(os.environ.get, _TRACING_SWITCHES)
    return bool(get_tracing_context()["enabled"]) or "true" in switches
