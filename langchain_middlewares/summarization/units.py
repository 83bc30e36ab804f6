"""A message with the tool results that follow it. They are kept or replaced together."""

from collections.abc import Iterable

from langchain_core.messages import AnyMessage

type Unit = list[AnyMessage]


def units_of(messages: Iterable[AnyMessage]) -> list[Unit]:
    """Group `messages` into units."""
    units: list[Unit] = []
    for message in messages:
        if message.type == "tool" and units:
            units[-1].append(message)
        else:
            units.append([message])
    return units


def joined(units: Iterable[Unit]) -> list[AnyMessage]:
    """Undo `units_of`."""
    return [message for unit in units for message in unit]
