"""OpenAI's chat completions, which Azure, vLLM, llama.cpp and Mistral speak too."""

from itertools import pairwise
from uuid import uuid4

from langchain_core.messages import convert_to_messages
from langchain_openai import AzureChatOpenAI, ChatOpenAI

from tests.providers.wires.base import (
    Wire,
    as_events,
    as_json,
    check_results,
    parsed,
    pieces,
    require,
)

PART_TYPES = ("text", "image_url", "input_audio", "refusal", "file")
SETTINGS = {
    *("model", "messages", "stream", "stream_options", "response_format", "stop", "temperature"),
    *("tools", "tool_choice", "parallel_tool_calls", "max_completion_tokens", "prompt_cache_key"),
    *("max_tokens", "reasoning_effort", "seed", "top_p", "user", "n"),
}


class Chat(Wire):
    served = None  # The model that answers, if it is not the one asked for.

    def connect(self, root, **options):
        options = {"max_retries": 0, "use_responses_api": False, **options}
        return ChatOpenAI(model=self.name, base_url=f"{root}/v1", api_key="test", **options)

    def check(self, body):
        require(body.keys() <= SETTINGS, f"Unknown parameter: {body.keys() - SETTINGS}")
        require(body.get("tools") != [], "Invalid 'tools': empty array")
        require(len(body.get("tools", ())) <= 128, "Invalid 'tools': array too long")
        for key in ("tool_choice", "parallel_tool_calls"):
            require("tools" in body or key not in body, f"'{key}' is only allowed with 'tools'")
        for message in body["messages"]:
            for call in message.get("tool_calls") or ():
                parsed(call["function"]["arguments"])
            require(message["content"] != [], "Invalid 'content': empty array")
            for part in message["content"] if isinstance(message["content"], list) else ():
                require(part.get("type") in PART_TYPES, f"Invalid content part: {part}")
        check_results(convert_to_messages(body["messages"]))
        if self.alternates:
            check_alternation(body["messages"])

    def read(self, body):
        settings = {key: body[key] for key in ("tools", "tool_choice") if key in body}
        return convert_to_messages(body["messages"]), settings

    def whole(self, body, reply):
        message = {"role": "assistant", "content": reply.text, "tool_calls": _calls(reply) or None}
        choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
        head = self._head("chat.completion")
        return as_json({**head, "choices": [choice], "usage": _usage(reply)})

    def stream(self, body, reply):
        head = self._head("chat.completion.chunk")
        events = _deltas(head, reply)
        last = {"index": 0, "delta": {}, "finish_reason": _finish(reply)}
        events.append({**head, "choices": [last]})
        if reply.running_totals:
            for count, event in enumerate(events):
                event["usage"] = _usage(reply, written=min(count, reply.written))
        if body.get("stream_options", {}).get("include_usage"):
            events.append({**head, "choices": [], "usage": _usage(reply)})
        return as_events(events, end="data: [DONE]\n\n")

    def broken_stream(self, body, reply):
        error = {"error": {"message": "lost", "type": "server_error"}}
        return as_events([*_deltas(self._head("chat.completion.chunk"), reply), error])

    def error(self, fault):
        error = {"message": fault.message, "type": fault.code or "error", "code": fault.code}
        return as_json(fault.body or {"error": error}, fault.status, fault.headers)

    def _head(self, kind):
        model = self.served or self.name
        return {"id": f"chatcmpl-{uuid4().hex}", "object": kind, "created": 0, "model": model}


class Azure(Chat):
    default_name = "prod-chat"
    served = "gpt-4o-2024-11-20"

    def connect(self, root, **options):
        return AzureChatOpenAI(
            azure_deployment=self.name,
            azure_endpoint=root,
            api_key="test",
            api_version="2025-04-01-preview",
            **{"max_retries": 0, **options},
        )


def check_alternation(messages):
    """The rules of mistral-common's validator, and of Mistral's and Gemma's chat templates."""
    roles = [message["role"] for message in messages if message["role"] != "system"]
    require(roles[0] == "user", "Conversation must start with a user message")
    for pair in pairwise(roles):
        require(pair != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
        require(pair not in [("user",) * 2, ("assistant",) * 2], "Roles must alternate")


def _calls(reply):
    return [
        {
            "index": index,
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for index, call in enumerate(reply.calls)
    ]


def _deltas(head, reply):
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"content": piece} for piece in pieces(reply.text)]
    deltas += [{"tool_calls": [call]} for call in _calls(reply)]
    return [{**head, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]


def _finish(reply):
    return reply.finish or ("tool_calls" if reply.calls else "stop")


def _usage(reply, written=None):
    written = reply.written if written is None else written
    return {
        "prompt_tokens": reply.sent,
        "completion_tokens": written,
        "total_tokens": reply.sent + written,
        "prompt_tokens_details": {"cached_tokens": reply.cached},
        **reply.usage,
    }
