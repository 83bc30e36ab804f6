"""The size of a whole request, corrected by the usage that the provider last reported."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AnyMessage, BaseMessage, SystemMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_middlewares._core.content import to_json
from langchain_middlewares._core.memo import Memo
from langchain_middlewares._core.stack import State, notes
from langchain_middlewares._core.tokens import bound_messages, count_messages
from langchain_middlewares._core.tool_names import Tool

# A larger gap is no matter of tokenizers: it is a file, a provider's tool or a trimmed history.
_MAX_SCALE = 2

_schemas: Memo[SystemMessage] = Memo()


def window_of(model: object) -> int | None:
    """Return the input tokens that `model` accepts, if its profile says."""
    window = (getattr(model, "profile", None) or {}).get("max_input_tokens")
    return window if isinstance(window, int) and window > 0 else None


def outdate_usage(state: State) -> None:
    """Note that this call shows less of the history than the provider last counted."""
    notes(state)["usage_is_outdated"] = True


def _schema(tool: Tool) -> SystemMessage:
    if isinstance(tool, dict):
        return SystemMessage(to_json(tool))
    return _schemas.get(id(tool)) or _schemas.put(
        tool, SystemMessage(to_json(convert_to_openai_tool(tool)))
    )


class Meter:
    """Measures one request: system prompt, tool schemas and messages.

    Reported usage only ever raises a count, because some servers leave cached tokens out of it.
    Everything but `bound` may tokenize, so keep it off the event loop.
    """

    def __init__(self, request: ModelRequest[Any], messages: Sequence[AnyMessage] = ()) -> None:
        self._messages = messages = messages or request.messages
        self._fixed = list(map(_schema, request.tools))
        if request.system_message:
            self._fixed.append(request.system_message)
        self._reported, self._sent = 0, len(messages)
        if "usage_is_outdated" not in notes(request.state):
            for position in reversed(range(len(messages))):
                if (message := messages[position]).type == "ai":
                    usage = message.usage_metadata
                    self._reported, self._sent = usage["input_tokens"] if usage else 0, position
                    break

    def bound(self) -> int:
        """Return a quick upper bound on `count` plus `unexplained`, with no tokenizer."""
        since = bound_messages(self._messages[self._sent :])
        local = bound_messages(self._fixed) + bound_messages(self._messages)
        return max(local, self._reported + _MAX_SCALE * since if self._reported else 0)

    def count(self, messages: Sequence[BaseMessage]) -> int:
        """Return the size that the request would have with these messages."""
        return round(self.scale * (count_messages(self._fixed) + count_messages(messages)))

    @cached_property
    def scale(self) -> float:
        """The provider's tokens for each one of ours."""
        return min(max(self._reported / self._expected, 1), _MAX_SCALE)

    @property
    def unexplained(self) -> int:
        """The reported tokens that `scale` does not account for."""
        return max(0, self._reported - _MAX_SCALE * self._expected)

    @cached_property
    def _expected(self) -> int:
        sent = [*self._fixed, *self._messages[: self._sent]] if self._reported else []
        return count_messages(sent) or 1
