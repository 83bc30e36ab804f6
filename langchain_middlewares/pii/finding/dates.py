"""Dates of birth, and the ways to write one."""

import re
from collections.abc import Iterator

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NAMES = _MONTHS.split()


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
