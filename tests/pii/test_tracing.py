"""The manual's recipe keeps values out of what LangSmith's real client uploads."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain_core.tools import tool
from langchain_core.tracers.langchain import wait_for_all_tracers
from langsmith import Client, tracing_context

from langchain_middlewares.testing import ScriptedModel
from tests.pii.samples import EMAIL, agent_with, pseudonyms, send_first
from tests.test_docs import ROOT, examples


class Uploads(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received += self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_PATCH = do_POST

    def log_message(self, *args):
        pass


@pytest.mark.parametrize("is_private", [True, False])
def test_what_langsmith_is_sent(run, is_private):
    @tool
    def send(to: str) -> str:
        """Send."""
        raise OSError(f"no mailbox {to}")

    manual = {}
    for example in examples(ROOT / "docs/middleware/pii.md"):
        exec(example, manual)
    agent = agent_with(ScriptedModel([send_first]), pseudonyms(), tools=[send])
    with ThreadingHTTPServer(("127.0.0.1", 0), Uploads) as server:
        server.received = b""
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        options = {"api_url": url, "api_key": "test", "auto_batch_tracing": False, "info": {}}
        if is_private:
            tracing = manual["private_tracing"](**options)
        else:
            tracing = tracing_context(enabled=True, client=Client(**options))
        with tracing, pytest.raises(OSError):
            run.stream(agent, f"I am {EMAIL}")
        wait_for_all_tracers()
        server.shutdown()
    assert b"no mailbox" in server.received
    assert (EMAIL.encode() in server.received) is not is_private
