"""Tables whose headings name personal data: CSV, TSV, Markdown and aligned columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

LONGEST_ROW = 4000

_MOST_STRAY_LINES = 2
_LONGEST_HEADING = 60
_LINE = re.compile(r"[^\r\n]+")
_PERSONAL = re.compile(
    r"name|phone|\btel|mobile|cell|fax|contact|ssn|social|card|\bpan\b|\bcc\b|cv[vc]|passport|birth"
    r"|dob|born|addr|street|account|acct|\b[rfb]rn|resident|driv|national|nino|nhs|customer|patient"
    r"|passenger|recipient|password|secret|token|\bmac\b|whats|이름|성명|성함|고객|받는|수령|수취|예금"
    r"|[자인]명|[당문청]자|전화|연락|휴대|핸드|팩스|주민|외국|여권|면허|사업|카드|계좌|생년|생일|주소"
    r"|배송지|번호|電話|电话"
)
_DATA = re.compile(r"\d{3}[ .-]?\d\d|\d-\d|@|[={]\s|\":\s*[\"\d].*\":")
# What grep, `cat -n`, a diff and a reply put before each line.
_PREFIX = re.compile(
    r" *\d+[\t→]|(?:[^\s,;|:\"]+:)?\d+:|>+ |\+"
    r"|[^\s,;|:\"./]*+[./][^\s,;|:\"]+?(?::|-\d+-)"
)
_STRING_OPENING = re.compile(r""".*["']: ?(["'])(?!.*[^ ]\1)""")  # A table that is a JSON value.
_WHOLE_HEADER = re.compile(r'(?:(?<![^,;\t\r\n])"[^"]{0,60}"|[^\r\n])*')
_SENTENCE = re.compile(r"(?:[a-z]{4}[.?!]|[:({\[]|[다요]\.)\s*\Z")
# Lines of source code have commas too: arguments, imports, object literals.
_CODE = re.compile(
    r"\A[ \t]+\S.*[,;)\\]\s*\Z|\w ?= ?\w|\A\w+: \w+,\s*\Z|[{}]"
    r"|\A\s*(?://|(?:from|import|return) [a-z])"
)
_LABEL = re.compile(r"[\w *#.-]*(?:\([\w ]+\))?")
_QUOTED = re.compile(r'"[^"]*"')
_DELIMITERS = ("\t", "|", "│", ";", ",", " / ")
_ALIGNED = "  +"


class Cell(NamedTuple):
    """Where a value lies, its column's heading, and all the headings of its table.

    A table `is_regular` if its headings are plain labels and its first row fits them.
    """

    start: int
    end: int
    heading: str
    headings: str
    is_regular: bool


@dataclass
class Table:
    """A header, and the rows that have been read under it."""

    start: int
    header_end: int
    delimiter: str
    headings: list[str]
    has_prefix: bool
    row_starts: list[int] = field(default_factory=list)
    end: int = 0
    stray_lines: int = 0
    is_regular: bool = False


def _row(text: str, start: int, delimiter: str) -> tuple[list[tuple[int, int]], int]:
    """Return the cells of the row at `start`, and its end. A quoted cell may hold line breaks."""
    cell = re.compile(
        rf'(?:[ ]?"((?:[^"]|" ?")*+)(?:"[ ]?|\Z)|([^\r\n]*?))(?:({delimiter})|(?=[\r\n])|\Z)'
    )
    spans: list[tuple[int, int]] = []
    limit = start + LONGEST_ROW
    while True:
        match = cell.match(text, start, limit)
        assert match
        spans.append(match.span(1 if match[1] is not None else 2))
        start = match.end()
        if match[3] is None:
            return spans, start


def _delimiter_of(line: str) -> str:
    bare = _QUOTED.sub("", line)
    commonest = max(_DELIMITERS, key=bare.count)
    return re.escape(commonest) if commonest in bare else _ALIGNED


def _is_personal(heading: str) -> bool:
    is_sentence = len(heading) > _LONGEST_HEADING or heading.count(" ") > 6
    return not is_sentence and bool(_PERSONAL.search(heading.lower()))


def _heading(cell: str) -> str:
    return " ".join(cell.replace("_", " ").split()).strip("'[] ").removeprefix("# ")


def _header(text: str, line: re.Match[str]) -> Table | None:
    """Read a line as a header, if it names personal data and holds none."""
    if len(line[0]) > LONGEST_ROW:
        return None
    opening = _STRING_OPENING.match(line[0]) if ":" in line[0] else None
    start = line.start() + (opening.end() if opening else 0)
    prefix = _PREFIX.match(text, start, line.end())
    start = prefix.end() if prefix else start
    words = text[start : line.end()]
    if words.count('"') % 2 and (whole := _WHOLE_HEADER.match(text, start, start + LONGEST_ROW)):
        words = whole[0]  # A heading holds a line break.
    if _DATA.search(words):
        return None
    delimiter = _delimiter_of(words)
    if delimiter == _ALIGNED and "  " not in words.strip() and len(words) > 25:
        return None
    if not _PERSONAL.search(words.lower().replace("_", " ")):
        return None
    if _SENTENCE.search(words) or _CODE.search(words):
        return None
    spans, end = _row(text, start, delimiter)
    headings = [_heading(text[left:right]) for left, right in spans]
    if not any(map(_is_personal, headings)):
        return None
    return Table(line.start(), end, delimiter, headings, bool(prefix), end=end)


class Tables:
    """A header labels the rows under it, past empty rows and a stray line or two."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tables: list[Table] = []
        self._open: Table | None = None
        self.cells: list[Cell] = []
        position = 0
        has_rows = "\n" in text or "\r" in text
        while has_rows and (line := _LINE.search(text, position)):
            position = self._read(line)

    def _read(self, line: re.Match[str]) -> int:
        """Take in one line, or the row that starts on it, and return where that ends."""
        table, header = self._open, _header(self._text, line)
        if header and (table is None or self._replaces(table, header)):
            self._open = header
            self._tables.append(header)
            return header.end
        if table is None or not line[0].strip():
            return line.end()
        prefix = _PREFIX.match(line[0]) if table.has_prefix else None
        start = line.start() + (prefix.end() if prefix else 0)
        spans, end = _row(self._text, start, table.delimiter)
        is_row = self._is_row(table, line, len(spans))
        if is_row and header and not table.row_starts:  # The second row of a header.
            pairs = zip(table.headings, header.headings, strict=False)
            table.headings = [f"{upper} {lower}".strip() for upper, lower in pairs]
            table.header_end = table.end = end
            return end
        if not table.row_starts:
            fits = len(spans) == len(table.headings) or not re.search(r"\w", line[0])
            table.is_regular = fits and all(map(_LABEL.fullmatch, table.headings))
        table.row_starts.append(line.start())
        table.stray_lines = 0 if is_row else table.stray_lines + 1
        table.end = end if is_row else line.end()
        if is_row:
            self.cells += self._cells(table, spans)
        elif table.stray_lines > _MOST_STRAY_LINES or table.delimiter in (_ALIGNED, r"\|"):
            self._open = table if line[0].lstrip().startswith(("-", "+", "=")) else None
        return table.end

    @staticmethod
    def _replaces(table: Table, header: Table) -> bool:
        """Whether a line that reads as a header starts a new table."""
        if (header.delimiter, len(header.headings)) != (table.delimiter, len(table.headings)):
            return len(header.headings) > 1 or table.delimiter == _ALIGNED
        if not table.row_starts:
            return sum(map(bool, table.headings)) == 1 and all(header.headings)  # Under a title.
        return sum(map(_is_personal, header.headings)) > 1 or header.start > table.end + 2

    @staticmethod
    def _is_row(table: Table, line: re.Match[str], width: int) -> bool:
        if len(table.headings) == 1:
            return width == 1 and bool(_DATA.search(line[0])) and len(line[0]) < 30
        if width == len(table.headings):
            return True
        is_ragged = width > 1 and table.delimiter != _ALIGNED and line.start() <= table.end + 3
        return is_ragged and bool(_DATA.search(line[0]))

    def _cells(self, table: Table, spans: list[tuple[int, int]]) -> Iterator[Cell]:
        headings = "|".join(table.headings)
        for heading, (start, end) in zip(table.headings, spans, strict=False):
            value = self._text[start:end].lstrip(" \t\r\n\"'`*=[")
            start = end - len(value)
            value = value.rstrip(" \t\r\n\"'`]}")
            if value.strip("-:") and _is_personal(heading):
                yield Cell(start, start + len(value), heading, headings, table.is_regular)

    def unfinished_row(self) -> int:
        """Return where the last row starts, if more text could still change it."""
        table = self._tables[-1] if self._tables else None
        if table and table.row_starts and table.end == len(self._text):
            return table.row_starts[-1]
        return len(self._text)

    def header_and_row(self, position: int) -> tuple[int, int, int] | None:
        """Return where the header starts and ends, and where the row starts, inside a table."""
        for table in reversed(self._tables):
            if table.start <= position <= table.end:
                rows = [start for start in table.row_starts if start <= position]
                if not rows:
                    return table.start, table.start, table.start
                return table.start, table.row_starts[0], rows[-1]
        return None
