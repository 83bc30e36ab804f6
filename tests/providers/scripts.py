"""What a script can make a provider do, beyond the replies of a `ScriptedModel`."""

import json
import time
from dataclasses import dataclass, field
from uuid import uuid4

from langchain_core.messages import AIMessage


class Fault(Exception):
    """An HTTP error, in the provider's own envelope unless `body` is given."""

    def __init__(self, status, code=None, message="scripted fault", headers=None, body=None):
        self.status, self.code, self.message = status, code, message
        self.headers, self.body = headers or {}, body


class Refusal(Fault):
    """The request breaks one of the provider's rules."""

    def __init__(self, message):
        super().__init__(400, message=message)


class BrokenStream(Exception):
    """A stream that sends `text`, and then the provider's error for being overloaded."""

    def __init__(self, text):
        self.text = text


@dataclass
class Call:
    """A tool call as it is on the wire, where the arguments are text."""

    name: str
    arguments: str = "{}"
    id: str | None = field(default_factory=lambda: f"call_{uuid4().hex[:12]}")


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thinking: str | None = None
    finish: str | None = None  # "length" is put in each provider's words. Others go as they are.
    usage: dict = field(default_factory=dict)  # Added to the provider's usage object.
    blocks: list = field(default_factory=list)  # Sent as they are, ahead of the text.
    running_totals: bool = False
    sent: int = 0
    cached: int = 0
    written: int = 0


def says(text="", *calls, **details):
    """A scripted reply with the details of `Reply`."""
    reply = Reply(text, list(calls), **details)
    return AIMessage(text, additional_kwargs={"reply": reply})


def reply_in(message):
    """The `Reply` for what a script answered."""
    calls = [
        Call(call["name"], json.dumps(call["args"]), call["id"]) for call in message.tool_calls
    ]
    plain = Reply(message.text, calls, finish=message.response_metadata.get("finish_reason"))
    reply = message.additional_kwargs.get("reply", plain)
    usage = message.usage_metadata
    reply.sent, reply.written = usage["input_tokens"], usage["output_tokens"]
    reply.cached = usage.get("input_token_details", {}).get("cache_read", 0)
    return reply


def slow(seconds, reply):
    def respond(call):
        time.sleep(seconds)
        return reply

    return respond
