"""A model's regular expression: checked, and limited in time."""

import re
from collections.abc import Iterator

from langchain_core.tools import ToolException

from langchain_middlewares.file_search.search import OutOfTimeError, Search, nfc

_MAX_LENGTH = 10_000
_MAX_UNROLLED = 50_000
_SECONDS_A_LINE = 1.0
_SECONDS_HOLDING_THE_GIL = 0.01

_TOKEN = r"""(?sx)
    (?P<atom>
        \\[pPN]\{[^}]*\} | \\[pP]. | \\x\w{2} | \\u\w{4} | \\U\w{8} | \\\d+ | \\g<\w+> | \\.
      | \[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^\]] )*+ \]
      | \( (?: \? (?: P?<\w+> | : ) )?
      | .
    )
    (?P<repeat> (?: [*+?] | \{ (?: (?P<least>\d+) (?:,\d*)? | ,\d* ) \} )* )
"""


class LinePattern:
    """Matches one line at a time."""

    def __init__(self, source: str) -> None:
        import regex  # Unlike `re`, it can be stopped.

        if len(source) > _MAX_LENGTH:
            raise ToolException(f"Invalid regex pattern: longer than {_MAX_LENGTH} characters")
        self.source = nfc(source)
        self.ignore_case = self.source.startswith("(?i)")
        self.tokens = list(re.finditer(_TOKEN, self.source.removeprefix("(?i)")))
        self.is_plain = all(map(_is_plain, self.tokens))
        """Whether what matches a line alone also matches it among its neighbours."""
        flags = regex.VERSION0 | regex.MULTILINE
        if self.ignore_case:
            flags |= regex.IGNORECASE
        # `regex` would read the `{e}` of an f-string as leave to match with errors.
        text = "".join("\\" + t[0] if t["atom"] == "{" else t[0] for t in self.tokens)
        try:
            _check_size(self.tokens)
            self._regex = regex.compile(text, flags, cache_pattern=False)
        except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
            raise ToolException(f"Invalid regex pattern: {error}") from None

    def matching_lines(self, text: str, search: Search) -> Iterator[tuple[int, str, int]]:
        """Yield the number, text and first matching column of each line that matches."""
        if not text or not self._may_match(text):
            return
        for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
            search.time_left()
            column = self._column(line)
            if column is not None:
                yield number, line, column

    def _may_match(self, text: str) -> bool:
        """Try the whole text at once, which is much quicker than line by line."""
        if not self.is_plain:
            return True
        try:
            found = self._regex.search(text, concurrent=False, timeout=_SECONDS_HOLDING_THE_GIL)
        except TimeoutError:
            return True
        return found is not None

    def _column(self, line: str) -> int | None:
        try:  # Giving up the GIL for each line would be slow beside any busy thread.
            found = self._regex.search(line, concurrent=False, timeout=_SECONDS_HOLDING_THE_GIL)
        except TimeoutError:
            try:
                found = self._regex.search(line, concurrent=True, timeout=_SECONDS_A_LINE)
            except TimeoutError:
                raise OutOfTimeError(
                    "The pattern ran out of time on one line. Simplify it: "
                    "avoid a leading .* and nested repeats such as (a+)+."
                ) from None
        return found.start() if found else None


def _is_plain(token: re.Match[str]) -> bool:
    """Rule out lookarounds, flags, references, the ends of the text and possessive repeats."""
    if token["atom"] == "(":
        return not token["repeat"]
    if re.match(r"\\[AZzGKXRg\d]", token["atom"]):
        return False
    return "+" not in token["repeat"][1:]


def _check_size(tokens: list[re.Match[str]]) -> None:
    """`regex` writes repeats out, so `((a{999}){999}){999}` would fill the memory."""
    sizes = [0]  # One for each group that is open.
    for token in tokens:
        times = max(1, int(token["least"] or 1))
        if token["atom"].startswith("("):
            sizes.append(0)
        elif token["atom"] == ")" and len(sizes) > 1:
            inner = sizes.pop()
            sizes[-1] += inner * times
        else:
            sizes[-1] += times
        if sizes[-1] > _MAX_UNROLLED:
            raise ValueError("its repeat counts are too large")
