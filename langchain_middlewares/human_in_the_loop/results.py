"""What the model reads after a reviewer has stepped in."""

import json
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage, add_notification_metadata

from langchain_middlewares._core.boundary.privacy import for_record
from langchain_middlewares._core.record.history import map_results, tool_error

EDIT_NOTICE = (
    "A human reviewer changed this call on purpose before it ran. Do not repeat your original call."
)


def declined(call: ToolCall, decision: dict[str, Any]) -> ToolMessage:
    """Answer a call that the reviewer rejected, or responded to in the tool's place."""
    rejected = f"User rejected the tool call for `{call['name']}` with"
    if decision["type"] == "respond":
        result = ToolMessage(decision["message"], tool_call_id=call["id"], name=call["name"])
    elif reason := decision.get("message"):
        result = tool_error(call, f"{rejected} reason: {reason}")
    else:
        result = tool_error(
            call,
            f"{rejected} id {call['id']}. The tool was not executed. "
            "Do not retry this tool call unless the user explicitly requests it.",
        )
    data = {"decision": decision["type"]}
    return add_notification_metadata(result, source="hitl_interrupt_decision", data=data)


def outcome_unknown(call: ToolCall) -> ToolMessage:
    """Answer an approved call that was started before, and has left no result."""
    text = (
        "This call was approved and started, but its outcome is unknown: it may have taken effect, "
        "or still be running. It was not run again. Check before you repeat it."
    )
    return tool_error(call, text)


def not_repeated(call: ToolCall) -> ToolMessage:
    """Answer someone else's retry of an approved call."""
    text = "This call failed, and may have taken effect. Its approval covered one attempt."
    return tool_error(call, text)


def explain_edit[T](result: T, notice: str, ran: ToolCall) -> T:
    """Say in a result which call really ran, since the history keeps the model's own."""
    args = json.dumps(ran["args"], ensure_ascii=False, default=str)
    text = f"{notice} Executed instead: {ran['name']} with arguments {args}.\n\nTool response:\n"

    def explain(message: ToolMessage) -> ToolMessage:
        if message.tool_call_id != ran["id"]:
            return message
        old = message.content
        content = text + old if isinstance(old, str) else [{"type": "text", "text": text}, *old]
        return for_record(message.model_copy(update={"content": content}))

    return map_results(result, explain)
