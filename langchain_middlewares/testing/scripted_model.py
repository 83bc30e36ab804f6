"""A chat model that replies from a script."""

import json
import re
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from langchain_middlewares._core.tool_names import name_of


@dataclass(frozen=True)
class ModelCall:
    """One request that a `ScriptedModel` received. `tools` are in OpenAI's format."""

    messages: list[BaseMessage]
    tools: list[dict[str, Any]]
    settings: dict[str, Any]

    @property
    def tool_names(self) -> list[str]:
        """The names of the tools on offer."""
        return [name_of(tool) for tool in self.tools]

    @property
    def text(self) -> str:
        """The text of all messages, one to a line."""
        return "\n".join(message.text for message in self.messages)


type Reply = (
    "str | AIMessage | ToolCall | list[ToolCall] | BaseException | Callable[[ModelCall], Reply]"
)


def tool_call(name: str, /, **args: Any) -> ToolCall:
    """A scripted call to a tool. It gets a new id each time that it is replied."""
    return ToolCall(name=name, args=args, id=None, type="tool_call")


class ScriptedModel(BaseChatModel):
    """Replies from a script, streams word by word, reports usage and records its `calls`.

    Args:
        script: The replies in order, or one function that gives them all. A reply is text, a
            `tool_call(...)` or a list of them, an `AIMessage`, an exception to raise, or a
            function from the `ModelCall` to any of these.
        repeat_last: Keep giving the last reply, instead of failing when the script runs out.
        model_name: The name reported with each reply.
        count_tokens: Counts messages for the reported usage. `None` reports no usage.
    """

    script: Any
    repeat_last: bool = False
    model_name: str = "scripted"
    count_tokens: Callable[[list[BaseMessage]], int] | None = count_tokens_approximately
    _calls: list[ModelCall] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def __init__(
        self, script: Sequence[Reply] | Callable[[ModelCall], Reply], **options: Any
    ) -> None:
        if isinstance(script, str):
            raise TypeError(f"script is a list of replies: write [{script!r}]")
        fields: dict[str, Any] = {"script": script, **options}
        super().__init__(**fields)

    @property
    def calls(self) -> list[ModelCall]:
        """Every request so far, failed ones included."""
        return self._calls

    @cached_property
    def _serialized(self) -> dict[str, Any]:
        """What callbacks are told of it. LangChain's default would print the whole script."""
        return {"lc": 1, "type": "not_implemented", "id": [__name__], "name": self.get_name()}

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        """Offer tools, as a provider's model would."""
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def _next(self, call: ModelCall) -> Any:
        with self._lock:
            position = len(self._calls)
            self._calls.append(call)
        if callable(self.script):
            return self.script
        if position >= len(self.script) and not self.repeat_last:
            raise AssertionError(f"The script has no reply for model call {position + 1}.")
        return self.script[min(position, len(self.script) - 1)]

    def _reply(self, messages: list[BaseMessage], settings: dict[str, Any]) -> AIMessage:
        call = ModelCall(list(messages), settings.pop("tools", []), settings)
        reply = self._next(call)
        while callable(reply) and not isinstance(reply, str):  # A message's `.text` is both.
            reply = reply(call)
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, AIMessage):
            message = reply.model_copy(deep=True)
        elif isinstance(reply, str):
            message = AIMessage(reply)
        else:
            message = AIMessage("", tool_calls=reply if isinstance(reply, list) else [reply])
        for scripted in message.tool_calls:
            scripted["id"] = scripted["id"] or f"call_{uuid4().hex[:12]}"
        message.response_metadata.setdefault("model_name", self.model_name)
        if self.count_tokens and not message.usage_metadata:
            sent, written = self.count_tokens(messages), self.count_tokens([message])
            message.usage_metadata = UsageMetadata(
                input_tokens=sent, output_tokens=written, total_tokens=sent + written
            )
        return message

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._reply(messages, kwargs))])

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return self._generate(messages, **kwargs)

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        message = self._reply(messages, kwargs)
        content = message.content
        for piece in re.findall(r"\s*\S+|\s+", content) if isinstance(content, str) else [content]:
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece, id=message.id))
        last = AIMessageChunk(
            content="",
            id=message.id,
            tool_call_chunks=[
                tool_call_chunk(name=c["name"], args=json.dumps(c["args"]), id=c["id"], index=index)
                for index, c in enumerate(message.tool_calls)
            ],
            additional_kwargs=message.additional_kwargs,
            response_metadata=message.response_metadata,
            usage_metadata=message.usage_metadata,
            chunk_position="last",
        )
        yield ChatGenerationChunk(message=last)

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in self._stream(messages, **kwargs):
            yield chunk
