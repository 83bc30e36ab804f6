"""Summarize when a trigger is reached, and whenever a request would not fit."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentState, ModelCallResult, ModelRequest, TriggerClause
from langchain.agents.middleware.summarization import ContextSize, Summarizer
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AnyMessage

from langchain_middlewares._core.boundary.calls import resolve_model
from langchain_middlewares._core.boundary.concealed import unconcealed
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_count
from langchain_middlewares._core.providers.dialects import model_name
from langchain_middlewares._core.providers.errors import is_overflow
from langchain_middlewares._core.providers.windows import window_of
from langchain_middlewares._core.record.content import plain_text
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import merge
from langchain_middlewares._core.view.context import CROWDED, with_inner_edits, with_messages
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares._core.view.size import RequestSize
from langchain_middlewares.base import IO, ModelHandler
from langchain_middlewares.summarization.asking import PROMPT
from langchain_middlewares.summarization.compaction import Compaction, Saved
from langchain_middlewares.summarization.compactor import Compactor
from langchain_middlewares.summarization.planner import Planner
from langchain_middlewares.summarization.sizes import Size, read_size, read_trigger
from langchain_middlewares.summarization.writer import Writer

_MAX_OVERFLOWS = 4


class _State(AgentState[Any]):
    summarization: NotRequired[Annotated[dict[str, Saved], PrivateStateAttr, merge]]


class SummarizationMiddleware(StackMember):
    """Replaces old messages with a summary of all of them. The current request always stays.

    Args:
        model: The model that writes summaries, or its name.
        trigger: When to summarize: `("tokens", n)`, `("messages", n)` or `("fraction", f)` of the
            agent model's window; a dict of these, all to be reached; or a list of alternatives.
            The default is `("fraction", 0.8)`. A request that does not fit always triggers.
        keep: How much of the end of the history stays, as far as half of the window allows.
        token_counter: Counts messages for `trigger` and `keep`, in place of our counter.
        summary_prompt: The summarizer's prompt, with `{messages}` in it.
        trim_tokens_to_summarize: The most that the summarizer reads in one call. Nothing is
            dropped: a longer history takes more calls. The default is half of its window.
        summarizer: Writes summaries in place of `model`: another model, or a function or
            `Runnable` from messages to text.
        keep_history: Keep every message in state, and show the summary only to the model. By
            default, what a summary replaces leaves state when the turn ends.
    """

    state_schema = _State

    def __init__(
        self,
        model: str | BaseChatModel,
        *,
        trigger: ContextSize | TriggerClause | list[ContextSize | TriggerClause] | None = None,
        keep: ContextSize = ("messages", 20),
        token_counter: Callable[[list[AnyMessage]], int] | None = None,
        summary_prompt: str = PROMPT,
        trim_tokens_to_summarize: int | None = None,
        summarizer: Summarizer | None = None,
        keep_history: bool = False,
    ) -> None:
        super().__init__()
        self._triggers = None if trigger is None else read_trigger(trigger)
        self._keep = read_size("keep", keep)
        self._needs_window = any(size.fraction for size in (*(self._triggers or ()), self._keep))
        check_count("trim_tokens_to_summarize", trim_tokens_to_summarize, 1, optional=True)
        if token_counter is not None and not callable(token_counter):
            raise TypeError(f"token_counter must be a function, got {token_counter!r}")
        self.model = resolve_model(model)
        self.trigger, self.keep, self.token_counter = trigger, keep, token_counter
        self.summary_prompt, self.summarizer = summary_prompt, summarizer
        self.trim_tokens_to_summarize = trim_tokens_to_summarize
        self.keep_history = keep_history
        self._is_named = isinstance(model, str)
        self._writer = Writer(
            self.model, summarizer, summary_prompt, trim_tokens_to_summarize, self.format_messages
        )
        self._needs_transcript = (
            summarizer is not None
            or summary_prompt != PROMPT
            or trim_tokens_to_summarize is not None
            or type(self).format_messages is not SummarizationMiddleware.format_messages
        )

    def must_keep(self, message: AnyMessage) -> bool:
        """Whether `message` stays word for word, however old. By default, system messages do."""
        return message.type == "system"

    def format_messages(self, messages: Sequence[AnyMessage]) -> str:
        """Return the text that takes the place of `{messages}` in the prompt."""
        lines = []
        for message in messages:
            role = message.additional_kwargs.get("excerpt_of", message.type)
            name = f' name="{escape(message.name)}"' if message.name else ""
            failed = ' status="error"' if getattr(message, "status", None) == "error" else ""
            text = escape(plain_text(message), quote=False)
            lines.append(f"<{role}{name}{failed}>{text}</{role}>")
        return "\n".join(lines)

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Send a request that fits. If the provider disagrees, make it smaller and try again."""
        request = with_valid_history(self._first_view(request))
        request = await with_inner_edits(self, request, io)
        planner = self._planner(request)
        in_place = handler if self._can_write_in_place(request) else None
        compactor = Compactor(self.name, request, planner, self._writer, io)
        if not planner.is_quiet():
            await compactor.compact(in_place)
        refused, overflow = None, None
        for _ in range(1 + _MAX_OVERFLOWS):
            if overflow:
                await compactor.recover(overflow)
            messages = planner.view()
            if messages == refused:
                continue
            try:
                response = await handler(request.override(messages=messages))
            except Exception as error:
                if not is_overflow(error):
                    raise
                emit(self.name, "overflow", logging.WARNING, messages=len(messages))
                refused, overflow = messages, error
            else:
                return planner.compaction.save(response)
        raise ContextOverflowError(
            "The request is too long for the model, even with the history summarized and long "
            "results shortened. Shorten the last message, the system prompt or the list of tools."
        ) from overflow

    def after_agent(self, state: Any, runtime: Any) -> None:
        """Take what the summary replaces out of state, unless the history is to be kept."""
        if not self.keep_history:
            self._compaction().remove_replaced()

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        """Do the same, which needs no thread."""
        self.after_agent(state, runtime)

    def _first_view(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        compaction = self._compaction()
        if "summary" not in compaction.before:
            return request
        return request.override(messages=compaction.summarized(compaction.before, request.messages))

    def _compaction(self) -> Compaction:
        step = current_step()
        return step.note(partial(Compaction, step, self.name), self)

    def _can_write_in_place(self, request: ModelRequest[Any]) -> bool:
        """Whether the agent's own model writes the summary, and is free to answer in prose."""
        if self._needs_transcript or request.response_format or request.tool_choice:
            return False
        own, writer = unconcealed(request.model), unconcealed(self.model)
        if self._is_named:
            return type(own) is type(writer) and model_name(own) == model_name(writer)
        return own is writer

    def _planner(self, request: ModelRequest[Any]) -> Planner:
        step, compaction = current_step(), self._compaction()
        window = ceiling = window_of(unconcealed(request.model))
        if self._needs_window:
            # A fallback model with no profile goes by the window of the model that it replaces.
            window = step.window = ceiling or step.window or window_of(self.model)
            if window is None:
                raise MisconfiguredError(
                    f"{self.name}: a fraction needs the model's window, and its profile gives "
                    'none. Use tokens, or create the model with profile={"max_input_tokens": ...}.'
                )
        default = [Size(fraction=CROWDED)] if ceiling else []
        # The provider's last count was of the view as it was saved.
        last_sent = compaction.view(compaction.before, request.messages)
        return Planner(
            messages=request.messages,
            compaction=compaction,
            size=RequestSize(with_messages(request, last_sent)),
            triggers=default if self._triggers is None else self._triggers,
            keep=self._keep,
            window=window,
            ceiling=ceiling,
            token_counter=self.token_counter,
            must_keep=self.must_keep,
        )
