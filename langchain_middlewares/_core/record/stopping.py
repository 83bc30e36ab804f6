"""Ending a run early, with a valid history and a mark that says who ended it."""

from dataclasses import replace
from typing import Any, overload

from langchain.agents.middleware import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import AIMessage, ToolMessage

from langchain_middlewares._core.record.history import not_run, open_calls, tool_error
from langchain_middlewares._core.step import Step

STOPPED_BY = "stopped_by"
_MOST_STOPS = 3


def stop_message(by: str, text: str) -> AIMessage:
    """Make the message that ends a run. Having no tool calls, it routes the graph to its end."""
    return AIMessage(text, response_metadata={STOPPED_BY: by})


def skip_calls(response: ModelResponse[Any], by: str) -> ModelResponse[Any]:
    """Answer the open calls in `response` as not run."""
    skipped = [
        not_run(call, "Execution stopped before this tool call could run.", by)
        for call in open_calls(response.result)
    ]
    return replace(response, result=[*response.result, *skipped])


def stop_after(response: ModelResponse[Any], by: str, text: str) -> ModelResponse[Any]:
    """End the run after `response`, none of whose open calls runs."""
    return replace(response, result=[*skip_calls(response, by).result, stop_message(by, text)])


def must_raise(exit_behavior: str, stops: int) -> bool:
    """Whether a wrap hook that has already stopped this turn `stops` times has to raise.

    It cannot overrule another hook that keeps jumping back to the model.
    """
    return exit_behavior == "error" or stops >= _MOST_STOPS


@overload
def answer_refusal(
    step: Step | None, request: ToolCallRequest, error: Exception
) -> ToolMessage: ...
@overload
def answer_refusal(
    step: Step | None, request: ModelRequest[Any], error: Exception
) -> ModelResponse[Any]: ...
def answer_refusal(
    step: Step | None, request: ModelRequest[Any] | ToolCallRequest, error: Exception
) -> ModelResponse[Any] | ToolMessage:
    """Turn a refusal by this step's guards into a tool's result or a closing message, or raise."""
    refusal = step.refusal(error) if step else None
    if step is None or refusal is None:
        raise error
    if isinstance(request, ToolCallRequest):
        return tool_error(request.tool_call, f"This call was stopped before it finished. {error}")
    if refusal.closing is None or step.invocation.stops >= _MOST_STOPS:
        raise error
    step.invocation.stops += 1
    return ModelResponse([stop_message(refusal.by, refusal.closing())])


def as_last_answer(response: ModelResponse[Any], by: str, text: str) -> ModelResponse[Any]:
    """Mark the reply to `for_last_answer`. If the model still calls tools, stop with `text`."""
    if open_calls(response.result):
        return stop_after(response, by, text)
    *earlier, last = response.result
    metadata = {STOPPED_BY: by, **last.response_metadata}
    return replace(
        response, result=[*earlier, last.model_copy(update={"response_metadata": metadata})]
    )
