"""An OpenAI-compatible chat server on loopback, driven by a script."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_core.messages import convert_to_messages
from langchain_openai import ChatOpenAI

from langchain_middlewares.testing import ScriptedModel


class Fault(Exception):
    """A scripted HTTP error."""

    def __init__(self, status, code=None, message="scripted fault", headers=None):
        self.status, self.headers = status, headers or {}
        self.body = {"error": {"message": message, "type": code or "error", "code": code}}


class BrokenStream(Exception):
    """A stream that sends `text` and then fails."""

    def __init__(self, text):
        self.text = text


def slow(seconds, reply):
    def respond(call):
        time.sleep(seconds)
        return reply

    return respond


class OpenAIServer(ThreadingHTTPServer):
    """`requests` holds each JSON body received. Streamed text is cut by `split`."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.scripts, self.requests = {}, []
        self.split = lambda text: [text[i : i + 4] for i in range(0, len(text), 4)]
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def model(self, script, name="test-model", repeat_last=False, **options):
        """Return a real `ChatOpenAI`, answered from a `ScriptedModel` script."""
        self.scripts[name] = ScriptedModel(script, repeat_last=repeat_last)
        options = {"max_retries": 0, "stream_usage": True, "use_responses_api": False, **options}
        return ChatOpenAI(model=name, base_url=self.url, api_key="test", **options)

    def requests_to(self, name):
        return [body for body in self.requests if body["model"] == name]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        with suppress(ConnectionError):  # The client may have timed out.
            try:
                _check_history(body["messages"])
                settings = {k: body[k] for k in ("tools", "tool_choice") if k in body}
                messages = convert_to_messages(body["messages"])
                self._answer(body, self.server.scripts[body["model"]].invoke(messages, **settings))
            except Fault as fault:
                self._send(fault.status, json.dumps(fault.body), fault.headers)
            except BrokenStream as broken:
                error = {"error": {"message": "lost", "type": "server_error"}}
                self._send_events([*self._text_events(body, broken.text), error])

    def _answer(self, body, reply):
        calls = [
            {
                "index": index,
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["args"])},
            }
            for index, call in enumerate(reply.tool_calls)
        ]
        finish = reply.response_metadata.get("finish_reason", "tool_calls" if calls else "stop")
        used = reply.usage_metadata
        usage = {
            "prompt_tokens": used["input_tokens"],
            "completion_tokens": used["output_tokens"],
            "total_tokens": used["total_tokens"],
            "prompt_tokens_details": {
                "cached_tokens": used.get("input_token_details", {}).get("cache_read", 0)
            },
        }
        if not body.get("stream"):
            message = {"role": "assistant", "content": reply.text, "tool_calls": calls or None}
            event = self._event(body, "chat.completion", message=message, finish_reason=finish)
            return self._send(200, json.dumps({**event, "usage": usage}))
        last = self._event(body, delta={"tool_calls": calls or None}, finish_reason=finish)
        return self._send_events(
            [*self._text_events(body, reply.text), last, {**last, "choices": [], "usage": usage}]
        )

    def _event(self, body, kind="chat.completion.chunk", **choice):
        identity = {"id": f"chatcmpl-{len(self.server.requests)}", "object": kind, "created": 0}
        return {**identity, "model": body["model"], "choices": [{"index": 0, **choice}]}

    def _text_events(self, body, text):
        pieces = ["", *self.server.split(text)]
        return [self._event(body, delta={"role": "assistant", "content": p}) for p in pieces]

    def _send_events(self, events):
        lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        self._send(200, lines + "data: [DONE]\n\n", {"Content-Type": "text/event-stream"})

    def _send(self, status, text, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


def _check_history(messages):
    """Refuse unanswered calls and stray results, as OpenAI does."""
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                raise Fault(400, message="a tool message answers no open call")
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    if waiting:
        raise Fault(400, message="a tool call has no result")
