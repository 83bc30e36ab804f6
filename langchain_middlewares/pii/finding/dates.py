"""Dates of birth, and the ways to write one."""

import re
from collections.abc import Iterator

from langchain_middlewares.pii.finding.text import Span, Text, compiled

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NAMES = _MONTHS.split()

_MONTH = rf"(?i:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTH_NAMES)}|sept)\.?"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_DATE = (
    rf"(?<![0-9A-Za-z])(?:(?:{_YEAR}|\d\d?)(?:[/-]|\. ?)\d\d?(?:[/-]|\. ?)(?:{_YEAR}|\d\d?)"
    rf"|(?:{_YEAR}|\d\d)[년年] ?\d\d?[월月] ?\d\d?[일日]|(?:19|20)?\d\d[01]\d[0-3]\d"
    rf"|{_MONTH} {_DAY}(?:,? {_YEAR})?|{_DAY}(?: of |[ -])?{_MONTH}(?:,? ?-?{_YEAR}|-\d\d)?"
    rf"|{_YEAR} \d\d \d\d|\d\d?월 ?\d\d?일)(?![0-9]|[A-SU-Za-z]|-\d)"
)
_LABEL = (
    r"(?:birth ?_?(?:date|day|dt)?|(?<![a-z])(?:d\.?o\.?b|b-?day|born)"
    r"|생년 ?월일|생일|출생일?자?|生年月日)"
    r"(?: ?\([^()]{1,14}\)| \d자리| (?:for|of|in) [a-z' ,]{1,24}(?= is| was| on|:))?"
    r"(?:[은는이]|(?: should be| is| was| on| to| as| of| the| it's|\?)*)"
    r"[\W_]{0,8}\Z"
)
_BORN_AFTER = r"\.? ?생(?![가-힣])|\.? ?생[이입으의]"
_TIME_OF_DAY = r" \d\d:\d\d:\d\d\.\d"  # `stat` prints the birth of a file.
DATE_SHAPE = rf"{_DATE}(?:{_BORN_AFTER}|{_TIME_OF_DAY})?.?"


def birth_dates(text: Text) -> Iterator[Span]:
    """Find dates that are labelled as someone's birth. Other dates are left alone."""
    if not text.mentions("birth", "dob", "d.o.b", "born", "bday", "b-day", "생", "生"):
        return
    for match in compiled(_DATE).finditer(text.plain):
        is_file = compiled(_TIME_OF_DAY).match(text.plain, match.end())
        is_labelled = text.follows(match.start(), _LABEL) and not is_file
        if is_labelled or compiled(_BORN_AFTER).match(text.plain, match.end()):
            yield match.span()
    for cell in text.tables.cells:  # A spreadsheet may save a date as a count of days.
        is_count = compiled(r"\d{5}").fullmatch(text.plain, cell.start, cell.end)
        if is_count and text.follows(cell.start, _LABEL):
            yield cell.start, cell.end


def _readings(value: str) -> Iterator[tuple[str, int, int]]:
    """Yield the year, month and day. `01/02/1990` has two readings."""
    numbers = re.findall(r"\d+", value)
    named = [n for n, name in enumerate(_MONTH_NAMES, 1) if name[:3] in value.lower()]
    if len(numbers) == 1 and len(numbers[0]) in (6, 8):
        numbers = [numbers[0][:-4], numbers[0][-4:-2], numbers[0][-2:]]
    if named and len(numbers) == 2:
        day, year = sorted(numbers, key=len)
        yield year, named[0], int(day)
    elif len(numbers) == 3 and len(numbers[2]) == 4:
        yield numbers[2], int(numbers[0]), int(numbers[1])
        yield numbers[2], int(numbers[1]), int(numbers[0])
    elif len(numbers) == 3:
        yield numbers[0], int(numbers[1]), int(numbers[2])


def spellings(value: str) -> set[str]:
    """Return a date as it was written and in the usual other ways. A part of one gives none."""
    found = set()
    for year, month, day in _readings(value):
        if not (1 <= month <= 12 and 1 <= day <= 31):
            continue
        found |= {value, f"{year[-2:]}{month:02}{day:02}"}
        for m, d in ((f"{month}", f"{day}"), (f"{month:02}", f"{day:02}")):
            found |= {f"{year} {m} {d}", f"{m} {d} {year}", f"{d} {m} {year}"}
            found |= {f"{year}년 {m}월 {d}일", f"{year[-2:]}년 {m}월 {d}일"}
        ordinal = {1: "st", 2: "nd", 3: "rd"}.get(day if day < 20 else day % 10, "th")
        for name in (_MONTH_NAMES[month - 1], _MONTH_NAMES[month - 1][:3]):
            for d in (f"{day}", f"{day:02}", f"{day}{ordinal}"):
                found |= {f"{name} {d} {year}", f"{d} {name} {year}"}
    return {date for date in found if sum(map(str.isalnum, date)) > 5}
