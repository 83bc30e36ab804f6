"""Wrap hooks in the form that is cheapest for `create_agent` to call while tracing is off.

It puts each wrap hook in LangSmith's `traceable`. Even with tracing off, that reads a sync hook's
signature on every call, and gives an async hook a task and two trips to a thread. A plain function
with a ready signature is spared both, and the caller awaits the coroutine that it returns.
"""

import inspect
import os
from collections.abc import Callable
from types import MethodType
from typing import Any

from langsmith import get_tracing_context

_SIGNATURE = inspect.signature(lambda request, handler: None)
_SWITCHES = [f"{p}_TRACING{v}" for p in ("LANGSMITH", "LANGCHAIN") for v in ("", "_V2")]


class LightHook:
    """A wrap hook that is an ordinary method while tracing is on, so that its spans are true."""

    def __init__(self, form: Callable[[Any, Any, Any], Any]) -> None:
        self._form = form

    def __get__(self, middleware: object, owner: type | None = None) -> Callable[..., Any]:
        form = self._form
        if middleware is None:
            return form
        if _is_tracing():
            return MethodType(form, middleware)

        def hook(request: Any, handler: Any) -> Any:
            return form(middleware, request, handler)

        vars(hook)["__signature__"] = _SIGNATURE
        return hook


def _is_tracing() -> bool:
    # LangSmith's own check would cache today's environment, and miss a `.env` loaded later.
    return bool(get_tracing_context()["enabled"]) or "true" in map(os.environ.get, _SWITCHES)
