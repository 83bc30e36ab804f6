"""Keep the head and tail of a command's output in bounded memory, and lay them out."""

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import count, repeat
from operator import attrgetter
from typing import Any, NamedTuple

from langchain_middlewares.shell.redaction import Findings, Rule, redact
from langchain_middlewares.shell.terminal import Terminal

DEFAULT_MAX_BYTES = 32_768
_MARGIN = 8_192  # Characters read beyond each cut, so that the rules see a secret that spans it.
_GAP = "[... output omitted ...]\n"


class Line(NamedTuple):
    """A line of output, and when it arrived."""

    time: int
    text: str


class Stream:
    """Both ends of stdout or stderr, and when each of their lines arrived."""

    def __init__(self, label: str, max_lines: int, max_bytes: int, clock: Iterator[int]) -> None:
        self.size = 0
        """How many bytes the command wrote."""
        self._label, self._max_lines, self._clock = label, max_lines, clock
        self._terminal = Terminal()
        self._window = max_bytes + 4 * _MARGIN
        self._head, self._tail = bytearray(), bytearray()
        self._has_gap = False
        self._first_times: list[int] = []
        self._last_times: deque[int] = deque(maxlen=max_lines)

    @property
    def lines(self) -> int:
        """How many lines there were, an unfinished one included."""
        return self._terminal.lines

    def add(self, data: bytes) -> None:
        """Take the next bytes, which may end anywhere."""
        if not data:
            return
        before = self.lines
        self.size += len(data)
        self._keep(self._terminal.write(data))
        now = next(self._clock)
        self._first_times += repeat(now, min(self.lines, self._max_lines) - len(self._first_times))
        self._last_times.extend(repeat(now, min(self.lines - before, self._max_lines)))

    def _keep(self, text: str) -> None:
        data = text.encode()
        room = self._window - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if len(self._tail) > self._window:
            self._has_gap = True
            del self._tail[: -self._window]

    def finish(self, rules: list[Rule], findings: Findings) -> list[bytes]:
        """Return the redacted text as one piece, or its head and its tail as two."""
        self._keep(self._terminal.close())

        def clean(raw: bytearray, start: int = 0, margin: int = 0) -> bytes:
            text = raw.decode(errors="replace")
            return redact(rules, text, start, len(text) - margin, findings).encode()

        if self._has_gap:
            return [clean(self._head, margin=_MARGIN), clean(self._tail, start=_MARGIN)]
        return [clean(self._head + self._tail)]

    def shown(self, pieces: list[bytes], lines: int, size: int) -> list[Line]:
        """Return what fits in `lines` and `size` bytes."""
        head, ending = _split(pieces[0]), []
        if self._has_gap or len(head) > lines or len(pieces[0]) > size:
            head = _split(pieces[0][: size // 2])[: lines // 2]
            used = len("".join(head).encode())
            rest = pieces[1] if self._has_gap else pieces[0][used:]
            tail = _split(rest[max(0, len(rest) - (size - used)) :])
            tail = tail[max(0, len(tail) - (lines - len(head))) :]
            ending = [_GAP] + [self._label + text for text in tail]

        # Redaction may have changed the number of lines, so the nearest time stands in.
        first, last = self._first_times or [0], list(self._last_times) or [0]
        shown = []
        for position, text in enumerate(head):
            shown.append(Line(first[min(position, len(first) - 1)], self._label + text))
        for position, text in enumerate(ending, -len(ending)):
            shown.append(Line(last[max(position, -len(last))], text))
        return shown


def _split(data: bytes) -> list[str]:
    """Split valid UTF-8 into lines, without the part of a character that a cut left at an end."""
    *whole, last = data.decode(errors="ignore").split("\n")
    lines = [f"{line}\n" for line in whole]
    if last:
        lines.append(last)
    return lines


def _shares(limit: int, first: int, second: int) -> tuple[int, int]:
    """Divide a limit between two needs: half each, and what one leaves goes to the other."""
    share = min(first, max(limit - second, (limit + 1) // 2))
    return share, limit - share


class Output:
    """What one command wrote."""

    def __init__(self, max_lines: int, max_bytes: int | None) -> None:
        self._max_lines = max_lines
        self._max_bytes = DEFAULT_MAX_BYTES if max_bytes is None else max_bytes
        clock = count()
        self.streams = [
            Stream(label, max_lines, self._max_bytes, clock) for label in ("", "[stderr] ")
        ]

    def render(self, rules: list[Rule]) -> tuple[str, dict[str, Any]]:
        """Redact, then cut, once. Return the model's text and the facts for the artifact."""
        findings: Findings = {}
        texts = [stream.finish(rules, findings) for stream in self.streams]
        lines = [sum(len(_split(piece)) for piece in pieces) for pieces in texts]
        sizes = [sum(map(len, pieces)) for pieces in texts]
        shares = _shares(self._max_lines, *lines), _shares(self._max_bytes, *sizes)
        shown = map(Stream.shown, self.streams, texts, *shares, strict=False)
        merged = [line.text for line in heapq.merge(*shown, key=attrgetter("time"))]
        text = "\n".join([*(line.removesuffix("\n") for line in merged[:-1]), *merged[-1:]])

        total_lines = sum(stream.lines for stream in self.streams)
        total_bytes = sum(stream.size for stream in self.streams)
        has_gap = any(len(pieces) > 1 for pieces in texts)
        by_lines = (total_lines if has_gap else sum(lines)) > self._max_lines
        by_bytes = has_gap or sum(sizes) > self._max_bytes
        if by_lines:
            note = f"... Output truncated at {self._max_lines} lines (observed {total_lines})."
            text = paragraphs(text, note)
        if by_bytes:
            note = f"... Output truncated at {self._max_bytes} bytes (observed {total_bytes})."
            text = paragraphs(text, note)
        return text, {
            "truncated_by_lines": by_lines,
            "truncated_by_bytes": by_bytes,
            "total_lines": total_lines,
            "total_bytes": total_bytes,
            "redaction_matches": findings,
        }


def paragraphs(*texts: str) -> str:
    """Join the texts that are not empty with blank lines. The last keeps its own ending."""
    present = [text for text in texts if text]
    return "\n\n".join([*(text.rstrip() for text in present[:-1]), *present[-1:]])
