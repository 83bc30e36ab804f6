"""Columns of CSV, TSV and Markdown tables. A heading labels every value under it."""

import re
from bisect import bisect_right
from itertools import accumulate

LONGEST_ROW = 500

_QUOTED = re.compile(r'"[^"]*"')


def _cells(line: str) -> tuple[str, int]:
    """Return a line's delimiter, and how many it has."""
    if len(line) <= LONGEST_ROW:
        bare = _QUOTED.sub("", line)
        for delimiter in "\t|,;":
            if count := bare.count(delimiter):
                return delimiter, count
    return "", 0


class Tables:
    """Lines in a row with the same number of cells are a table, headed by the first of them."""

    def __init__(self, text: str) -> None:
        self._text, self._lines = text, text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._headers: list[tuple[int, str]] = []  # By line: the header of a table that ends there.
        previous = None
        for number, line in enumerate(self._lines):
            shape = _cells(line)
            self._headers.append(self._headers[-1] if shape == previous else (number, shape[0]))
            previous = shape

    def heading(self, position: int) -> str:
        """Return the heading of the cell that starts here. Only earlier text decides it."""
        number = bisect_right(self._starts, position) - 1
        header, delimiter = self._headers[number - 1] if number else (0, "")
        if not delimiter or position - self._starts[number] > LONGEST_ROW:
            return ""
        row = _QUOTED.sub("", self._text[self._starts[number] : position])
        *earlier, inside = row.split(delimiter)
        headings = self._lines[header].split(delimiter)
        is_cell = not inside.strip(" \"'`*(+") and len(earlier) < len(headings)
        return headings[len(earlier)] if is_cell else ""

    def header_and_row(self, position: int) -> tuple[int, int, int] | None:
        """Return where the header starts and ends, and where the row starts, inside a table."""
        number = bisect_right(self._starts, position) - 1
        header, delimiter = self._headers[number]
        if not delimiter:
            return None
        return self._starts[header], self._starts[min(header + 1, number)], self._starts[number]
