"""Restore a reply as it streams, to the same text as in the finished message."""

from typing import Any

from langchain_middlewares.pii.content import edited
from langchain_middlewares.pii.restoring.reply import Choice, Restorer, for_reader, restorations
from langchain_middlewares.pii.thread.pseudonyms import Placeholder, usable

_LOOK_BEHIND = 2


class RestoredStream:
    """A `Rewriter` that puts real values in place of placeholders."""

    def __init__(self, restorer: Restorer) -> None:
        self._restorer = restorer

    def text(self) -> _Text:
        """Begin a text."""
        return _Text(self._restorer)

    def arguments(self, tool: str | None) -> _Arguments:
        """Begin a tool call's arguments."""
        return _Arguments(self._restorer, tool)

    def whole(self, value: Any) -> Any:
        """Restore a message or data."""
        return self._restorer.data(value)


class _Text:
    def __init__(self, restorer: Restorer) -> None:
        self._thread = restorer.thread
        self._is_json = None if restorer.is_json else False
        self._text, self._sent = "", 0

    def feed(self, piece: str, *, final: bool = False) -> str:
        self._text += piece
        if self._is_json is None and self._text.strip():
            self._is_json = self._text.lstrip().startswith("{")
        return self._release(len(self._text) if final else self._decided(), for_reader)

    def _decided(self) -> int:
        end = self._thread.pseudonyms.undecided_from(self._text, self._sent)
        for found in self._thread.pseudonyms.find(self._text, self._sent):
            # The next character tells whether it is a whole field.
            if found.end == len(self._text) and (self._is_json or not found.start):
                end = min(end, found.start)
        return end

    def _release(self, end: int, choose: Choice) -> str:
        text, start = self._text, self._sent
        edits = restorations(self._thread, text, choose, start=start, is_json=bool(self._is_json))
        kept = max(0, end - _LOOK_BEHIND)
        self._text, self._sent = text[kept:], end - kept
        return edited(text, [edit for edit in edits if edit[1] <= end], start, end)


class _Arguments(_Text):
    """Stops at a value whose fate hangs on the other arguments, and goes on when all have come."""

    def __init__(self, restorer: Restorer, tool: str | None) -> None:
        super().__init__(restorer)
        self._restorer, self._tool, self._is_json = restorer, tool, True
        self._pieces: list[str] = []
        self._waits_from: int | None = None

    def feed(self, piece: str, *, final: bool = False) -> str:
        self._pieces.append(piece)
        if self._waits_from is None:
            self._text += piece
        if final:
            self._text += "".join(self._pieces[self._waits_from or len(self._pieces) :])
            choose = self._restorer.choice_for(self._tool, "".join(self._pieces))
            return self._release(len(self._text), choose)
        if self._waits_from is not None:
            return ""
        end = self._decided()
        for found in self._thread.pseudonyms.find(self._text, self._sent):
            if found.start < end and self._needs_all_arguments(found):
                end, self._waits_from = found.start, len(self._pieces)
        return self._release(end, for_reader)

    def _needs_all_arguments(self, found: Placeholder) -> bool:
        access = self._restorer.access
        if access is None or found.value is None:
            return False
        is_plain = usable(found.label, found.value) == found.value
        return not (is_plain and access.allows(self._tool, found.label))
