"""The config of the running code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

current_config = var_child_runnable_config.get


@contextmanager
def configured(config: RunnableConfig) -> Iterator[None]:
    """Make this the config of the calls inside."""
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def add_to_every_run(find: Callable[[], BaseCallbackHandler | None]) -> None:
    """Give each run the handler that `find` returns. LangChain expects a context variable."""
    register_configure_hook(cast("Any", SimpleNamespace(get=find)), inheritable=True)
