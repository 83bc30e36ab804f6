"""The tool with which the model reads a result that was cleared or shortened."""

from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares._core.record.content import plain_text
from langchain_middlewares._core.view.context import RECALL_TOOL, fingerprint, recall_hint

_MAX_LENGTH = 40_000


def _recall(runtime: ToolRuntime[Any, Any], ref: str, offset: int = 0, length: int = 4_000) -> str:
    results = (message for message in reversed(runtime.state["messages"]) if message.type == "tool")
    result = next((m for m in results if ref in (fingerprint(str(m.id)), m.tool_call_id)), None)
    if result is None:
        raise ToolException(
            f"No result has the ref {ref!r}. A summary may have replaced it: run its tool again."
        )
    # Concealed whole, because a page could end in the middle of a value.
    text = plain_text(conceal([result])[0])
    if length < 1 or not 0 <= offset <= len(text):
        raise ToolException(f"offset must be from 0 to {len(text)}, and length at least 1.")
    end = min(offset + min(length, _MAX_LENGTH), len(text))
    more = f" Next: {recall_hint(result, end)}" if end < len(text) else ""
    return f"{text[offset:end]}\n[Characters {offset} to {end} of {len(text)}.{more}]"


def recall_tool() -> BaseTool:
    """Build the tool."""
    return StructuredTool.from_function(
        _recall,
        name=RECALL_TOOL,
        description=(
            "Read a tool result that was cleared or shortened, a page at a time. `ref` is given "
            "where the text was. `offset` and `length` are in characters."
        ),
        handle_tool_error=True,
    )
