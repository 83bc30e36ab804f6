"""Have a summary written from a transcript, in pieces that fit the summarizer's own window."""

import inspect
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableLambda

from langchain_middlewares._core.boundary.calls import SOURCE_KEY, resolve_model
from langchain_middlewares._core.hooks.bridge import run_async_hook
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.providers.errors import is_overflow
from langchain_middlewares._core.providers.windows import window_of
from langchain_middlewares._core.record.content import plain_text
from langchain_middlewares._core.view.excerpts import word_start
from langchain_middlewares._core.view.tokens import count_messages
from langchain_middlewares.summarization.asking import ask_custom, ask_with_prompt
from langchain_middlewares.summarization.summary import summary_message
from langchain_middlewares.summarization.units import Unit, units_of

_UNKNOWN_WINDOW = 32_000
_MIN_PIECE = 100
_MIN_SLICE = 70  # Longer than any word that `word_start` steps back over.


class Writer:
    """Reads the pieces in order, each with the summary of those before it."""

    def __init__(
        self,
        model: BaseChatModel,
        summarizer: Any,
        prompt: str,
        piece_tokens: int | None,
        render: Callable[[Sequence[AnyMessage]], str],
    ) -> None:
        _check_prompt(prompt)
        if isinstance(summarizer, str | BaseChatModel):
            model, summarizer = resolve_model(summarizer), None
        self._model, self._prompt, self._render = model, prompt, render
        self._custom = None if summarizer is None else _as_runnable(summarizer)
        self._piece_tokens = piece_tokens

    async def write(self, request: ModelRequest[Any], messages: list[AnyMessage], io: IO) -> str:
        """Return a summary of all of `messages`, or raise."""
        unread, summary = deque(units_of(messages)), ""
        window = window_of(self._model)
        # Half of the window is left for the prompt, the summary so far and the reply.
        limit = window // 2 if window else self._piece_tokens or _UNKNOWN_WINDOW // 2
        limit = max(_MIN_PIECE, min(limit, self._piece_tokens or limit))
        while unread:
            piece, size = await io.offload(partial(self._take, unread, limit))
            earlier: list[AnyMessage] = [summary_message(summary)] if summary else []
            try:
                summary = await self._ask(request, earlier + piece, io)
            except Exception as error:
                if not is_overflow(error) or min(limit, size) < 2 * _MIN_PIECE:
                    raise
                limit = min(limit, size) // 2
                unread.extendleft(reversed(units_of(piece)))
        return summary

    def _take(self, unread: deque[Unit], limit: int) -> tuple[list[AnyMessage], int]:
        """Take as many units as fit `limit`. One that cannot fit alone is cut into excerpts."""
        piece: list[AnyMessage] = []
        used = 0
        while unread:
            size = self._size(unread[0])
            excerpts = _excerpts(unread[0], size // limit + 1) if size > limit else []
            if len(excerpts) > 1:
                unread.popleft()
                unread.extendleft([excerpt] for excerpt in reversed(excerpts))
            elif piece and used + size > limit:
                break
            else:
                piece += unread.popleft()
                used += size
        return piece, used

    def _size(self, unit: Unit) -> int:
        """Return about the tokens of `unit` in the prompt, without tokenizing its text again."""
        markup = len(self._render(unit)) - sum(len(plain_text(message)) for message in unit)
        return count_messages(unit) + max(0, markup) // 2

    async def _ask(self, request: ModelRequest[Any], messages: list[AnyMessage], io: IO) -> str:
        if self._custom:
            return await ask_custom(self._custom, messages, io)
        prompt = self._prompt.format(messages=self._render(messages))
        return await ask_with_prompt(request, self._model, prompt, io)


def _excerpts(unit: Unit, count: int) -> list[HumanMessage]:
    """Turn a unit into plain messages: one for each of its own, or `count` for a single one."""
    excerpts = []
    for message in unit:
        role = message.additional_kwargs.get("excerpt_of", message.type)
        marks = {SOURCE_KEY: "excerpt", "excerpt_of": role}
        text = plain_text(message)
        slices = [text] if len(unit) > 1 else _slices(text, count)
        excerpts += [
            HumanMessage(part, name=message.name, additional_kwargs=marks) for part in slices
        ]
    return excerpts


def _slices(text: str, count: int) -> list[str]:
    """Cut `text` into about `count` parts, at a line end where one is near."""
    length = max(len(text) // count + 1, _MIN_SLICE)
    slices, start = [], 0
    while len(text) - start > length:
        end = text.rfind("\n", start + length * 9 // 10, start + length) + 1
        if not end:
            end = word_start(text, start + length)
        slices.append(text[start:end])
        start = end
    return [*slices, text[start:]]


def _check_prompt(prompt: str) -> None:
    try:
        is_valid = prompt.format(messages="a") != prompt.format(messages="b")
    except AttributeError, LookupError, ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("summary_prompt must hold {messages}. Write any other brace twice.")


def _as_runnable(summarizer: Any) -> Runnable[Any, Any]:
    if isinstance(summarizer, Runnable):
        return summarizer
    if not callable(summarizer):
        raise TypeError(f"summarizer must be a model, a Runnable or a function, got {summarizer!r}")
    if any(map(inspect.iscoroutinefunction, (summarizer, summarizer.__call__))):
        return RunnableLambda(
            lambda messages: run_async_hook(lambda _: summarizer(messages)), afunc=summarizer
        )
    return RunnableLambda(summarizer)
