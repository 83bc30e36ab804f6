"""Leaving out of a tool's result what differs on every run: timings and timestamps."""

import re

_MARK = "<time>"
_EDGE = 20_000  # Characters read at each end of a long text.

# Each pattern starts with a fixed kind of character, which `re` finds quickly.
_TIMING = re.compile(
    r"""
    [0-9] (?<![0-9.].) [0-9]*+
    (?: :\d\d:\d\d (?:[.,]\d++)?                                   # 09:52:31.5
      | :\d\d (?: (?<=\[\d\d:\d\d) | (?<=[a-z]\ [\ \d]\d\ \d\d:\d\d) )  # [00:03] and Jan  5 09:52
      | (?: \ ? (?:h|m|min|시간?|분) \ ? \d++ ){0,2} (?:\.\d++)? \ ?    # 1m3.2s, 5 it/s and 0.31초
        (?: (?: [nuµμm]?s | m?secs? | (?:milli)?seconds? | mins? | minutes? | [A-Za-z]{1,6}/s )
            (?![A-Za-z0-9])
          | (?:밀리)?초(?!과) | 분\ 전 )
    )
    """,
    re.VERBOSE,
)
_BEFORE_COUNTDOWN = re.compile(r"""(?i)(?:\beta|remaining|남은 ?시간)["':= ]{1,4}$""")
_AFTER_COUNTDOWN = re.compile(r" ?(?:left|remaining|남)")

_FIELD = re.compile(r"""[:=] ?["']?[0-9][0-9.]*""")
_TIME_FIELDS = (
    *("time", "timestamp", '"ts', "elapsed", "duration", "latency", "took"),
    *("_at", "_ms", "_seconds", "edat", "durationms", "timems"),  # `edat` ends `updatedAt`.
)

# What a failing test prints anew each time: addresses, and pytest's numbered folder.
_ADDRESS = re.compile(r" at 0x[0-9a-f]{8,}")
_TEST_FOLDER = re.compile(r"/pytest-[0-9]+")
# The shell tool's note on a new job, with its log and its process id.
_NEW_JOB = re.compile(r"Note: a job is running in the background\..*")
# Test runners centre their last line, so its rules shrink as the timing grows.
_RULED = re.compile(rf"=(?<!==)=++ ([^=\n]*{_MARK}[^=\n]{{0,20}}) =+")


def without_timings(text: str) -> str:
    """Put one mark in place of each timing and timestamp. Counters and countdowns stay."""
    if len(text) > 2 * _EDGE:
        return without_timings(text[:_EDGE]) + text[_EDGE:-_EDGE] + without_timings(text[-_EDGE:])
    text = _TIMING.sub(_mark_timing, text)
    text = _FIELD.sub(_mark_field, text)
    text = _ADDRESS.sub(_MARK, text)
    text = _TEST_FOLDER.sub(_MARK, text)
    text = _NEW_JOB.sub(_MARK, text)
    return _RULED.sub(r"\1", text)


def _mark_timing(found: re.Match[str]) -> str:
    before = _text_before(found)
    if _BEFORE_COUNTDOWN.search(before) or _AFTER_COUNTDOWN.match(found.string, found.end()):
        return found[0]
    return _MARK


def _mark_field(found: re.Match[str]) -> str:
    """Mark the number in `"elapsed": 0.31`, but not in `"remaining_seconds": 30`."""
    name = _text_before(found).rstrip("\\\"'").lower()
    if name.endswith(_TIME_FIELDS) and not re.search(r"(?:\beta|remaining)\w*$", name):
        return _MARK
    return found[0]


def _text_before(found: re.Match[str]) -> str:
    return found.string[max(0, found.start() - 24) : found.start()]
