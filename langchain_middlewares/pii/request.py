"""The way of one model call: find and replace the values, send, and restore the reply."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import AutoStrategy, ToolStrategy
from langchain_core.messages import AIMessage, BaseMessage

from langchain_middlewares._core.boundary.calls import SOURCE_KEY
from langchain_middlewares._core.boundary.current import find_step
from langchain_middlewares._core.framework.config import configured, current_config
from langchain_middlewares._core.framework.streams import is_streamed, rewrite_streams
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.step import Step
from langchain_middlewares.pii.content import with_metadata
from langchain_middlewares.pii.policy import Policies, Surface, pseudonymizes
from langchain_middlewares.pii.replacing.view import View
from langchain_middlewares.pii.replacing.withholding import raise_refusal
from langchain_middlewares.pii.restoring.access import ToolAccess
from langchain_middlewares.pii.restoring.reply import RESTORED, Restorer
from langchain_middlewares.pii.streams.parts import Replies
from langchain_middlewares.pii.streams.restored import RestoredStream
from langchain_middlewares.pii.team import Team
from langchain_middlewares.pii.thread.state import STATE_KEY, carried_by


async def protected(
    team: Team,
    step: Step,
    policies: Policies,
    prompt: Any,
    call: Callable[[Any], Awaitable[Any]],
    io: IO,
    *,
    is_own: bool,
    request: ModelRequest[Any] | None,
) -> Any:
    """Make a call under `policies`: those of the team that do not trust its model."""
    # Find and replace.
    if request is None:
        shown = await team.run(io, partial(team.conceal, step, prompt, policies), prompt)
    else:
        shown = await _shown(team, step, policies, request, prompt, io, is_own=is_own)
    if pseudonymizes(team.policies):
        # Send, and restore.
        restorer = _restorer(team, step, request)
        with _restoring_streams(restorer):
            reply = await call(shown)
        if (find_step() or step).in_side_call:
            return reply  # A summary is restored once it is whole.
        if isinstance(reply, BaseMessage):
            reply = restorer.reply(reply, saw_no_values=policies == team.policies)
        else:
            reply = restorer.data(reply)
    else:
        reply = await call(shown)
    return _carrying_memory(team, step, reply) if is_own else reply


async def _shown(
    team: Team,
    step: Step,
    policies: Policies,
    request: ModelRequest[Any],
    prompt: list[BaseMessage],
    io: IO,
    *,
    is_own: bool,
) -> list[BaseMessage]:
    """Conceal the request of this agent, or of one inside it."""
    system = prompt[:1] if request.system_message else []
    messages = prompt[len(system) :]
    if is_own:
        team.system_prompt = system
    with team.view(step, policies, is_own=is_own) as view:
        unread = view.history.unread(messages)

        def show() -> list[BaseMessage]:
            view.learn(system, Surface.SYSTEM_PROMPT)
            team.learn_from_state(step)
            history = view.show(messages, unread)
            if is_own:
                _raise_for_withheld(view, history, step.state["messages"])
            return [view.show_one(m, Surface.SYSTEM_PROMPT) for m in system] + history

        to_read = system + [messages[position] for position in unread]
        shown = await team.run(io, show, to_read, history=len(messages))
        team.report(view.counts, "request")
    return shown


def _raise_for_withheld(
    view: View, shown: Sequence[BaseMessage], stored: Sequence[BaseMessage]
) -> None:
    """Refuse the newest message, or one that a hook added. Older ones would refuse every turn."""
    older = {message.id for message in stored[:-1]} if view.refused else set()
    for position in view.refused:
        if shown[position].id not in older:
            raise_refusal(shown[position])


def _restorer(team: Team, step: Step, request: ModelRequest[Any] | None) -> Restorer:
    if request is None:
        return Restorer(team.thread)
    # A request may hold only a preview of the result in which a value was read.
    histories = [request.messages, (find_step() or step).state["messages"]]
    access = ToolAccess(team.thread, histories, request.tools, partial(_answer_tools, request))
    return Restorer(team.thread, access, is_json=request.response_format is not None)


def _answer_tools(request: ModelRequest[Any]) -> list[str]:
    strategy = request.response_format
    if isinstance(strategy, AutoStrategy):
        strategy = ToolStrategy(strategy.schema)
    return (
        [spec.name for spec in strategy.schema_specs] if isinstance(strategy, ToolStrategy) else []
    )


@contextmanager
def _restoring_streams(restorer: Restorer) -> Iterator[None]:
    config: Any = current_config() or {}
    callbacks = config.get("callbacks")
    if not restorer.thread.pseudonyms.values or not is_streamed(callbacks):
        yield
        return
    manager = callbacks.copy()
    rewrite_streams(manager, lambda: Replies(RestoredStream(restorer)))
    with configured(config | {"callbacks": manager}):
        yield


def revealed(team: Team, step: Step, value: Any) -> Any:
    """Restore anything. A message that is no reply notes how to undo that, as a reply does."""
    restorer = Restorer(team.thread)
    if not isinstance(value, BaseMessage) or value.type == "ai":
        return restorer.data(value)
    message = restorer.reply(value, saw_no_values=True)
    memory: dict[str, str] = {}
    if message.additional_kwargs.get(SOURCE_KEY) == "summarization":
        memory = carried_by(step.state["messages"])  # It may outlive the replies that carry this.
    if memory or RESTORED in message.response_metadata:
        return with_metadata(message, STATE_KEY, {**memory, "key": team.thread.key})
    return message


def _carrying_memory(team: Team, step: Step, reply: AIMessage) -> AIMessage:
    """Put on a reply what the next turn cannot work out again, if it gets only the messages."""
    pages: dict[str, str] = step.note(dict, _carrying_memory)
    if not step.keeps_state:
        pages |= team.thread.digests_to_carry()
    needs_key = pages or reply.response_metadata.get(RESTORED)  # An app may drop older replies.
    if needs_key or (pseudonymizes(team.policies) and not team.is_key_in(step.state["messages"])):
        return with_metadata(reply, STATE_KEY, {"key": team.thread.key, **pages})
    return reply
