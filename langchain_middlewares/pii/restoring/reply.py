"""Put real values in a model's reply, and later take exactly those out again.

A restored value may stand where no detector would find it, and signed reasoning must go back as
it came. So a reply notes where each placeholder stood.
"""

import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from langchain_middlewares.pii.content import Edit, Walker, edited, is_signed, joined, with_metadata
from langchain_middlewares.pii.errors import PIIScanError
from langchain_middlewares.pii.finding.detector import match_at
from langchain_middlewares.pii.restoring.access import ToolAccess
from langchain_middlewares.pii.thread.pseudonyms import Placeholder, usable
from langchain_middlewares.pii.thread.state import Thread

RESTORED = "pii_restored"
"""In a reply's `response_metadata`: by a checksum of each text, where its placeholders stood."""

type Choice = Callable[[Placeholder, bool], str | None]
"""What a placeholder becomes, given whether it is a whole field. `None` leaves it."""


def for_reader(placeholder: Placeholder, is_whole: bool) -> str | None:
    """Choose the exact spelling inside a text, and the usable value for a whole field."""
    if placeholder.value and is_whole:
        return usable(placeholder.label, placeholder.value)
    return placeholder.value


def restorations(
    thread: Thread, text: str, choose: Choice, *, start: int = 0, is_json: bool = False
) -> list[Edit]:
    """Return the edits that restore a text. In JSON, they are escaped."""
    edits = []
    for found in thread.pseudonyms.find(text, start):
        left, right = found.start, found.end
        is_whole = right - left == len(text)
        if is_json:
            is_quoted = text[left - 1 : left] == text[right : right + 1] == '"'
            is_whole = is_quoted and text[left - 2 : left - 1] != "\\"
        value = choose(found, is_whole)
        if value is not None:
            value = json.dumps(value, ensure_ascii=False)[1:-1] if is_json else value
            edits.append((left, right, value))
    return edits


class Restorer(Walker):
    """Restores one reply. With no `access`, every tool gets every value.

    `is_json` says that the reply's text is structured output.
    """

    def __init__(
        self, thread: Thread, access: ToolAccess | None = None, *, is_json: bool = False
    ) -> None:
        self.thread, self.access, self.is_json = thread, access, is_json
        self._choose: Choice = for_reader
        self._places: dict[str, list[list[Any]]] = {}

    def reply[MessageT: BaseMessage](self, message: MessageT, *, saw_no_values: bool) -> MessageT:
        """Restore a message, and note in it how to undo that.

        If its model `saw_no_values`, even an empty note vouches for its signed reasoning.
        """
        restored = self.message(joined(message))
        if not saw_no_values or not (self._places or any(map(is_signed, _blocks_of(message)))):
            return restored
        earlier = message.response_metadata.get(RESTORED, {})
        return with_metadata(restored, RESTORED, earlier | self._places)

    def text(self, text: str, label: str = "") -> str:
        """Restore a text."""
        is_json = self.is_json and text.lstrip().startswith("{")
        edits = restorations(self.thread, text, self._choose, is_json=is_json)
        if not edits:
            return text
        restored = edited(text, edits)
        places, shift = [], 0
        for left, right, value in edits:
            places.append([left + shift, left + shift + len(value), text[left:right]])
            shift += len(value) - (right - left)
        self._places[_checksum(self.thread, restored)] = places
        return restored

    def number(self, number: int, label: str) -> int:
        """Leave a number, which is no placeholder."""
        return number

    def arguments(self, args: Any, tool: str | None) -> Any:
        """Restore what this tool may receive. A call with a placeholder left in it is not run."""
        inner = Restorer(self.thread, is_json=isinstance(args, str))
        inner._choose, inner._places = self.choice_for(tool, args), self._places
        return inner.data(args)

    def choice_for(self, tool: str | None, args: Any) -> Choice:
        """Return what the placeholders in one call become."""
        if self.access is None or tool in self.access.answers():
            return for_reader
        access, goes_back = self.access, self.access.source_test(tool, self._plain(args))

        def choose(placeholder: Placeholder, is_whole: bool) -> str | None:
            value = for_reader(placeholder, is_whole)
            if not access.allows(tool, placeholder.label):
                value = None
            if placeholder.value and value != placeholder.value and goes_back(placeholder.value):
                return placeholder.value
            return value

        return choose

    def _plain(self, args: Any) -> Callable[[], Any]:
        def parsed() -> Any:
            try:
                return Restorer(self.thread).data(
                    json.loads(args) if isinstance(args, str) else args
                )
            except ValueError:
                return {}

        return parsed


class _Echoes(Walker):
    def __init__(self, thread: Thread, placeholders: dict[str, str]) -> None:
        self._thread, self._placeholders = thread, placeholders
        self._pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, placeholders))})(?!\w)")
        self.places: dict[str, list[list[Any]]] = {}

    def text(self, text: str, label: str = "") -> str:
        echoes = [
            [*echo.span(), self._placeholders[echo[0]]] for echo in self._pattern.finditer(text)
        ]
        if echoes:
            self.places[_checksum(self._thread, text)] = echoes
        return text


def noting_echoes(thread: Thread, args: Any, result: ToolMessage) -> ToolMessage:
    """Note where a result repeats an argument that is too common a text to be hidden everywhere.

    A card's security code is one, and a failed validation quotes it.
    """
    placeholders = {}
    for value in _strings_in(args):
        placeholder = thread.pseudonyms.known_as(value)
        if placeholder and not thread.finder.recall(value):
            placeholders[value] = placeholder
    if not placeholders or RESTORED in result.response_metadata:
        return result
    echoes = _Echoes(thread, placeholders)
    with suppress(PIIScanError):  # The result is withheld when it is shown.
        echoes.message(result)
    return with_metadata(result, RESTORED, echoes.places) if echoes.places else result


def _strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


class _Reverter(Walker):
    def __init__(self, thread: Thread, places: dict[str, list[list[Any]]]) -> None:
        self._thread, self._places = thread, places

    def text(self, text: str, label: str = "") -> str:
        places = self._places.get(_checksum(self._thread, text), ())
        for start, end, written in places:
            self._take_back(written, text[start:end])
        return edited(text, [(start, end, written) for start, end, written in places])

    def _take_back(self, written: str, value: str) -> None:
        """With no state, and the value's source gone from the history, the reply is the source."""
        for placeholder in self._thread.pseudonyms.find(f"[{written.strip('[]')}]"):
            if placeholder.value is None:
                with self._thread.finder.lock:
                    is_adopted = self._thread.pseudonyms.adopt(placeholder, value)
                if is_adopted:
                    match = match_at(value, placeholder.label.lower(), 0, len(value))
                    self._thread.finder.learn([match])


def as_written[MessageT: BaseMessage](thread: Thread, message: MessageT) -> MessageT:
    """Return a reply as the model wrote it. A text that was edited since stays as it is."""
    places = message.response_metadata.get(RESTORED)
    return _Reverter(thread, places).message(message) if places else message


def _blocks_of(message: BaseMessage) -> list[Any]:
    return message.content if isinstance(message.content, list) else []


def _checksum(thread: Thread, text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace'), int(thread.key[:8], 16)):x}"
