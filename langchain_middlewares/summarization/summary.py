"""A summary as a thread stores it, and a history with that summary in place."""

from dataclasses import dataclass
from typing import Any, TypedDict
from uuid import uuid4

from langchain_core.messages import AnyMessage, BaseMessage, HumanMessage

from langchain_middlewares._core.boundary.calls import SOURCE_KEY
from langchain_middlewares.summarization.units import units_of

SOURCE = "summarization"


class Summary(TypedDict):
    """It stands for the start of the history. Its size does not depend on how long that is."""

    id: str
    text: str
    metadata: dict[str, Any]
    last: str | None
    """The id of the last message that it replaces, tool results aside."""
    next: str | None
    """The id of the message after those, in case the app deletes the last."""
    kept: list[str | None]
    """The ids of the earlier messages that stay word for word."""


def is_summary(message: BaseMessage) -> bool:
    """Whether this is a summary, ours or LangChain's."""
    return message.additional_kwargs.get(SOURCE_KEY) == SOURCE


def summary_message(text: str) -> HumanMessage:
    """Wrap a summary as the message that a model is shown."""
    content = f"Here is a summary of the conversation to date:\n\n{text}"
    return HumanMessage(content, additional_kwargs={SOURCE_KEY: SOURCE})


def new_summary(message: HumanMessage, history: list[AnyMessage], replaced: set[str]) -> Summary:
    """Describe `message` as the summary of those messages of `history` that are `replaced`."""
    heads = [message.id for message in history if message.type != "tool"]
    end = max(position for position, key in enumerate(heads, 1) if key in replaced)
    return Summary(
        id=str(uuid4()),
        text=str(message.text),
        metadata=message.response_metadata,
        last=heads[end - 1],
        next=heads[end] if end < len(heads) else None,
        kept=[key for key in heads[:end] if key not in replaced],
    )


@dataclass(eq=False)
class Cut:
    """One summary, found in a history. It lasts for an `invoke`, and reads that history once."""

    message: HumanMessage
    replaced: set[str]
    """The ids of the messages that go, each with its tool results."""
    _old: list[AnyMessage] | None = None
    _new: list[AnyMessage] | None = None

    @staticmethod
    def find(summary: Summary, history: list[AnyMessage]) -> Cut | None:
        """Return `None` if the app has taken the thread back to before the cut."""
        heads = [message.id for message in history if message.type != "tool"]
        if summary["last"] in heads:
            end = heads.index(summary["last"]) + 1
        elif summary["next"] in heads:
            end = heads.index(summary["next"])
        else:
            return None
        message = HumanMessage(
            summary["text"],
            id=summary["id"],
            additional_kwargs={SOURCE_KEY: SOURCE},
            response_metadata=summary["metadata"],
        )
        return Cut(message, set(map(str, heads[:end])).difference(summary["kept"]))

    def apply(self, messages: list[AnyMessage]) -> list[AnyMessage]:
        """Return `messages` with the summary in place of the first that it replaces."""
        if self._old and self._new and messages[: len(self._old)] == self._old:
            return self._new + messages[len(self._old) :]
        if any(message.id == self.message.id for message in messages):
            return messages
        shown: list[AnyMessage] = []
        place = None
        read = old_end = new_end = 0
        for unit in units_of(messages):
            read += len(unit)
            if unit[0].id not in self.replaced:
                shown += unit
                continue
            if place is None:
                place = len(shown)
            old_end, new_end = read, len(shown) + 1
        if place is None:
            place = sum(message.type == "system" for message in shown[:1])
        shown.insert(place, self.message)
        if old_end < len(messages):  # Or else more results could yet follow.
            self._old, self._new = messages[:old_end], shown[:new_end]
        return shown
