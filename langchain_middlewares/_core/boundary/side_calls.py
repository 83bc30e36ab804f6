"""Model calls that a middleware makes for itself: a summary, a selection, an emulated result."""

from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.constants import TAG_NOSTREAM

from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.stack import State
from langchain_middlewares._core.usage import metered, require_budget

SOURCE_KEY = "lc_source"


def resolve_model(model: str | BaseChatModel) -> BaseChatModel:
    """Accept a model or a name such as `"openai:gpt-5"`."""
    if isinstance(model, str):
        return init_chat_model(model)
    if not isinstance(model, Runnable):
        raise TypeError(f"Expected a chat model or its name, got {type(model).__name__}.")
    return model


async def ask[T](io: IO, state: State, model: Runnable[Any, T], prompt: Any, *, source: str) -> T:
    """Call `model` outside the user's stream, and on the run's budget.

    Build `prompt` from messages that have been through `privacy.conceal`.
    """
    await require_budget(state, io)
    with metered(state):
        return await io.invoke(
            model, prompt, {"tags": [TAG_NOSTREAM], "metadata": {SOURCE_KEY: source}}
        )
