"""Keep the head and tail of a command's output in bounded memory, and lay them out."""

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import count, repeat
from operator import itemgetter
from typing import Any

from langchain_middlewares.shell.redaction import Findings, redact

DEFAULT_MAX_BYTES = 32_768
_MARGIN = 8_192  # Characters read beyond each cut, so that the rules see a secret that spans it.
_GAP = "[... output omitted ...]\n"


class Stream:
    """Both ends of stdout or stderr, and when each of their lines arrived."""

    def __init__(self, label: str, max_lines: int, max_bytes: int, clock: Iterator[int]) -> None:
        self.size = 0
        self._label, self._max_lines, self._clock = label, max_lines, clock
        self._window = max_bytes + 4 * _MARGIN
        self._head, self._tail = bytearray(), bytearray()
        self._newlines, self._is_mid_line = 0, False
        self._first_times: list[int] = []
        self._last_times: deque[int] = deque(maxlen=max_lines)

    @property
    def lines(self) -> int:
        """How many lines there were, an unfinished one included."""
        return self._newlines + self._is_mid_line

    def add(self, data: bytes) -> None:
        """Take the next bytes, which may end anywhere."""
        if not data:
            return
        before, room = self.lines, self._window - len(self._head)
        self.size += len(data)
        self._newlines += data.count(b"\n")
        self._is_mid_line = not data.endswith(b"\n")
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._window]
        now, begun = next(self._clock), self.lines - before
        self._first_times += repeat(now, min(begun, self._max_lines - before))
        self._last_times.extend(repeat(now, min(begun, self._max_lines)))

    def redacted(self, rules: list[Any], findings: Findings) -> list[bytes]:
        """Return the whole text as one piece, or its head and its tail as two."""

        def clean(raw: bytearray, start: int = 0, margin: int = 0) -> bytes:
            text = raw.decode(errors="replace").replace("\r\n", "\n")
            return redact(rules, text, start, len(text) - margin, findings).encode()

        if self.size <= 2 * self._window:
            return [clean(self._head + self._tail)]
        return [clean(self._head, margin=_MARGIN), clean(self._tail, start=_MARGIN)]

    def shown(self, pieces: list[bytes], lines: int, size: int) -> list[tuple[int, str]]:
        """Return what fits in `lines` and `size` bytes, each line with its time of arrival."""
        head, tail = _split(pieces[0]), []
        is_cut = len(pieces) > 1 or len(head) > lines or len(pieces[0]) > size
        if is_cut:
            head = _split(pieces[0][: size // 2])[: lines // 2]
            used = len("".join(head).encode())
            rest = pieces[1] if len(pieces) > 1 else pieces[0][used:]
            tail = _split(rest[max(0, len(rest) - (size - used)) :])
            tail = tail[max(0, len(tail) - (lines - len(head))) :]
        first, last = self._first_times, list(self._last_times)
        # Redaction may have changed the number of lines.
        timed = [(first[min(n, len(first) - 1)], self._label + s) for n, s in enumerate(head)]
        ending = [_GAP] * is_cut + [self._label + line for line in tail]
        return timed + [(last[max(n, -len(last))], s) for n, s in enumerate(ending, -len(ending))]


def _split(data: bytes) -> list[str]:
    """Split valid UTF-8 into lines, without the part of a character that a cut left at an end."""
    *whole, last = data.decode(errors="ignore").split("\n")
    return [f"{line}\n" for line in whole] + [last] * bool(last)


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

    def render(self, rules: list[Any]) -> tuple[str, dict[str, Any]]:
        """Redact, then cut. Return the text for the model and the facts for the artifact."""
        findings: Findings = {}
        texts = [stream.redacted(rules, findings) for stream in self.streams]
        lines = [sum(len(_split(piece)) for piece in pieces) for pieces in texts]
        sizes = [sum(map(len, pieces)) for pieces in texts]
        shares = _shares(self._max_lines, *lines), _shares(self._max_bytes, *sizes)
        shown = map(Stream.shown, self.streams, texts, *shares, strict=False)
        merged = [line for _, line in heapq.merge(*shown, key=itemgetter(0))]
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
