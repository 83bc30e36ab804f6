"""Text as the built-in formats read it: one spelling for each character, and nearby labels."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache, cached_property

from langchain_middlewares.pii.finding.fields import Field, fields_in
from langchain_middlewares.pii.finding.tables import Tables

type Span = tuple[int, int]

MARKER = (
    r"\[(?:REDACTED|MASKED)_[A-Z_ -]{1,60}\d{0,3}\]|<[A-Za-z_ -]{1,60}\d{0,3}_hash:\w{8}>"
    r"|\[[A-Z_]{1,60}_[0-9a-f]{8,12}\]|\*{4}\w{0,4}"
)
"""What the strategies leave behind. It is never a value, nor a label for one."""

IN_NUMBER = r"[0-9\s()./_~·-]"

_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212\u2500\u30fc\u3161\ufe63"
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_INVISIBLE += "\u2066\u2067\u2068\u2069\ufe0f"
_ODD_CHARACTER = (
    f"[{_DASHES}{_INVISIBLE}\u00a0\u2000-\u200a\u202f\u3000\uff01-\uff5e"
    "\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef\u0e50-\u0e59]"
)
_JAMO = "[\u1100-\u1112][\u1161-\u1175][\u11a8-\u11c2]?"  # A syllable, as macOS may save it.
_STYLE = r"(?:\[[0-9;]{0,20}[mK]|\(B)"
_ESCAPE = rf"\\(?:(?:u001[bB]|x1[bB]|033){_STYLE}|u[0-9a-fA-F]{{4}}|[_./@-])"
_COLOUR = rf"\x1b{_STYLE}"
_WHOLE_FLOAT = r"\d(?<=\d{8})\.00?(?![\d.])"  # As a spreadsheet saves a phone number.
_PERCENT = r"%(?:40|2[026BCF]|3[ACDEF])"
_ENTITY = (
    r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|(?:nb|en|em|thin)sp|shy|zwn?j|[nm]dash|hyphen|minus|plus"
    r"|commat|period|colon|[lr]par|sol|lowbar|apos|quot|[lg]t);"
)
UNFINISHED_ESCAPE = (
    r"(?:(?:\x1b|\\(?:u001[bB]|x1[bB]|033))(?:\[[0-9;]{0,20}|\()?"
    r"|\\(?:u[0-9a-fA-F]{0,3}|x1?|03?)?|%[234]?"
    r"|&#?\w{0,7}|[\u1100-\u1112][\u1161-\u1175]?)\Z"
)

JOINER = r"""[ \t:=#"'\\(\[*`-]{0,6}\Z"""
"""What ties a label to its value, for a label that rules the value out."""

_DATE_OR_HOST = r"(?<!\+)(?<!\+ )(?:(?:19|20)\d\d-\d\d-\d\d|(?:\d{1,3}\.){3}\d{1,3})\D*"
_LABEL_REACH = 40
_CONTEXT = 300
_OTHER_NUMBER = (
    r"(?:(?<![a-z])(?:(?<!to )order|invoice|tracking|serial|sku|isbn|ean|upc|imei|barcode|version"
    rf"|build|timestamp|zip)|바코드){JOINER}"
    r"|(?:(?<![a-z])(?:order|invoice|tracking|serial|ticket|case|part|item|model|product|ref"
    r"|reference|transaction|confirmation|zip)[ _-]?(?:number|no\.?|id|code|#)(?: is)?"
    r"|(?:주문|송장|계좌|접수|문서|예약|승인|일련|상품|제품|증권|관리|거래|법인|법인등록)"
    rf" ?(?:번호|코드)[은는]?)(?: \|)?{JOINER}"
)
_SPACED_OUT = r"(?<![가-힣])[가-힣](?: +[가-힣](?![가-힣]))+"  # As forms write 여 권 번 호.


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile on first use. Under `re.ASCII`, Hangul and other scripts end a word."""
    return re.compile(pattern, re.ASCII)


def word_start(labels: str) -> str:
    """Return a pattern for the start of a word, or the end of a label that is glued to a value."""
    no_label = "".join(f"(?<!(?i:{label}))" for label in labels.split())
    return rf"(?<![0-9])(?<![A-Za-z]{no_label})"


def _plain(written: str) -> str:
    if written[-1] in "mK" or written.endswith("(B") or written in _INVISIBLE:
        return ""
    if written[1:3] == ".0":
        return written[0]
    if written[0] == "%":
        return {"%40": "@", "%2B": "+"}.get(written, ";")
    if written[0] in "\\&":
        character = _unescaped(written)
        return _plain(character) if compiled(_ODD_CHARACTER).match(character) else character
    if written in _DASHES:
        return "-"
    if written.isdecimal():
        return str(int(written))
    return unicodedata.normalize("NFKC", written)


def _unescaped(escape: str) -> str:
    if escape[0] == "&":
        return html.unescape(escape)
    return chr(int(escape[2:], 16)) if escape[1] == "u" else escape[1]


def _as_words(text: str) -> str:
    """Spell a label one way: `userSsn` as `user ssn`, and with no earlier replacement in it."""
    text = compiled(MARKER).sub("0000", text)
    text = compiled(r"[A-Z](?<=[a-z].)").sub(lambda hump: f" {hump[0]}", text).lower()
    if text.isascii():
        return text
    return compiled(_SPACED_OUT).sub(lambda spaced: spaced[0].replace(" ", ""), text)


class Text:
    """`plain` is the text without escapes, invisible characters and look-alikes."""

    def __init__(self, raw: str) -> None:
        self.raw = plain = raw
        self._positions, self._shifts = [0], [0]
        self._last_before = -1, ""
        odd = [] if raw.isascii() else [_ODD_CHARACTER, _JAMO]
        if "\\" in raw:
            plain = raw.replace("\\n", " \n").replace("\\r", " \r").replace("\\t", " \t")
            plain = plain.replace('\\"', ' "')
            odd.append(_ESCAPE)
        if "%" in raw:
            odd.append(_PERCENT)
        if "&" in raw:
            odd.append(_ENTITY)
        if "\x1b" in raw:
            odd.append(_COLOUR)
        if ".0" in raw:
            odd.append(_WHOLE_FLOAT)
        # Only a pattern that starts with one class of characters is searched for quickly.
        odd = [form for form in odd if compiled(form).search(plain)]
        self.plain = compiled("|".join(odd)).sub(self._fold, plain) if odd else plain

    def _fold(self, match: re.Match[str]) -> str:
        plain = _plain(match[0])
        if lost := len(match[0]) - len(plain):
            self._shifts.append(self._shifts[-1] + lost)
            self._positions.append(match.end() - self._shifts[-1])
        return plain

    def raw_position(self, position: int) -> int:
        """Return where a position in `plain` lies in the raw text."""
        return position + self._shifts[bisect_right(self._positions, position) - 1]

    def raw_span(self, start: int, end: int) -> Span:
        """Return the raw span of a value, without the invisible characters around it."""
        if len(self._shifts) == 1:
            return start, end
        last = self.raw_position(end - 1)
        forms = f"{_ESCAPE}|{_PERCENT}|{_ENTITY}|{_JAMO}|{_WHOLE_FLOAT}"
        escape = compiled(forms).match(self.raw, last)
        return self.raw_position(start), escape.end() if escape else last + 1

    @cached_property
    def number_runs(self) -> list[Span]:
        """The stretches of digits and separators that are long enough to hold a number."""
        runs = compiled(f"[0-9]{IN_NUMBER}{{5,}}").finditer(self.plain)
        is_other = compiled(_DATE_OR_HOST).fullmatch
        return [run.span() for run in runs if not is_other(self.plain, *run.span())]

    @cached_property
    def tables(self) -> Tables:
        """The tables that have a column of personal data."""
        return Tables(self.plain)

    @cached_property
    def _headings(self) -> dict[int, str]:
        """By the position of a cell's value, which a bracket or a plus may lead."""
        headings = {}
        for cell in self.tables.cells:
            for position in (
                cell.start,
                cell.start + (self.plain[cell.start : cell.end][:1] in "(+"),
            ):
                headings[position] = cell.heading
        return headings

    @cached_property
    def glued_cells(self) -> list[Span]:
        """The cells that touch grep's line number, and so look like the end of a longer number."""
        cells = self.tables.cells
        return [(cell.start, cell.end) for cell in cells if self.plain[cell.start - 1] in ":-"]

    @cached_property
    def fields(self) -> list[Field]:
        """The values whose keys or headings speak of people or secrets."""
        return fields_in(self.plain, self.tables.cells)

    @cached_property
    def lowered(self) -> str:
        """For a quick test of whether a word occurs. Its positions are not those of `plain`."""
        return self.plain.lower()

    def mentions(self, *words: str) -> bool:
        """Whether any of these occurs, in any case."""
        return any(map(self.lowered.__contains__, words))

    def has_word(self, words: Iterable[str]) -> bool:
        """Whether a word starts with any of these Latin ones, in any case."""
        latin = self.lowered.encode("latin-1", "ignore").decode("latin-1")  # Quicker to search.
        present = filter(latin.__contains__, words)
        return any(compiled(rf"{word}(?<![a-z]{word})").search(self.lowered) for word in present)

    def before(self, position: int) -> str:
        """Return the words that lead up to a position, in lower case."""
        if self._last_before[0] != position:
            words = self.plain[max(0, position - _LABEL_REACH) : position]
            self._last_before = position, _as_words(words)
        return self._last_before[1]

    def follows(self, position: int, words: str) -> re.Match[str] | None:
        """Match `words` in the text before a value, or else in the heading of its column."""
        if match := compiled(words).search(self.before(position)):
            return match
        heading = self._headings.get(position)
        if heading is None:
            return None
        return compiled(words).search(_as_words(compiled(r" ?\(.*\)").sub("", heading) or heading))

    def has_label(self, position: int, label: str) -> bool:
        """Whether `label` introduces the value here, with no other long number in between."""
        words = rf"(?:{label})(?:(?!\d{{4}})[\s\S])*\Z"
        return bool(self.follows(position, words)) and not self.is_other_number(position)

    def is_other_number(self, position: int) -> bool:
        """Whether the value here is introduced as an order number or the like."""
        return bool(compiled(_OTHER_NUMBER).search(self.before(position)))

    def context(self) -> str:
        """Return the little of the raw text that can bear on a value that comes after it."""
        start = max(0, len(self.plain) - _CONTEXT)
        left, right, row = map(self.raw_position, self.tables.header_and_row(start) or [start] * 3)
        return self.raw[left:right] + self.raw[row:]
