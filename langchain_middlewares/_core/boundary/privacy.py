"""What other middlewares ask of the PII middlewares in their list, wherever those stand."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langchain_middlewares._core.stack import StackMember, State, members


class PrivacyGuard(StackMember):
    """A middleware that keeps values from models."""

    def _conceal[MessageT: BaseMessage](
        self, state: State, messages: list[MessageT]
    ) -> list[MessageT]:
        raise NotImplementedError

    def _reveal[T](self, state: State, value: T) -> T:
        raise NotImplementedError


def conceal[MessageT: BaseMessage](state: State, messages: Sequence[MessageT]) -> list[MessageT]:
    """Make messages fit for a side call, or for the history. A blocked value is redacted."""
    safe = list(messages)
    for guard in members(state, PrivacyGuard):
        safe = guard._conceal(state, safe)
    return safe


def reveal[T](state: State, value: T) -> T:
    """Put real values in place of pseudonyms, in text or JSON-like data meant for a person."""
    for guard in members(state, PrivacyGuard):
        value = guard._reveal(state, value)
    return value
