"""What all wires share. A wire is one model behind one provider's API."""

import base64
import json
from dataclasses import dataclass
from uuid import uuid4

from tests.providers.scripts import Refusal


@dataclass
class Response:
    data: bytes
    headers: dict
    status: int = 200


class Wire:
    """Subclasses give `connect`, `check`, `read`, `whole`, `stream`, `broken_stream` and `error`.

    `read` returns the request as messages and settings, with tools in OpenAI's format.
    """

    default_name = "test-model"

    def __init__(self, name, *, thinks, alternates):
        self.name, self.thinks, self.alternates = name, thinks, alternates
        self.requests = []
        self.signed = {}

    def sign(self, facts):
        """Return a signature that only this model knows, which stands for `facts`."""
        signature = base64.b64encode(uuid4().bytes * 3).decode()
        self.signed[signature] = facts
        return signature


class BindsThinking(Wire):
    """Claude ties each thinking block to all that came before it.

    Source: platform.claude.com/docs/en/build-with-claude/preserved-thinking
    """

    def split(self, body):
        """Return the tools and system prompt, and each message as its blocks and its thoughts."""
        raise NotImplementedError

    def sign_thinking(self, body, text):
        head, messages = self.split(body)
        signatures = [signature for _, thoughts in messages for _, signature in thoughts]
        prefix = [head, *(blocks for blocks, _ in messages)]
        return self.sign((text, prefix, signatures[-1] if signatures else None))

    def check_thinking(self, body):
        head, messages = self.split(body)
        prefix, previous = [head], None
        invalid = "Invalid `signature` in `thinking` block"
        for blocks, thoughts in messages:
            for text, signature in thoughts:
                signed_text, signed_prefix, signed_previous = self.signed.get(signature, [None] * 3)
                require(text == signed_text, invalid)
                require(
                    prefix == signed_prefix,
                    f"{invalid}. The block is bound to a different conversation",
                )
                require(previous in (None, signed_previous), f"{invalid}. One was left out")
                previous = signature
            prefix.append(blocks)


def require(holds, otherwise):
    if not holds:
        raise Refusal(otherwise)


def check_results(messages):
    """Each call has an id of its own, and is directly followed by its one result."""
    waiting, seen = set(), set()
    for message in messages:
        if message.type == "tool":
            require(message.tool_call_id in waiting, "a tool result answers no open call")
            waiting.remove(message.tool_call_id)
            continue
        require(not waiting, "a tool call has no result")
        for call in getattr(message, "tool_calls", ()):
            require(call["id"] and call["id"] not in seen, "tool call ids must be unique")
            waiting.add(call["id"])
            seen.add(call["id"])
    require(not waiting, "a tool call has no result")


def parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        raise Refusal("a tool call's arguments are not JSON") from None


def function(name):
    return {"type": "function", "function": {"name": name}}


def pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def as_json(value, status=200, headers=None):
    headers = {"Content-Type": "application/json", **(headers or {})}
    return Response(json.dumps(value).encode(), headers, status)


def as_events(events, *, named=False, end=""):
    lines = []
    for event in events:
        if named:
            lines.append(f"event: {event['type']}\n")
        lines.append(f"data: {json.dumps(event)}\n\n")
    return Response("".join([*lines, end]).encode(), {"Content-Type": "text/event-stream"})
