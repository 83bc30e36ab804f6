"""The tool with which an agent asks for tools that were hidden from it."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.tools import BaseTool, StructuredTool

from langchain_middlewares._core.record.history import rounds
from langchain_middlewares._core.tool_names import MORE_TOOLS


def more_tools_tool() -> BaseTool:
    """The call itself is the request: the next model step reads it from the history."""

    def acknowledge(**_: Any) -> str:
        return "Any tools that fit are now in your list. If you see none, there are none."

    need = {"type": "string", "description": "What you need to do, in a sentence."}
    return StructuredTool(
        name=MORE_TOOLS,
        description="You see only some of your tools. Call this when none of them fits the job.",
        args_schema={"type": "object", "properties": {"need": need}, "required": ["need"]},
        func=acknowledge,
    )


def stated_needs(messages: Sequence[AnyMessage]) -> str:
    """Return what the last step asked `request_more_tools` for."""
    for message, results in rounds(messages):
        answered = {id_ for id_, result in results.items() if result.status == "success"}
        calls = [c for c in message.tool_calls if c["name"] == MORE_TOOLS and c["id"] in answered]
        return "\n".join(str(call["args"].get("need") or "the next step") for call in calls)
    return ""
