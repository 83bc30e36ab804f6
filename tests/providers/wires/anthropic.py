"""Anthropic's Messages API."""

import json
from uuid import uuid4

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.utils.json import parse_partial_json

from tests.providers.wires.base import (
    BindsThinking,
    as_events,
    as_json,
    check_results,
    function,
    pieces,
    require,
)

BLOCK_TYPES = (
    *("text", "image", "document", "thinking", "redacted_thinking", "tool_use", "tool_result"),
    *("server_tool_use", "web_search_tool_result"),
)


class Anthropic(BindsThinking):
    default_name = "claude-sonnet-4-6"

    def connect(self, root, **options):
        from langchain_anthropic import ChatAnthropic

        options = {"max_retries": 0, "max_tokens": 4096, **options}
        return ChatAnthropic(model=self.name, base_url=root, api_key="test", **options)

    def check(self, body):
        require(json.dumps(body).count('"cache_control"') <= 4, "At most 4 cache_control blocks")
        require(body["messages"][-1]["role"] == "user", "This model does not support prefill")
        choice = body.get("tool_choice", {})
        require(body.get("tools") or not choice, "tool_choice may only be given with tools")
        require(choice.get("type") != "none" or len(choice) == 1, "tool_choice: extra inputs")
        if choice.get("type") == "tool":
            require(choice["name"] in [tool["name"] for tool in body["tools"]], "Tool not found")
        for message in [{"content": body.get("system", "none")}, *body["messages"]]:
            require(message["content"], "all messages must have non-empty content")
            for block in _blocks(message["content"]):
                require(block.get("type") in BLOCK_TYPES, f"Unexpected block: {block}")
                require(block.get("text", "x").strip(), "text blocks must be non-empty")
        check_results(self.read(body)[0])
        self.check_thinking(body)

    def split(self, body):
        messages = []
        for message in body["messages"]:
            blocks = _blocks(message["content"])
            thoughts = [(b["thinking"], b.get("signature")) for b in blocks if "thinking" in b]
            messages.append(([block for block in blocks if "thinking" not in block], thoughts))
        return [_blocks(body.get("system", [])), _blocks(body.get("tools", []))], messages

    def read(self, body):
        messages = [SystemMessage(_text(body["system"]))] if "system" in body else []
        for message in body["messages"]:
            blocks = _blocks(message["content"])
            if message["role"] == "assistant":
                uses = [block for block in blocks if block["type"] == "tool_use"]
                calls = [{"name": u["name"], "args": u["input"], "id": u["id"]} for u in uses]
                messages.append(AIMessage(_text(blocks), tool_calls=calls))
                continue
            for block in blocks:
                if block["type"] == "tool_result":
                    text = _text(block["content"])
                    messages.append(ToolMessage(text, tool_call_id=block["tool_use_id"]))
                else:
                    messages.append(HumanMessage([block]))
        tools = [function(tool["name"]) for tool in body.get("tools", ())]
        return messages, {"tools": tools, "tool_choice": body.get("tool_choice", {}).get("type")}

    def whole(self, body, reply):
        message = self._message(body, reply)
        for block in message["content"]:
            if block["type"] == "tool_use":
                block["input"] = parse_partial_json(block["input"])
        return as_json(message)

    def stream(self, body, reply):
        message = self._message(body, reply)
        delta = {"stop_reason": message["stop_reason"]}
        end = {"type": "message_delta", "delta": delta, "usage": message["usage"]}
        return as_events([*_events(message), end, {"type": "message_stop"}], named=True)

    def broken_stream(self, body, reply):
        error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        return as_events([*_events(self._message(body, reply)), error], named=True)

    def error(self, fault):
        error = {"type": fault.code or "invalid_request_error", "message": fault.message}
        return as_json(fault.body or {"type": "error", "error": error}, fault.status, fault.headers)

    def _message(self, body, reply):
        content = []
        if reply.thinking:
            signature = self.sign_thinking(body, reply.thinking)
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
        content += reply.blocks
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        for call in reply.calls:
            use = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            content.append(use)
        finish = "max_tokens" if reply.finish == "length" else reply.finish
        return {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": self.name,
            "content": content,
            "stop_reason": finish or ("tool_use" if reply.calls else "end_turn"),
            "usage": {"input_tokens": reply.sent, "output_tokens": reply.written, **reply.usage},
        }


def _blocks(content):
    """The blocks of `content`, without the cache marks, which are no part of a prefix."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [{k: v for k, v in block.items() if k != "cache_control"} for block in content]


def _text(content):
    return "".join(block.get("text", "") for block in _blocks(content))


def _events(message):
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        empty, deltas = {}, []
        if block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": p} for p in pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": p} for p in pieces(block["text"])]
        elif block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": p} for p in pieces(block["input"])
            ]
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
