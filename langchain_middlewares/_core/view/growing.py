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
    known = _longest_known(kept, messages, start)
    # What follows the newest reply is not kept, as a notice there is gone by the next step.
    done, newest = len(known.messages), last_reply(messages)
    if done < newest:
        others = [other for other in kept if other is not known]
        known = _Known(messages[:newest], start, extend(known.result, messages[done:newest]))
        kept[:] = [known, *others][:_KEPT]
    return extend(known.result, messages[newest:])


def _longest_known[T](kept: list[_Known[T]], messages: list[AnyMessage], start: T) -> _Known[T]:
    """Messages that are the same objects compare equal at once, so none is read here."""
    longest = _Known([], start, start)
    for known in kept:
        length = len(known.messages)
        is_longer = len(longest.messages) < length < len(messages)
        if not is_longer or messages[length].type != "ai" or known.start != start:
            continue
        if messages[:length] == known.messages:
            longest = known
    return longest


def last_reply(messages: list[AnyMessage]) -> int:
    """Return the position of the newest reply, or 0 if there is none."""
    for position in reversed(range(len(messages))):
        if messages[position].type == "ai":
            return position
    return 0
