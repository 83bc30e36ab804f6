"""Made-up values of every type, and small helpers."""

import json
import re

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from langchain_middlewares import PIIMiddleware
from langchain_middlewares.testing import tool_call

EMAIL = "kim@example.com"
CARD = "4111-1111-1111-1111"
_DASHES = "-" * 5  # Keys are assembled, so that secret scanners pass this file.
GLUED = [
    ("접속IP", "ip", "10.1.2.3"),
    ("MAC", "mac_address", "AA:1A:2B:3C:4D:5E"),
    ("Tel", "phone_number", "415-555-0132"),
    ("Mobile", "phone_number", "01012345678"),
    ("phone", "phone_number", "4155550132"),
    ("SSN", "us_ssn", "536-22-1234"),
    ("RRN", "kr_rrn", "900101-1234567"),
    ("Visa", "credit_card", CARD),
    ("IBAN", "iban", "DE89370400440532013000"),
]
VALUES = [
    ("email", EMAIL),
    ("email", "bob@corp.internal"),
    ("email", "o'brien+tag@mail.example.co.uk"),
    ("email", "josé@müller.de"),
    ("credit_card", CARD),
    ("credit_card", "378282246310005"),
    ("credit_card", "3782 822463 10005"),
    ("credit_card", "2223003122003222"),
    ("ip", "10.1.2.3"),
    ("ip", "2001:db8::8a2e:370:7334"),
    ("ip", "2001:0db8:85a3:0000:0000:8a2e:0370:7334"),
    ("ip", "::ffff:192.0.2.1"),
    ("mac_address", "00:1A:2B:3C:4D:5E"),
    ("mac_address", "a4-5e-60-c2-11-0f"),
    ("mac_address", "001a.2b3c.4d5e"),
    ("phone_number", "010-1234-5678"),
    ("phone_number", "01012345678"),
    ("phone_number", "(02) 555-1212"),
    ("phone_number", "1588-0000"),
    ("phone_number", "+82 10-1234-5678"),
    ("phone_number", "+44 (0)20 7946 0958"),
    ("phone_number", "(415) 555-0132"),
    ("phone_number", "1-800-555-0199 ext. 12"),
    ("iban", "GB82 WEST 1234 5698 7654 32"),
    ("iban", "de89370400440532013000"),
    ("us_ssn", "536-22-1234"),
    ("us_ssn", "123-45-6789"),
    ("kr_rrn", "900101-1234567"),
    ("kr_frn", "900101-5234567"),
    ("kr_brn", "220-81-62517"),
    ("kr_passport", "M12345678"),
    ("kr_passport", "M123A4567"),
    ("kr_driver_license", "11-22-123456-78"),
    ("kr_driver_license", "서울 12-345678-90"),
    ("secret", "sk-" + "proj-" + "aB3_" * 10),
    ("secret", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("secret", "ghp_" + "aB3d" * 9),
    ("secret", "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0.c2lnbmF0dXJl"),
    (
        "secret",
        f"{_DASHES}BEGIN RSA PRIVATE KEY{_DASHES}\n{'MIIB' * 16}\n"
        f"{_DASHES}END RSA PRIVATE KEY{_DASHES}",
    ),
    ("url", "https://example.com/a_(b)?c=1"),
    ("url", "www.example.co.kr"),
    ("url", "example.com/path"),
]


def agent_with(model, *middleware, tools=(), **options):
    options.setdefault("checkpointer", InMemorySaver())
    return create_agent(model, list(tools), middleware=list(middleware), **options)


def in_parent(agent):
    graph = StateGraph(MessagesState).add_node("agent", agent).add_edge(START, "agent")
    return graph.compile(checkpointer=InMemorySaver())


def received(server):
    """Everything that the server was sent, as one text."""
    assert server.requests
    return json.dumps(server.requests, ensure_ascii=False)


def tokens(events):
    """The pieces of text that a model's replies were streamed in."""
    return [m.text for m, _ in events if isinstance(m, AIMessage) and m.text]


def pseudonyms(*types, **options):
    return PIIMiddleware(*types, strategy="pseudonymize", **options)


def placeholders(call, label=r"[A-Z_]+"):
    """The placeholders that a model was sent, in order."""
    return re.findall(rf"\[{label}_[0-9a-f]{{8,12}}\]", call.text)


def send_first(call):
    return tool_call("send", to=placeholders(call)[0])


def confirm(call):
    return f"Sent to {placeholders(call)[-1]}."


def all_sent(*models):
    """Everything that some scripted models were sent, as one text."""
    assert all(model.calls for model in models)
    sent = [(m.content, getattr(m, "tool_calls", "")) for m in _messages_to(models)]
    return json.dumps(sent, ensure_ascii=False)


def _messages_to(models):
    return [message for model in models for call in model.calls for message in call.messages]


class Office:
    """Tools over some files. `sent` is what has left the office."""

    def __init__(self, **files):
        self.files, self.sent = files, []

        @tool
        def read(path: str) -> str:
            """Read a file."""
            return self.files[path]

        @tool
        def write(path: str, text: str) -> str:
            """Write a file."""
            self.files[path] = text
            return "written"

        @tool
        def send(to: str) -> str:
            """Send the receipt."""
            self.sent.append(to)
            return f"delivered: {to}"

        self.tools = [read, write, send]

    def agent(self, model, *middleware, **options):
        return agent_with(model, *middleware, **{"tools": self.tools, **options})
