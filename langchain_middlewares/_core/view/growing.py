"""Work on a history that grows at its end, without going over its start again."""

from collections.abc import Callable
from typing import NamedTuple

from langchain_core.messages import AnyMessage

from langchain_middlewares._core.boundary.current import current_step

_KEPT = 4  # Several layers, or a model and its spare, may each have their own view.


class _Known[T](NamedTuple):
    messages: list[AnyMessage]
    start: T
    result: T


def folded[T](
    messages: list[AnyMessage], start: T, extend: Callable[[T, list[AnyMessage]], T]
) -> T:
    """Return `extend(start, messages)`, building on what the last steps worked out.

    `extend` must change neither argument. The messages that it is given begin at the start of the
    history or at a reply, so a reply and its results always come together.
    """
    kept: list[_Known[T]] = current_step().invocation.note(list, extend)
    newest = last_reply(messages)
    best = _Known([], start, start)
    for known in kept:
        length = len(known.messages)
        is_longer = len(best.messages) < length <= newest and messages[length].type == "ai"
        if is_longer and known.start == start and messages[:length] == known.messages:
            best = known
    settled = best.result
    if len(best.messages) < newest:
        settled = extend(settled, messages[len(best.messages) : newest])
        others = [known for known in kept if known is not best]
        kept[:] = [_Known(messages[:newest], start, settled), *others][:_KEPT]
    return extend(settled, messages[newest:])


def last_reply(messages: list[AnyMessage]) -> int:
    """Return the position of the newest reply, or 0 if there is none."""
    for position in reversed(range(len(messages))):
        if messages[position].type == "ai":
            return position
    return 0
