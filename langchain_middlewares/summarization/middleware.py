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
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import conceal, for_record
from langchain_middlewares._core.failures import MisconfiguredError, must_propagate
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.log import record
from langchain_middlewares._core.options import check_count
from langchain_middlewares._core.providers.errors import is_overflow
from langchain_middlewares._core.providers.windows import window_of
from langchain_middlewares._core.record.content import plain_text
from langchain_middlewares._core.stack import StackMember, with_update
from langchain_middlewares._core.step import merge
from langchain_middlewares._core.view.context import (
    CROWDED,
    LOW_WATER,
    PlanKeeper,
    with_inner_edits,
)
from langchain_middlewares._core.view.gauge import Gauge
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares.base import ModelHandler
from langchain_middlewares.summarization.compaction import Compaction, Saved, Unit, saved_by
from langchain_middlewares.summarization.policy import Policy
from langchain_middlewares.summarization.sizes import Size, read_size, read_trigger
from langchain_middlewares.summarization.writer import (
    PROMPT,
    UnusableSummaryError,
    Writer,
    summary_message,
)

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
        self.summary_prompt = summary_prompt
        self.trim_tokens_to_summarize = trim_tokens_to_summarize
        self._writer = Writer(
            self.model, summarizer, summary_prompt, trim_tokens_to_summarize, self.format_messages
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
        request = with_valid_history(request)
        request = await with_inner_edits(self, request, io)
        policy = self._policy(request)
        if not policy.is_quiet():
            await self._compact(policy, io, urgent=False)
        refused, overflow = None, None
        for _ in range(1 + _MAX_OVERFLOWS):
            if overflow:
                size = await io.offload(policy.size)
                policy.ceiling = max(1, int(LOW_WATER * min(size, policy.ceiling or size)))
                await self._compact(policy, io, urgent=True)
            if (messages := policy.view()) == refused:
                continue
            try:
                unchanged = messages is request.messages
                response = await handler(
                    request if unchanged else request.override(messages=messages)
                )
            except Exception as error:
                if not is_overflow(error):
                    raise
                record(self.name, "overflow", logging.WARNING, messages=len(messages))
                refused, overflow = messages, error
            else:
                return with_update(response, policy.work.update(request.state, self.name))
        raise ContextOverflowError(
            "The request is too long for the model, even with the history summarized and long "
            "results shortened. Shorten the last message, the system prompt or the list of tools."
        ) from overflow

    def _policy(self, request: ModelRequest[Any]) -> Policy:
        state, ceiling = request.state, window_of(request.model)
        step, saved = current_step(), saved_by(self.name, state)
        window = ceiling
        if self._needs_window:
            # A fallback model with no profile goes by the window of the model that it replaces.
            window = step.window = ceiling or step.window or window_of(self.model)
            if window is None:
                raise MisconfiguredError(
                    f"{self.name}: a fraction needs the model's window, and its profile gives "
                    'none. Use tokens, or create the model with profile={"max_input_tokens": ...}.'
                )
        default = [Size(fraction=CROWDED)] if ceiling else []
        # The provider's last count was of the history with the saved caps, and no more.
        last_sent = Compaction(saved).view(state, request.messages)
        return Policy(
            request=request,
            work=step.note(partial(Compaction, saved), self),
            gauge=Gauge(request.override(messages=last_sent)),
            triggers=default if self._triggers is None else self._triggers,
            keep=self._keep,
            window=window,
            ceiling=ceiling,
            token_counter=self.token_counter,
            must_keep=self.must_keep,
        )

    async def _compact(self, policy: Policy, io: IO, *, urgent: bool) -> None:
        def prepare() -> list[Unit]:
            self._shorten(policy)
            return policy.select(urgent)

        if not (units := await io.offload(prepare)):
            return
        await self._summarize(policy, units, io)
        if not (failure := policy.work.failure):
            await io.offload(partial(self._shorten, policy))
        elif not await io.offload(policy.fits):
            raise ContextOverflowError(
                "The request is too long for the model, and the history could not be summarized: "
                f"{_cause(failure)}. Nothing was removed, and the next call will try again."
            ) from failure

    def _shorten(self, policy: Policy) -> None:
        if results := policy.shorten():
            record(self.name, "shortened", results=results)

    async def _summarize(self, policy: Policy, units: list[Unit], io: IO) -> None:
        state, work = policy.request.state, policy.work
        messages = work.behind(state, units)
        safe = await io.offload(partial(conceal, messages))
        try:
            summary = summary_message(await self._writer.write(io, safe))
        except Exception as error:
            if must_propagate(error):
                raise
            record(self.name, "summary failed", logging.WARNING, cause=_cause(error))
            work.fail(state, error)
            return
        summary = await io.offload(partial(for_record, summary))  # A model invents values.
        # In the summary, the plan is part of a prefix that stays the same until the next one.
        for keeper in current_step().all(PlanKeeper):
            if reminder := keeper._reminder(state):
                summary.content = f"{summary.text}\n\n{reminder.text}"
                summary.response_metadata.update(reminder.response_metadata)
        work.replace(state, messages, summary)
        record(self.name, "summarized", messages=len(messages))


def _cause(error: Exception) -> str:
    """Name a failure without a provider's message, which may quote the conversation."""
    return str(error) if isinstance(error, UnusableSummaryError) else type(error).__name__
