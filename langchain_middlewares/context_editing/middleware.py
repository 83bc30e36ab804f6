"""Apply edits to each request, in batches that a provider's prompt cache can live with."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy
from functools import partial
from typing import Annotated, Any, Literal, NotRequired

from langchain.agents.middleware import AgentState, ModelCallResult, ModelRequest
from langchain.agents.middleware.context_editing import ContextEdit, TokenCounter
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AnyMessage

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_choice
from langchain_middlewares._core.providers.errors import is_overflow
from langchain_middlewares._core.providers.windows import window_of
from langchain_middlewares._core.step import State, merge
from langchain_middlewares._core.tool_names import NameCheck, all_tools
from langchain_middlewares._core.view import recall
from langchain_middlewares._core.view.carried import carried, carrying
from langchain_middlewares._core.view.context import (
    CROWDED,
    ContextEditor,
    PlanKeeper,
    edited,
    is_worthwhile,
    with_messages,
    with_shaped_results,
)
from langchain_middlewares._core.view.repair import with_valid_history
from langchain_middlewares._core.view.size import RequestSize, note_uncleared
from langchain_middlewares.base import ModelHandler
from langchain_middlewares.context_editing.batches import Batch, new_batches, pruned, replayed
from langchain_middlewares.context_editing.clearing import ClearToolUsesEdit, unclearable

_KEY = "cleared_tool_results"


class _State(AgentState[Any]):
    cleared_tool_results: NotRequired[Annotated[dict[str, list[Batch]], PrivateStateAttr, merge]]


class ContextEditingMiddleware(ContextEditor):
    """Edits what the model is shown. The messages in state stay whole.

    Args:
        edits: The edits, applied in order. The default is one `ClearToolUsesEdit()`.
        token_count_method: `"approximate"` counts locally, and `"model"` asks the agent's model.
        token_counter: Counts messages, in place of either method.
        recall_tool: Give the model a tool that reads cleared and shortened results.
    """

    state_schema = _State

    def __init__(
        self,
        *,
        edits: Iterable[ContextEdit] | None = None,
        token_count_method: Literal["approximate", "model"] = "approximate",
        token_counter: TokenCounter | None = None,
        recall_tool: bool = False,
    ) -> None:
        super().__init__()
        check_choice("token_count_method", token_count_method, ("approximate", "model"))
        if token_counter is not None and not callable(token_counter):
            raise TypeError(f"token_counter must be a function, got {token_counter!r}")
        self.edits: list[ContextEdit] = list(edits or ()) or [ClearToolUsesEdit()]
        for edit in self.edits:
            if isinstance(edit, type) or not callable(getattr(edit, "apply", None)):
                raise TypeError(f"edits must be objects with an apply method, got {edit!r}")
        self.token_count_method = token_count_method
        self.token_counter = token_counter
        self.recall_tool = recall_tool
        self.tools = [recall.recall_tool()] if recall_tool else []
        clearing = [edit for edit in self.edits if isinstance(edit, ClearToolUsesEdit)]
        excluded = [name for edit in clearing for name in edit.exclude_tools]
        self._check_names = NameCheck(self.name, "exclude_tools", excluded)

    def edits_for(self, request: ModelRequest[Any]) -> Sequence[ContextEdit]:
        """Return the edits to apply to this request. By default, `self.edits`."""
        return self.edits

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Send the edited request. On an overflow, clear what was waiting for a fuller batch."""
        if self._has_run_early():
            response = await handler(request)
        else:
            shown = await self._edit(request, io)
            batches = self._batches(request.state)
            try:
                response = await handler(shown)
            except Exception as error:
                if not is_overflow(error):
                    raise
                smaller = await self._edit(request, io, urgent=True)
                if self._batches(request.state) == batches:
                    raise
                response = await handler(smaller)
        step, changed = current_step(), self._new_batches()
        if not changed:
            return response
        step.merge(_KEY, {self.name: changed})
        return response if step.keeps_state else carrying(response, _KEY, self.name, changed)

    async def _edit(
        self, request: ModelRequest[Any], io: IO, urgent: bool = False
    ) -> ModelRequest[Any]:
        self._check_names(all_tools(request))
        request = with_valid_history(request)
        messages = await with_shaped_results(request.messages, io)
        request = with_messages(request, replayed(self._batches(request.state), messages))
        for edit in self.edits_for(request):
            if not isinstance(edit, ClearToolUsesEdit) or _overrides_apply(edit):
                request = await io.offload(partial(self._apply_custom, edit, request))
            elif not self._counts_locally or RequestSize(request).bound() > edit.trigger:
                request = await io.offload(partial(self._clear, edit, request, urgent))
        return request

    @property
    def _counts_locally(self) -> bool:
        return not self.token_counter and self.token_count_method == "approximate"

    def _new_batches(self) -> list[Batch]:
        return current_step().note(list[Batch], self)

    def _batches(self, state: State) -> list[Batch]:
        batches: list[Batch] = self._new_batches() or state.get(_KEY, {}).get(self.name, [])
        return batches or carried(current_step(), _KEY, self.name) or []

    def _counter(self, request: ModelRequest[Any], *, all_tools: bool = False) -> TokenCounter:
        if self.token_counter:
            return self.token_counter
        if self.token_count_method == "model":
            system = [request.system_message] if request.system_message else []
            count = request.model.get_num_tokens_from_messages
            # Some models send the messages to their provider to be counted.
            return lambda shown: count(conceal([*system, *shown]), request.tools)
        return RequestSize(request, all_tools=all_tools).weigh

    def _clear(
        self, edit: ClearToolUsesEdit, request: ModelRequest[Any], urgent: bool
    ) -> ModelRequest[Any]:
        count = self._counter(request)
        window = window_of(request.model) or math.inf
        may_wait = bool(self._batches(request.state)) and not urgent

        def is_too_little(left: list[AnyMessage]) -> bool:
            before = count(request.messages)
            pays = is_worthwhile(before, count(left), edit.trigger, CROWDED * window)
            return before <= window and not pays

        # A long thread may stay above the trigger for good. This spares it a search at each step.
        if may_wait and self._counts_locally and is_too_little(unclearable(edit, request.messages)):
            return request
        messages = list(request.messages)
        edit.apply(messages, count_tokens=count)
        batches = [] if messages == request.messages else new_batches(request, messages)
        if not batches or (may_wait and is_too_little(messages)):
            return request
        return self._remember(batches, request, request.messages)

    def _apply_custom(self, edit: ContextEdit, request: ModelRequest[Any]) -> ModelRequest[Any]:
        messages = list(map(_detached, request.messages))
        # What this edit dropped from the last request must not pass for hidden tools.
        edit.apply(messages, count_tokens=self._counter(request, all_tools=True))
        originals = {message.id: message for message in request.messages if message.id}
        for position, message in enumerate(messages):
            original = originals.get(message.id or "")
            if original and _alike(message, original):
                messages[position] = original
            elif original:
                messages[position] = _without_artifact(edited(message, {}))
        batches = new_batches(request, messages)
        if batches:
            request = self._remember(batches, request, messages)
        else:
            request = request.override(messages=messages)
        request = with_valid_history(request)
        for keeper in current_step().all(PlanKeeper):
            request = keeper._with_plan(request)
        return request

    def _remember(
        self, batches: list[Batch], request: ModelRequest[Any], messages: list[AnyMessage]
    ) -> ModelRequest[Any]:
        state = request.state
        self._new_batches()[:] = pruned(self._batches(state), state["messages"]) + batches
        note_uncleared(request)
        emit(self.name, "cleared", results=sum(len(batch["ids"]) for batch in batches))
        return request.override(messages=replayed(batches, messages))


def _overrides_apply(edit: ClearToolUsesEdit) -> bool:
    return type(edit).apply is not ClearToolUsesEdit.apply


def _detached(message: AnyMessage) -> AnyMessage:
    """Copy all that an edit could change in `message`. Text is shared."""
    fields = vars(message).items()
    return message.model_copy(
        update={key: deepcopy(value) for key, value in fields if not isinstance(value, str | None)}
    )


def _alike(first: AnyMessage, second: AnyMessage) -> bool:
    return vars(_without_artifact(first)) == vars(_without_artifact(second))


def _without_artifact(message: AnyMessage) -> AnyMessage:
    """No model is sent an artifact, and it may have no plain `==`."""
    return message.model_copy(update={"artifact": None}) if message.type == "tool" else message
