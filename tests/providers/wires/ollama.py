"""Ollama's chat API."""

import json

from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages
from langchain_core.utils.json import parse_partial_json

from tests.providers.wires.base import Response, Wire, as_json, pieces
from tests.providers.wires.chat import check_alternation


class Ollama(Wire):
    default_name = "qwen3:8b"

    def connect(self, root, timeout=None, **options):
        from langchain_ollama import ChatOllama

        client = {"timeout": timeout, "verify": False}  # Plain HTTP: skip loading certificates.
        options = {"reasoning": self.thinks or None, "client_kwargs": client, **options}
        return ChatOllama(model=self.name, base_url=root, **options)

    def check(self, body):
        if self.alternates:
            check_alternation(body["messages"])

    def read(self, body):
        messages = []
        for message in body["messages"]:
            role, text = message["role"], message.get("content", "")
            if role == "assistant":
                made = [call["function"] for call in message.get("tool_calls", ())]
                calls = [{"name": c["name"], "args": c["arguments"], "id": ""} for c in made]
                messages.append(AIMessage(text, tool_calls=calls))
            elif role == "tool":
                messages.append(ToolMessage(text, tool_call_id=""))
            else:
                messages += convert_to_messages([(role, text)])
        return messages, {"tools": body.get("tools", [])}

    def whole(self, body, reply):
        return as_json(self._last(reply, reply.text))

    def stream(self, body, reply):
        return _as_lines([*map(self._part, pieces(reply.text)), self._last(reply, "")])

    def broken_stream(self, body, reply):
        return _as_lines([self._part(reply.text), {"error": "the runner has stopped"}])

    def error(self, fault):
        return as_json({"error": fault.message}, fault.status, fault.headers)

    def _part(self, text, **fields):
        message = {"role": "assistant", "content": text, **fields}
        return {"model": self.name, "message": message, "done": False}

    def _last(self, reply, text):
        calls = [
            {"function": {"name": call.name, "arguments": parse_partial_json(call.arguments)}}
            for call in reply.calls
        ]
        return {
            **self._part(text, thinking=reply.thinking, tool_calls=calls),
            "done": True,
            "done_reason": reply.finish or "stop",
            "prompt_eval_count": reply.sent,
            "eval_count": reply.written,
        }


def _as_lines(parts):
    lines = "".join(f"{json.dumps(part)}\n" for part in parts)
    return Response(lines.encode(), {"Content-Type": "application/x-ndjson"})
