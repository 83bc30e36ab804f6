"""A model's regular expression: checked, limited in time, and reduced to words it cannot lack."""

import re
from collections.abc import Iterator

from langchain_core.tools import ToolException

from langchain_middlewares.file_search.globs import nfc
from langchain_middlewares.file_search.tree import Search

_MAX_LENGTH = 10_000
_MAX_UNROLLED = 50_000
_SECONDS_A_LINE = 1.0
_SECONDS_HOLDING_THE_GIL = 0.01

_TOKEN = r"""(?sx)
    (?P<atom>
        \\[pPN]\{[^}]*\} | \\[pP]. | \\x\w{2} | \\u\w{4} | \\U\w{8} | \\\d+ | \\g<\w+> | \\.
      | \[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^\]] )*+ \]
      | \( (?: \? (?: P?<\w+> | <?[=!] | [:>] ) )?
      | .
    )
    (?P<repeat> (?: [*+?] | \{ (?: (?P<least>\d+) (?:,\d*)? | ,\d* ) \} )* )
"""


class LinePattern:
    """Matches one line at a time.

    Every match holds one of `words`, so a file with none can be passed over. They are empty if
    the pattern gives no such promise.
    """

    def __init__(self, source: str) -> None:
        import regex  # Unlike `re`, it can be stopped.

        if len(source) > _MAX_LENGTH:
            raise ToolException(f"Invalid regex pattern: longer than {_MAX_LENGTH} characters")
        self.source = nfc(source)
        self.ignore_case = self.source.startswith("(?i)")
        body = self.source.removeprefix("(?i)")
        flags = regex.VERSION0 | (regex.IGNORECASE if self.ignore_case else 0)
        tokens = list(re.finditer(_TOKEN, body))
        try:
            words, size = _required(iter(tokens))
            if size > _MAX_UNROLLED:
                raise ValueError("its repeat counts are too large")
            # `regex` would read the `{e}` of an f-string as leave to match with errors.
            text = "".join("\\" + t[0] if t["atom"] == "{" else t[0] for t in tokens)
            self._regex = regex.compile(text, flags, cache_pattern=False)
        except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
            raise ToolException(f"Invalid regex pattern: {error}") from None
        # Other flags, comments, conditions and verbs change what the characters after them mean.
        plain = not any(t["atom"] == "(" and t["repeat"] for t in tokens)
        self.words = words if plain else []
        self._any_word = regex.compile("|".join(map(regex.escape, self.words)), flags)

    def matching_lines(self, text: str, search: Search) -> Iterator[tuple[int, str, int]]:
        """Yield the number, text and first matching column of each line that matches."""
        if not text or not self._any_word.search(text):
            return
        lines = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
        for number, line in enumerate(lines, 1):
            search.time_left()
            try:  # Giving up the GIL for each line would be slow beside any busy thread.
                found = self._regex.search(line, concurrent=False, timeout=_SECONDS_HOLDING_THE_GIL)
            except TimeoutError:
                try:
                    found = self._regex.search(line, concurrent=True, timeout=_SECONDS_A_LINE)
                except TimeoutError:
                    raise TimeoutError(
                        "The pattern ran out of time on one line. Simplify it: "
                        "avoid a leading .* and nested repeats such as (a+)+."
                    ) from None
            if found:
                yield number, line, found.start()


def _required(tokens: Iterator[re.Match[str]]) -> tuple[list[str], int]:
    """Read up to the end of a group. Return its words, and its size with repeats written out."""
    branches: list[list[list[str]]] = [[]]  # For each branch, the sets of words that it needs.
    run, size = "", 0
    for token in tokens:
        atom = token["atom"]
        literal = _literal(atom)
        if literal and not token["repeat"]:
            run += literal
            branches[-1][-1 if len(run) > 1 else len(branches[-1]) :] = [[run]]
        else:
            run = ""
        times = max(1, int(token["least"] or 1))
        if atom == ")":
            return [] if token["repeat"] else _best(branches), size * times
        if atom == "|":
            branches.append([])
        elif atom[0] == "(":
            words, times = _required(tokens)
            if words and not atom.endswith("!"):
                branches[-1].append(words)
        size += times
    return _best(branches), size


def _literal(atom: str) -> str:
    if len(atom) == 1:
        return atom if atom.isprintable() and atom not in ".^$|()[*+?\\" else ""
    return atom[1] if atom[0] == "\\" and atom[1] in r".^$|()[]{}*+?\/-'\" " else ""


def _best(branches: list[list[list[str]]]) -> list[str]:
    """Take from each branch the set whose shortest word is longest."""
    if not all(branches):
        return []
    return [w for sets in branches for w in max(sets, key=lambda words: min(map(len, words)))]
