"""Trying each model in turn."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from langchain.agents.middleware import ModelCallResult, ModelRequest
from langchain_core.language_models import BaseChatModel

from langchain_middlewares._core.boundary.calls import resolve_model
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.failures import (
    ErrorFilter,
    error_filter,
    must_propagate,
)
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_count, check_number
from langchain_middlewares._core.providers.dialects import model_name
from langchain_middlewares._core.providers.errors import is_outage
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares.base import IO, ModelHandler
from langchain_middlewares.model_fallback.breaker import Breaker
from langchain_middlewares.model_fallback.portable import for_model


class ModelFallbackMiddleware(StackMember):
    """Tries other models when the agent's model fails, and skips a model that is down.

    Args:
        first_model: The first model to fall back to.
        *additional_models: Further ones, in order.
        fallback_on: Exception classes or a predicate. Any other error is raised at once.
        breaker_threshold: Outage errors in a row after which a model is skipped, or `None`.
        breaker_cooldown: Seconds until a skipped model is probed again.
    """

    _handles_failures = True

    def __init__(
        self,
        first_model: str | BaseChatModel,
        *additional_models: str | BaseChatModel,
        fallback_on: ErrorFilter = (Exception,),
        breaker_threshold: int | None = 3,
        breaker_cooldown: float = 30.0,
    ) -> None:
        super().__init__()
        check_count("breaker_threshold", breaker_threshold, 1, optional=True)
        check_number("breaker_cooldown", breaker_cooldown)
        error_filter("fallback_on", fallback_on)
        self._breaker = Breaker(breaker_threshold, breaker_cooldown)
        self.fallback_on = fallback_on
        self.models = [resolve_model(model) for model in (first_model, *additional_models)]

    def should_fall_back(self, error: Exception) -> bool:
        """Decide whether `error` moves on to the next model. By default, `fallback_on` decides."""
        return error_filter("fallback_on", self.fallback_on)(error)

    def candidates(self, request: ModelRequest[Any]) -> Sequence[BaseChatModel]:
        """Return the models to try, best first."""
        return [request.model, *self.models]

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Return the first answer, or raise the last error with the others as its cause."""
        step = current_step()
        step.failure = None
        errors: list[Exception] = []
        response = None
        for model in self._healthy_first(self.candidates(request)):
            if model is not request.model:
                cause = type(errors[-1]).__name__ if errors else "skipped"
                emit(self.name, "fallback", model=model_name(model), after=cause)
            try:
                response = await handler(
                    request if model is request.model else for_model(request, model)
                )
            except Exception as raised:
                if must_propagate(raised):
                    raise
                response, error = None, raised
            else:
                # A layer inside us may have made a closing message of its error.
                if step.failure is None:
                    self._breaker.succeeded(model)
                    return response
                error, step.failure = step.failure, None
            errors.append(error)
            if not self.should_fall_back(error):
                break
            if is_outage(error) and self._breaker.failed(model):
                emit(self.name, "circuit opened", logging.WARNING, model=model_name(model))
        if response:
            return response
        *earlier, last = errors
        earlier = [error for error in earlier if error is not last]
        if earlier:
            raise last from ExceptionGroup("The models tried before also failed", earlier)
        raise last

    def _healthy_first(self, models: Sequence[BaseChatModel]) -> Iterator[BaseChatModel]:
        skipped = []
        for model in models:
            if self._breaker.allows(model):
                yield model
            else:
                skipped.append(model)
        yield from skipped
