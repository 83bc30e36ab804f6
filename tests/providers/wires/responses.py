"""OpenAI's Responses API."""

from uuid import uuid4

from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages
from langchain_openai import ChatOpenAI

from tests.providers.wires.base import (
    Wire,
    as_events,
    as_json,
    check_results,
    function,
    parsed,
    pieces,
    require,
)
from tests.providers.wires.chat import Chat

_EMPTY_ITEMS = {
    "reasoning": {"summary": [], "encrypted_content": None},
    "message": {"content": []},
    "function_call": {"arguments": ""},
}


class Responses(Wire):
    default_name = "gpt-5.1"
    error = Chat.error

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self._stored, self._reasoning_of = {}, {}

    def connect(self, root, **options):
        options = {"max_retries": 0, "use_responses_api": True, **options}
        return ChatOpenAI(model=self.name, base_url=f"{root}/v1", api_key="test", **options)

    def check(self, body):
        previous = body.get("previous_response_id")
        require(
            previous in (None, *self._stored), f"Previous response with id '{previous}' not found"
        )
        require("tools" in body or "tool_choice" not in body, "'tool_choice' needs 'tools'")
        items = self._context(body)
        ids = [item.get("id") for item in items]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            if item["type"] == "reasoning":
                is_stored = item.get("id") in self._reasoning_of.values()
                require(is_stored, f"Item with id '{item.get('id')}' not found")
                belongs = self._reasoning_of.get(following.get("id")) == item["id"]
                require(belongs, "'reasoning' was provided without its required following item")
            elif item.get("id") in self._reasoning_of:
                paired = self._reasoning_of[item["id"]] in ids
                require(paired, "An item was provided without its required 'reasoning' item")
        check_results(self.read(body)[0])

    def read(self, body):
        messages = []
        for item in self._context(body):
            if item["type"] == "message":
                messages += convert_to_messages([(item["role"], _text(item["content"]))])
            elif item["type"] == "function_call_output":
                messages.append(ToolMessage(_text(item["output"]), tool_call_id=item["call_id"]))
            elif item["type"] == "function_call":
                if messages[-1].type != "ai":
                    messages.append(AIMessage(""))
                arguments = parsed(item["arguments"])
                call = {"name": item["name"], "args": arguments, "id": item["call_id"]}
                messages[-1].tool_calls.append(call)
        tools = [function(tool.get("name")) for tool in body.get("tools", ())]
        return messages, {"tools": tools, "tool_choice": body.get("tool_choice")}

    def whole(self, body, reply):
        return as_json(self._response(body, reply))

    def stream(self, body, reply):
        response = self._response(body, reply)
        last = {"type": f"response.{response['status']}", "response": response}
        return as_events([*_events(response), last], named=True)

    def broken_stream(self, body, reply):
        response = self._response(body, reply)
        failed = {**response, "status": "failed", "error": {"code": "server_error", "message": "x"}}
        last = {"type": "response.failed", "response": failed}
        return as_events([*_events(response), last], named=True)

    def _context(self, body):
        return self._stored.get(body.get("previous_response_id"), []) + body["input"]

    def _response(self, body, reply):
        output = list(reply.blocks)
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            output.append(_item("message", "msg", role="assistant", content=content))
        for call in reply.calls:
            fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            output.append(_item("function_call", "fc", **fields))
        if reply.thinking:
            summary = [{"type": "summary_text", "text": reply.thinking}]
            reasoning = _item("reasoning", "rs", summary=summary, encrypted_content=self.sign(None))
            output.insert(0, reasoning)
            self._reasoning_of |= {item["id"]: reasoning["id"] for item in output}
        identity = f"resp_{uuid4().hex}"
        self._stored[identity] = self._context(body) + output
        cut = reply.finish == "length"
        return {
            "id": identity,
            "object": "response",
            "created_at": 0,
            "model": self.name,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": output,
            "text": {"format": {"type": "text"}},
            "usage": {
                "input_tokens": reply.sent,
                "output_tokens": reply.written,
                "total_tokens": reply.sent + reply.written,
                **reply.usage,
            },
        }


def _item(kind, prefix, **fields):
    return {"type": kind, "id": f"{prefix}_{uuid4().hex}", **fields}


def _text(content):
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _events(response):
    started = {**response, "output": [], "status": "in_progress", "usage": None}
    yield {"type": "response.created", "response": started}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {**item, **_EMPTY_ITEMS.get(item["type"], {})}
        yield {"type": "response.output_item.added", **at, "item": empty}
        if item["type"] == "reasoning":
            at["summary_index"] = 0
            part = {"type": "summary_text", "text": ""}
            yield {"type": "response.reasoning_summary_part.added", **at, "part": part}
            for piece in pieces(_text(item["summary"])):
                yield {"type": "response.reasoning_summary_text.delta", **at, "delta": piece}
        elif item["type"] == "message":
            at["content_index"] = 0
            for piece in pieces(_text(item["content"])):
                yield {"type": "response.output_text.delta", **at, "delta": piece}
            yield {"type": "response.output_text.done", **at, "text": _text(item["content"])}
        elif item["type"] == "function_call":
            for piece in pieces(item["arguments"]):
                yield {"type": "response.function_call_arguments.delta", **at, "delta": piece}
        yield {"type": "response.output_item.done", **at, "item": item}
