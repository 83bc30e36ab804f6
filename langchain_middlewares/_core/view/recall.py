"""The tool with which the model reads a result that it was not shown whole."""

import json
import re
import unicodedata
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import conceal, reveal
from langchain_middlewares._core.record.content import plain_text, to_json
from langchain_middlewares._core.tool_names import name_of
from langchain_middlewares._core.view.context import fingerprint
from langchain_middlewares._core.view.excerpts import word_start

RECALL_TOOL = "recall_tool_result"

_MAX_LENGTH = 40_000
_AROUND_A_MATCH = 200


def recall_tool() -> BaseTool:
    """Build the tool. Every request pays for its schema, so that is short."""
    return StructuredTool.from_function(
        _recall,
        name=RECALL_TOOL,
        description="Search or page through a tool result that was cut or cleared.",
        handle_tool_error=True,
    )


def can_recall() -> bool:
    """Whether the running agent has the tool."""
    tools = [tool for member in current_step().members for tool in getattr(member, "tools", ())]
    return RECALL_TOOL in map(name_of, tools)


def recall_hint(message: BaseMessage, offset: int = 0, search: str = "") -> str:
    """Tell the model how to read `message`. Not every provider shows it the ids of its calls."""
    arguments = f'ref="{fingerprint(str(message.id))}"'
    if offset:
        arguments += f", offset={offset}"
    if search:
        arguments += f", search={to_json(search)}"
    return f"{RECALL_TOOL}({arguments})"


def _recall(
    runtime: ToolRuntime[Any, Any], ref: str, search: str = "", offset: int = 0, length: int = 4_000
) -> ToolMessage:
    result = _find(runtime.state["messages"], ref.strip())
    # Concealed whole, because a page could end in the middle of a value.
    [safe] = conceal([result])
    text = plain_text(safe)
    if length < 1 or not 0 <= offset <= len(text):
        raise ToolException(f"offset must be from 0 to {len(text)}, and length at least 1.")
    length = min(length, _MAX_LENGTH)
    if search:
        answer = _matches(result, text, conceal(search), offset, length)
    else:
        answer = _page(result, text, offset, length, has_placeholders=safe is not result)
    return reveal(ToolMessage(answer, tool_call_id=runtime.tool_call_id, name=RECALL_TOOL))


def _find(history: list[BaseMessage], ref: str) -> BaseMessage:
    for message in reversed(history):
        call_id = getattr(message, "tool_call_id", None)
        if message.type == "tool" and ref in (fingerprint(str(message.id)), call_id):
            return message
    raise ToolException(
        f"No result has the ref {ref!r}. A summary may have replaced it: run its tool again."
    )


def _page(result: BaseMessage, text: str, start: int, length: int, has_placeholders: bool) -> str:
    end = min(start + length, len(text))
    if has_placeholders:
        start = word_start(text, start)
        end = word_start(text, end)
        if end <= start:
            end = word_start(text, start + _AROUND_A_MATCH)
    more = f" Next: {recall_hint(result, end)}" if end < len(text) else ""
    return f"{text[start:end]}\n[Characters {start} to {end} of {len(text)}.{more}]"


def _matches(result: BaseMessage, text: str, search: str, offset: int, length: int) -> str:
    passages: list[str] = []
    shown_up_to = offset
    for match in _pattern(search).finditer(text, offset):
        if match.end() <= shown_up_to:
            continue
        start = word_start(text, max(0, match.start() - _AROUND_A_MATCH))
        if length <= 0:
            passages.append(f"[More: {recall_hint(result, match.start(), search)}]")
            break
        shown_up_to = word_start(text, match.end() + _AROUND_A_MATCH)
        passages.append(f"[At offset {start}]\n{text[start:shown_up_to]}")
        length -= shown_up_to - start
    return "\n".join(passages) or "No match. The search is for plain text, in any case."


def _pattern(search: str) -> re.Pattern[str]:
    """Match `search` as plain text: composed or not, and as JSON would escape it."""
    spellings = [unicodedata.normalize(form, search) for form in ("NFC", "NFD")]
    spellings.append(json.dumps(spellings[0])[1:-1])
    return re.compile("|".join(map(re.escape, dict.fromkeys(spellings))), re.IGNORECASE)
