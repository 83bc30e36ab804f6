"""The tools that a thread is shown, and how they change with as little rewriting as may be."""

import zlib
from collections.abc import Collection, Iterable
from typing import Any, NotRequired, TypedDict

from langchain.agents.middleware import ModelRequest

from langchain_middlewares._core.tool_names import Tool, name_of
from langchain_middlewares._core.view.size import count_tools
from langchain_middlewares._core.view.tokens import count_messages

USUAL_TOOLS = 20
"""How many tools to keep in view, or to guess at, with no `max_tools`."""
_SHORTEST_CACHED = 1_024  # In tokens, at OpenAI.


class Selection(TypedDict):
    """One selector's choice, as checkpoints hold it."""

    turn: str | None
    """The id of the user's message."""
    tools: list[str] | None
    """The most recently wanted come first. `None` stands for all."""
    offered: list[int]
    """The count and checksum of the names that were chosen from."""
    added: NotRequired[list[str]]
    """Those that came after the first choice. They go last, in this order."""


def checksum(names: Collection[str]) -> list[int]:
    """Return what `Selection.offered` holds."""
    return [len(names), zlib.crc32(" ".join(sorted(names)).encode())]


def after(earlier: Selection, wanted: list[str], room: int) -> Selection:
    """Return the `wanted` tools, with as many of the earlier ones as there is `room` for."""
    before = earlier["tools"]
    if before is None:
        return {**earlier, "tools": wanted, "added": []}
    others = [name for name in before if name not in wanted]
    new = [name for name in wanted if name not in before]
    tools = wanted + others[: max(0, room - len(wanted))]
    added = [name for name in earlier.get("added", ()) if name in tools]
    return {**earlier, "tools": tools, "added": added + new}


def is_worth_filling(request: ModelRequest[Any], hidden: Iterable[Tool]) -> bool:
    """Whether to show spare tools now, in the hope that the next turns then need no change.

    Each change has the whole prompt read again at full price. That outweighs the spares, unless
    the prompt is short beside all the `hidden` tools, of which they are a guess.
    """
    system = [request.system_message] if request.system_message else []
    prompt = count_messages([*system, *request.messages])
    return prompt >= max(_SHORTEST_CACHED, count_tools(hidden) / 2)


def filled(selection: Selection, spares: list[str], room: int) -> Selection:
    """Add `spares` while there is `room`. They are the first to go when a tool is wanted."""
    tools = selection["tools"] or []
    spares = spares[: max(0, room - len(tools))]
    return {**selection, "tools": tools + spares, "added": selection["added"] + spares}


def in_order(tools: list[Tool], selection: Selection) -> list[Tool]:
    """Keep the agent's order, but put later additions last, after what a provider has cached."""
    places = {name: place for place, name in enumerate(selection.get("added", ()), 1)}
    return sorted(tools, key=lambda tool: places.get(name_of(tool), 0))
