"""Google's generateContent."""

import base64

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.utils.json import parse_partial_json

from tests.providers.wires.base import (
    Wire,
    as_events,
    as_json,
    check_results,
    function,
    pieces,
    require,
)

# What Google's docs say to send with a call that Gemini did not make.
_UNSIGNED = b"skip_thought_signature_validator"


class Gemini(Wire):
    default_name = "gemini-3-flash-preview"

    def connect(self, root, **options):
        from langchain_google_genai import ChatGoogleGenerativeAI

        options = {"max_retries": 1, "vertexai": False, **options}
        return ChatGoogleGenerativeAI(model=self.name, base_url=root, api_key="test", **options)

    def check(self, body):
        require(body.get("tools") or "toolConfig" not in body, "Calling config without functions")
        previous, unsigned = "model", False
        for content in body["contents"]:
            parts = content.get("parts")
            require(parts, "contents.parts must not be empty")
            for signature in filter(None, (part.get("thoughtSignature") for part in parts)):
                raw = base64.urlsafe_b64decode(signature)
                known = _UNSIGNED in (raw, signature.encode())
                require(
                    known or base64.b64encode(raw).decode() in self.signed,
                    "Corrupted thought signature.",
                )
            calls = [part for part in parts if "functionCall" in part]
            if calls:
                require(previous == "user", "A function call must come after a user turn")
                unsigned |= "thoughtSignature" not in calls[0]
            elif content["role"] == "user" and _text(parts):
                unsigned = False  # Only the current turn is checked.
            previous = content["role"]
        require(not unsigned, "Function call is missing a thought_signature")
        check_results(self.read(body)[0])

    def read(self, body):
        system = body.get("systemInstruction")
        messages = [SystemMessage(_text(system["parts"]))] if system else []
        for turn, content in enumerate(body["contents"]):
            parts = content["parts"]
            if content["role"] == "model":
                made = [part["functionCall"] for part in parts if "functionCall" in part]
                calls = [
                    {"name": call["name"], "args": call.get("args", {}), "id": f"{turn}.{index}"}
                    for index, call in enumerate(made)
                ]
                messages.append(AIMessage(_text(parts), tool_calls=calls))
                continue
            results = [part["functionResponse"] for part in parts if "functionResponse" in part]
            for index, result in enumerate(results):
                text = str(result["response"].get("output", result["response"]))
                messages.append(ToolMessage(text, tool_call_id=f"{turn - 1}.{index}"))
            if len(results) < len(parts):
                messages.append(HumanMessage(_text(parts)))
        declared = [
            d for tool in body.get("tools", ()) for d in tool.get("functionDeclarations", ())
        ]
        mode = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode", "auto")
        tools = [function(declaration["name"]) for declaration in declared]
        return messages, {"tools": tools, "tool_choice": mode.lower()}

    def whole(self, body, reply):
        return as_json(self._response(reply, self._parts(reply, [reply.text]), last=True))

    def stream(self, body, reply):
        parts = self._parts(reply, pieces(reply.text))
        events = [self._response(reply, [part]) for part in parts[:-1]]
        return as_events([*events, self._response(reply, parts[-1:], last=True)])

    def broken_stream(self, body, reply):
        error = {"error": {"code": 503, "status": "UNAVAILABLE", "message": "Overloaded"}}
        return as_events([self._response(reply, [{"text": reply.text}]), error])

    def error(self, fault):
        status = fault.code or "INVALID_ARGUMENT"
        error = {"code": fault.status, "status": status, "message": fault.message}
        return as_json(fault.body or {"error": error}, fault.status, fault.headers)

    def _parts(self, reply, texts):
        thoughts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        said = [{"text": text} for text in texts if text]
        calls = [
            {"functionCall": {"name": call.name, "args": parse_partial_json(call.arguments)}}
            for call in reply.calls
        ]
        for signed in calls[:1] or said[-1:]:
            signed["thoughtSignature"] = self.sign(None)
        return [*thoughts, *said, *calls]

    def _response(self, reply, parts, last=False):
        candidate = {"content": {"role": "model", "parts": parts}}
        if last:
            finish = "MAX_TOKENS" if reply.finish == "length" else reply.finish
            candidate["finishReason"] = finish or "STOP"
            for block in reply.blocks:
                candidate |= block
        usage = {
            "promptTokenCount": reply.sent,
            "candidatesTokenCount": reply.written,
            "totalTokenCount": reply.sent + reply.written,
            **reply.usage,
        }
        return {"modelVersion": self.name, "usageMetadata": usage, "candidates": [candidate]}


def _text(parts):
    return "".join(part.get("text", "") for part in parts if not part.get("thought"))
