"""Ending a run early, with a valid history and a mark that says who ended it."""

from dataclasses import replace
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage, add_notification_metadata

from langchain_middlewares._core.record.history import not_run, open_calls

STOPPED_BY = "stopped_by"

_ANSWER_NOW = (
    "You have reached your limit and can call no more tools. Answer now from what you have, "
    "in the user's language, and say what is left undone."
)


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
    return exit_behavior == "error" or stops >= 3


def with_notice(request: ModelRequest[Any], text: str, source: str) -> ModelRequest[Any]:
    """Tell the model something in this request only, after the prefix that a provider caches."""
    notice = add_notification_metadata(HumanMessage(text), source=source)
    return request.override(messages=[*request.messages, notice])


def for_last_answer(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Ask for a final answer, and offer no tools."""
    return with_notice(request, _ANSWER_NOW, "limit").override(tools=[], tool_choice=None)


def as_last_answer(response: ModelResponse[Any], by: str, text: str) -> ModelResponse[Any]:
    """Mark the reply to `for_last_answer`. If the model still calls tools, stop with `text`."""
    if open_calls(response.result):
        return stop_after(response, by, text)
    *earlier, last = response.result
    metadata = {STOPPED_BY: by, **last.response_metadata}
    return replace(
        response, result=[*earlier, last.model_copy(update={"response_metadata": metadata})]
    )
