"""Collect the usage of every model call made during a step."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_middlewares._core.stack import State


@contextmanager
def metered(state: State) -> Iterator[None]:
    """Count the model calls made inside."""
    yield
