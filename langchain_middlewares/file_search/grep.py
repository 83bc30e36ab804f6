"""Finding the matching lines in a tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from langchain_middlewares.file_search import hidden, ripgrep
from langchain_middlewares.file_search.pattern import LinePattern
from langchain_middlewares.file_search.reading import SkippedError, read_file
from langchain_middlewares.file_search.search import Search
from langchain_middlewares.file_search.selection import Selection
from langchain_middlewares.file_search.tree import Directory, File, Tree

type Lines = Iterator[tuple[int, str, int]]

# While many files match, reading on fills the answer sooner than ripgrep can search the tree.
_MISSES_AT_FIRST = 8
_MISSES_A_HIT = 4


@dataclass(frozen=True)
class Grep:
    """How files are read. `program` is the path of ripgrep, if it may be used."""

    tree: Tree
    encoding: str
    max_bytes: float
    program: str | None

    def matches(
        self, start: File | Directory, pattern: LinePattern, selection: Selection, search: Search
    ) -> Iterator[tuple[str, Lines]]:
        """Yield each file that matches with its matching lines, and count the files skipped."""
        # Finding links takes a walk of our own. A search of everything meets their targets anyway.
        links = bool(start.path) or not selection.is_everything
        program = self.program if isinstance(start, Directory) else None
        misses_left = _MISSES_AT_FIRST
        for file in self.tree.files(start, selection, search, links=links):
            timeout = search.time_left()
            lines = pattern.matching_lines(self._read(file, pattern, search), search)
            first = next(lines, None)
            if first:
                misses_left += _MISSES_A_HIT
                yield file.path, chain([first], lines)
            else:
                misses_left -= 1
            if program and misses_left <= 0:
                search.candidates = ripgrep.candidates(
                    program, self.tree, start.real, pattern, selection, timeout
                )
                program = None

    def _read(self, file: File, pattern: LinePattern, search: Search) -> str:
        try:
            text = read_file(file.real, self.encoding, self.max_bytes)
        except SkippedError as cause:
            search.skipped[str(cause)] += 1
            return ""
        if not self.tree.include_secrets and hidden.holds_private_key(text):
            search.skipped["with a private key"] += 1
            return ""
        if not pattern.source.isascii() and "\ufffd" in text:
            search.skipped[f"partly unreadable as {self.encoding}"] += 1
        return text
