"""A loopback server for the providers' real clients. It refuses what their docs say they refuse."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from langchain_middlewares.testing import ScriptedModel
from tests.providers.scripts import BrokenStream, Fault, Refusal, Reply, reply_in
from tests.providers.wires.anthropic import Anthropic
from tests.providers.wires.bedrock import Bedrock
from tests.providers.wires.chat import Azure, Chat
from tests.providers.wires.gemini import Gemini
from tests.providers.wires.ollama import Ollama
from tests.providers.wires.responses import Responses

WIRES = {
    "openai": Chat,
    "responses": Responses,
    "azure": Azure,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "bedrock": Bedrock,
    "ollama": Ollama,
}


class ProviderServer(ThreadingHTTPServer):
    """`requests` holds each JSON body received, and `refusals` each rule that one broke."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.wires, self.scripts = {}, {}
        self.requests, self.refusals = [], []
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def model(
        self,
        script,
        name=None,
        repeat_last=False,
        *,
        wire="openai",
        thinks=False,
        alternates=False,
        **options,
    ):
        """Return a real client, answered from a `ScriptedModel` script.

        A model that `thinks` puts reasoning in each reply. One that `alternates` has the strict
        order of roles that Mistral and many chat templates have.
        """
        name = name or WIRES[wire].default_name
        self.wires[name] = WIRES[wire](name, thinks=thinks, alternates=alternates)
        self.scripts[name] = ScriptedModel(script, repeat_last=repeat_last)
        return self.wires[name].connect(self.root, **options)

    def requests_to(self, name):
        return self.wires[name].requests

    def calls_to(self, name):
        """The requests that `name` accepted, read back into messages."""
        return self.scripts[name].calls

    def answer(self, path, body):
        name = body.get("model") or max((name for name in self.wires if name in path), key=len)
        wire = self.wires[name]
        self.requests.append(body)
        wire.requests.append(body)
        try:
            wire.check(body)
            messages, settings = wire.read(body)
            reply = reply_in(self.scripts[name].invoke(messages, **settings))
        except Fault as fault:
            if isinstance(fault, Refusal):
                self.refusals.append(fault.message)
            return wire.error(fault)
        except BrokenStream as broken:
            return wire.broken_stream(body, Reply(broken.text))
        if wire.thinks and reply.thinking is None:
            reply.thinking = f"Thought {len(wire.requests)}."
        streamed = body.get("stream") or "stream" in path.lower().replace(name.lower(), "")
        return wire.stream(body, reply) if streamed else wire.whole(body, reply)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.answer(unquote(self.path), body)
        with suppress(ConnectionError):  # The client may have timed out.
            self.send_response(response.status)
            for name, value in {"Content-Length": len(response.data), **response.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.data)
