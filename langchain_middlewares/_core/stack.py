"""The base of our middlewares, which lets them cooperate in any list order."""

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired, TypedDict, cast, get_type_hints

from langchain.agents import middleware as langchain
from langchain.agents.middleware import (
    ExtendedModelResponse,
    ModelCallResult,
    ModelRequest,
    ModelResponse,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.language_models import BaseChatModel
from langgraph.types import Command

from langchain_middlewares._core.boundary.concealed import concealed, unconcealed
from langchain_middlewares._core.boundary.current import find_step, listen_through, lone_step
from langchain_middlewares._core.boundary.privacy import privacy_guards
from langchain_middlewares._core.framework.task import nameplate
from langchain_middlewares._core.hooks.io import awaitable
from langchain_middlewares._core.hooks.pairing import Hook
from langchain_middlewares._core.record.stopping import answer_refusal
from langchain_middlewares._core.step import TURN_KEY, Step
from langchain_middlewares._core.view.sending import with_sender
from langchain_middlewares.base import IO, AgentMiddleware, ModelHandler


class _Schema:
    """A member's `state_schema`. It is built when read, so that a copy names itself."""

    def __init__(self, declared: type) -> None:
        self._declared = declared

    def __get__(self, member: object, owner: type) -> Any:
        if member is None:
            return self._declared
        keys = {
            TURN_KEY: NotRequired[Annotated[str, PrivateStateAttr]],
            f"_middleware_{id(member):x}": nameplate(member),
        }
        # A subclass's own state_schema adds to its parents' keys instead of replacing them.
        declared = [getattr(parent, "state_schema", None) for parent in reversed(owner.__mro__)]
        declared += vars(member).get("_state_schemas", ())
        for schema in filter(None, dict.fromkeys(declared)):
            keys |= get_type_hints(schema, include_extras=True)
        return cast("Any", TypedDict)(f"{owner.__name__}State", keys)

    def __set__(self, member: object, schema: type) -> None:
        vars(member)["_state_schemas"] = (*vars(member).get("_state_schemas", ()), schema)


class StackMember(AgentMiddleware[Any, Any, Any]):
    """A middleware that shares a `Step` with the others, and puts a `Sender` before the model."""

    _shapes_requests = False
    """Whether a side call needs this layer, to begin with what the provider has cached."""
    _handles_failures = False
    """Whether this layer gives a failed call another try, a side call too."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.state_schema = cast("Any", _Schema(cls.state_schema))

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Pass the request on."""
        return await handler(request)

    def _check_context(self, step: Step) -> None:
        """Raise if the run's context lacks something, before anything runs. Resuming counts."""

    def _start_turn(self, step: Step) -> Mapping[str, Any]:
        """Return the state update that begins a user's turn. Resuming a paused run is not one."""
        return {}

    async def _admit_step(self, step: Step, io: IO) -> None:
        """Refuse a model step before any of our layers has spent anything on it."""

    def _first_view(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Leave out of a request what none of our layers need read."""
        return request

    def _last_view(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Make the changes that depend on what every other layer has left in a request."""
        return request

    async def _enter(self, body: Hook, request: Any, handler: Hook, io: IO) -> Any:
        step = find_step()
        if step is not None and self in step.members:
            return await self._enter_step(step, body, request, handler, io)
        with lone_step(self, request.state, getattr(request.runtime, "context", None)) as step:
            return await self._enter_step(step, body, request, handler, io)

    async def _enter_step(self, step: Step, body: Hook, request: Any, handler: Hook, io: IO) -> Any:
        _ = step.state  # A new turn starts before any hook reads its counts.
        if not isinstance(request, ModelRequest):
            config = getattr(request.runtime, "config", None)
            if config is not None and config is not step.tool_config:
                step.tool_config = config
                listen_through(config)
            return await super()._enter(body, request, handler, io)
        handler = with_sender(step, handler, io)
        if step.invocation.note(lambda: _has_hooks_to_cover(step), _has_hooks_to_cover):
            request = request.override(model=unconcealed(request.model))
            handler = _lending_concealed_model(handler)
        if step.in_side_call and not (self._shapes_requests or self._handles_failures):
            return await (handler if io.is_async else awaitable(handler))(request)
        if self is step.members[0]:
            try:
                for member in step.all(StackMember):
                    await member._admit_step(step, io)
                    request = member._first_view(request)
            except Exception as error:
                return answer_refusal(step, request, error)
        return await super()._enter(body, request, handler, io)


def with_update(
    response: ModelResponse[Any], update: Mapping[str, Any]
) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
    """Attach a state update, if there is one, to a wrap hook's response."""
    return ExtendedModelResponse(response, Command(update=dict(update))) if update else response


def _has_hooks_to_cover(step: Step) -> bool:
    """Whether someone else's wrap hook could call `request.model` with values that we conceal."""
    if not privacy_guards(step):
        return False
    base = langchain.AgentMiddleware
    return any(
        type(other).wrap_model_call is not base.wrap_model_call
        or type(other).awrap_model_call is not base.awrap_model_call
        for other in step.neighbours()
    )


def _lending_concealed_model(handler: Hook) -> Hook:
    def lend(request: ModelRequest[Any]) -> Any:
        if isinstance(request.model, BaseChatModel):
            request = request.override(model=concealed(request.model))
        return handler(request)

    return lend
