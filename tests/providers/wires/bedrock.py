"""Amazon Bedrock's Converse API."""

import json
import re
import struct
from itertools import pairwise
from zlib import crc32

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.utils.json import parse_partial_json

from tests.providers.wires.base import (
    BindsThinking,
    Response,
    as_json,
    check_results,
    function,
    pieces,
    require,
)

_CODES = {400: "ValidationException", 429: "ThrottlingException"}


class Bedrock(BindsThinking):
    default_name = "us.anthropic.claude-sonnet-4-6"

    def connect(self, root, timeout=60, **options):
        import boto3
        from botocore.config import Config
        from langchain_aws import ChatBedrockConverse

        client = boto3.client(
            "bedrock-runtime",
            endpoint_url=root,
            region_name="us-east-1",
            aws_access_key_id="test",
            aws_secret_access_key="test",
            config=Config(retries={"total_max_attempts": 1}, read_timeout=timeout),
        )
        return ChatBedrockConverse(
            model=self.name,
            client=client,
            bedrock_client=client,
            region_name="us-east-1",
            **options,
        )

    def check(self, body):
        roles = ["assistant", *(message["role"] for message in body["messages"])]
        require(all(a != b for a, b in pairwise(roles)), "Roles must alternate, user first")
        if "anthropic" not in self.name:
            require("cachePoint" not in json.dumps(body), "This model has no prompt caching")
        for message in body["messages"]:
            blocks = message["content"]
            kinds = {kind for block in blocks for kind in block}
            require("toolConfig" in body or "toolUse" not in kinds, "toolConfig must be defined")
            require(all(block.get("text", "x").strip() for block in blocks), "A text is blank")
            mixed = {"text", "toolResult"} <= kinds
            require(not (self.alternates and mixed), "Text and tool results in the same turn")
            for use in _each("toolUse", blocks):
                require(re.fullmatch(r"[\w.:-]{1,64}", use["toolUseId"]), "Invalid toolUseId")
        check_results(self.read(body)[0])
        self.check_thinking(body)

    def split(self, body):
        messages = []
        for message in body["messages"]:
            blocks = _unmarked(message["content"])
            texts = [thought["reasoningText"] for thought in _each("reasoningContent", blocks)]
            others = [block for block in blocks if "reasoningContent" not in block]
            messages.append((others, [(text["text"], text.get("signature")) for text in texts]))
        tools = body.get("toolConfig", {}).get("tools", [])
        return [_unmarked(body.get("system", [])), _unmarked(tools)], messages

    def read(self, body):
        messages = [SystemMessage(_text(body["system"]))] if body.get("system") else []
        for message in body["messages"]:
            blocks = message["content"]
            if message["role"] == "assistant":
                uses = _each("toolUse", blocks)
                calls = [
                    {"name": u["name"], "args": u["input"], "id": u["toolUseId"]} for u in uses
                ]
                messages.append(AIMessage(_text(blocks), tool_calls=calls))
                continue
            for result in _each("toolResult", blocks):
                text = _text(result["content"])
                messages.append(ToolMessage(text, tool_call_id=result["toolUseId"]))
            if _text(blocks):
                messages.append(HumanMessage(_text(blocks)))
        specs = _each("toolSpec", body.get("toolConfig", {}).get("tools", []))
        return messages, {"tools": [function(spec["name"]) for spec in specs]}

    def whole(self, body, reply):
        content = []
        if reply.thinking:
            text = {"text": reply.thinking, "signature": self.sign_thinking(body, reply.thinking)}
            content.append({"reasoningContent": {"reasoningText": text}})
        if reply.text:
            content.append({"text": reply.text})
        for call in reply.calls:
            arguments = parse_partial_json(call.arguments)
            content.append(
                {"toolUse": {"toolUseId": call.id, "name": call.name, "input": arguments}}
            )
        output = {"message": {"role": "assistant", "content": content}}
        return as_json({"output": output, **_stop(reply), **_metadata(reply)})

    def stream(self, body, reply):
        end = _frame("messageStop", _stop(reply)) + _frame("metadata", _metadata(reply))
        return self._frames(body, reply, end)

    def broken_stream(self, body, reply):
        error = _frame("throttlingException", {"message": "Too many requests"}, "exception")
        return self._frames(body, reply, error)

    def error(self, fault):
        code = fault.code or _CODES.get(fault.status, "InternalServerException")
        headers = {"x-amzn-errortype": code, **fault.headers}
        return as_json({"message": fault.message}, fault.status, headers)

    def _frames(self, body, reply, end):
        blocks = []
        if reply.thinking:
            deltas = [{"text": piece} for piece in pieces(reply.thinking)]
            deltas.append({"signature": self.sign_thinking(body, reply.thinking)})
            blocks.append((None, [{"reasoningContent": delta} for delta in deltas]))
        if reply.text:
            blocks.append((None, [{"text": piece} for piece in pieces(reply.text)]))
        for call in reply.calls:
            start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
            blocks.append((start, [{"toolUse": {"input": p}} for p in pieces(call.arguments)]))
        frames = [_frame("messageStart", {"role": "assistant"})]
        for index, (start, deltas) in enumerate(blocks):
            at = {"contentBlockIndex": index}
            if start:
                frames.append(_frame("contentBlockStart", {**at, "start": start}))
            frames += [_frame("contentBlockDelta", {**at, "delta": delta}) for delta in deltas]
            frames.append(_frame("contentBlockStop", at))
        headers = {"Content-Type": "application/vnd.amazon.eventstream"}
        return Response(b"".join(frames) + end, headers)


def _each(kind, blocks):
    return [block[kind] for block in blocks if kind in block]


def _text(blocks):
    return "".join(_each("text", blocks))


def _unmarked(blocks):
    return [block for block in blocks if "cachePoint" not in block]


def _stop(reply):
    finish = "max_tokens" if reply.finish == "length" else reply.finish
    return {"stopReason": finish or ("tool_use" if reply.calls else "end_turn")}


def _metadata(reply):
    total = reply.sent + reply.written
    usage = {"inputTokens": reply.sent, "outputTokens": reply.written, "totalTokens": total}
    return {"usage": {**usage, **reply.usage}, "metrics": {"latencyMs": 1}}


def _frame(name, payload, kind="event"):
    """One message of an AWS event stream: lengths, string headers, JSON, and two checksums."""
    headers = b""
    for key, value in {":message-type": kind, f":{kind}-type": name}.items():
        layout = f">B{len(key)}sBH{len(value)}s"
        headers += struct.pack(layout, len(key), key.encode(), 7, len(value), value.encode())
    rest = headers + json.dumps(payload).encode()
    lengths = struct.pack(">II", len(rest) + 16, len(headers))
    message = lengths + crc32(lengths).to_bytes(4) + rest
    return message + crc32(message).to_bytes(4)
