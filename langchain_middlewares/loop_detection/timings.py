"""Leaving out of a tool's result what differs on every run: timings and timestamps."""

import regex

# Each choice starts at a number and only then looks behind it, so text without digits is quick.
_TIMING = regex.compile(
    r"""
    (?=[0-9]) (?<![0-9.])
    (?:
        (?: \d{4}-\d\d-\d\d[T\ ] )? \d\d?:\d\d:\d\d (?:[.,]\d+)?        # 2027-01-05 09:52:31.5
      | \d\d?:\d\d (?<= (?&month)\ +\d\d?\ [\d:]+ | \[[\d:]+ )          # Jan 5 09:52, [00:03]
      | (?: \d++ \ ? (?:h|m|min|시간?|분) \ ? ){0,2} (?&number) \ ? (?&unit)  # 1m3.2s, 0.31초
      | (?&number) (?<= (?&label) \\?["']? [:=] \ * \\?["']? [\d.]+ )   # "elapsed": 0.31
      | 0x[0-9a-f]{8,} (?<= \ at\ \w+ )                                 # <Order at 0x7f3a5c10>
      | \d++ (?<= /pytest-\d+ )                                         # Its numbered folder.
    )
    # A countdown is progress.
    (?<! (?i: \beta | remaining | 남은\ ?시간 ) ["':=\ ]{1,4} [\w.:]+ (?:\ \w+)? )
    (?! \ ? (?: left | remaining | 남 ) )

    (?(DEFINE)
        (?<number> \d++ (?:\.\d++)?+ )
        (?<month> Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec )
        (?<unit> (?: [nuµμm]?s | m?secs? | (?:milli)?seconds? | mins? | minutes? | [A-Za-z]{1,6}/s )
                 (?![A-Za-z0-9]) | (?:밀리)?초(?!과) | 분\ 전 )
        (?<label> (?i: time | timestamp | \bts | elapsed | duration | latency | took | _at
                     | _ms | _seconds ) | [a-z]At | [a-z]Ms )
    )
    """,
    regex.VERBOSE,
)
# Test runners centre their last line, so its rules shrink as the timing grows.
_RULED = regex.compile(r"^=++ (.{0,200}<time>.{0,20}) =+$", regex.MULTILINE)
_EDGE = 20_000  # Characters read at each end of a long text.


def without_timings(text: str) -> str:
    """Put one mark in place of each timing and timestamp. Counters and percentages stay."""
    if len(text) > 2 * _EDGE:
        return without_timings(text[:_EDGE]) + text[_EDGE:-_EDGE] + without_timings(text[-_EDGE:])
    text, found = _TIMING.subn("<time>", text)
    if found:
        return _RULED.sub(r"\1", text)
    return text
