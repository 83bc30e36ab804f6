"""The two search tools, and the form of their answers."""

import codecs
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from langchain_core.tools import StructuredTool, ToolException

from langchain_middlewares._core.log import emit
from langchain_middlewares._core.options import check_count, check_number
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares.file_search.grep import Grep, Lines
from langchain_middlewares.file_search.pattern import LinePattern
from langchain_middlewares.file_search.search import OutOfTimeError, Search
from langchain_middlewares.file_search.selection import Selection, from_glob, from_include
from langchain_middlewares.file_search.tree import Directory, File, Tree

OutputMode = Literal["files_with_matches", "content", "count"]

_LINE_CHARS = 300

_GLOB = """Find files by name. Returns their paths, most recently changed first.

pattern: a glob such as `**/*.{py,ts}` or `src/**`. `*.py` looks in one directory only.
path: the directory to look in. `/` is the root of the workspace."""

_GREP = """Find the lines in files that match a regular expression.

pattern: Python syntax, matched one line at a time. Start it with `(?i)` to ignore case.
path: the directory or file to search. `/` is the root of the workspace.
include: a glob that files must match, such as `*.{ts,tsx}` or `src/*.py`.
output_mode: `files_with_matches` lists paths, `content` gives path:line:text, \
and `count` gives path:count."""

_CAVEATS = {  # By `include_secrets` and `include_ignored`.
    (False, False): "\n\nLeaves out secret and git-ignored files.",
    (False, True): "\n\nLeaves out secret files.",
    (True, False): "\n\nLeaves out git-ignored files.",
    (True, True): "",
}


class FilesystemFileSearchMiddleware(StackMember):
    """Gives the agent `glob_search` and `grep_search` over one directory.

    Args:
        root_path: The directory, which the model sees as `/`.
        use_ripgrep: Use `rg`, if it is on PATH, to search faster. The matches are the same.
        max_file_size_mb: `grep_search` skips larger files, and says so.
        encoding: The encoding of files that have no byte order mark.
        max_results: The most paths or lines in one answer.
        timeout: The seconds after which a search stops with what it has.
        include_ignored: Also search what `.gitignore` and `.ignore` files list.
        include_secrets: Also search `.env` files, `.git`, private keys and the like.
    """

    def __init__(
        self,
        *,
        root_path: str | os.PathLike[str],
        use_ripgrep: bool = True,
        max_file_size_mb: float = 10,
        encoding: str = "utf-8",
        max_results: int = 200,
        timeout: float = 30,
        include_ignored: bool = False,
        include_secrets: bool = False,
    ) -> None:
        super().__init__()
        check_number("max_file_size_mb", max_file_size_mb)
        check_count("max_results", max_results, 1)
        check_number("timeout", timeout, 0.001)
        for name, flag in (
            ("include_ignored", include_ignored),
            ("include_secrets", include_secrets),
        ):
            if not isinstance(flag, bool):  # The text "false" would switch a guard off.
                raise TypeError(f"{name} must be True or False, got {flag!r}")
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"encoding must name a text encoding, got {encoding!r}") from None
        self.root_path = Path(root_path).expanduser().resolve()
        if not self.root_path.is_dir():
            raise ValueError(f"root_path must be a directory, got {str(root_path)!r}")
        self.use_ripgrep = use_ripgrep
        self.max_file_size_bytes = max_file_size_mb * 1024 * 1024
        self.encoding = codecs.lookup(encoding).name
        self.max_results = max_results
        self.timeout = timeout
        self.include_secrets = include_secrets
        self._tree = Tree(self.root_path, self.allows, include_secrets, include_ignored)
        caveat = _CAVEATS[include_secrets, include_ignored]
        self.glob_search = _tool(self._glob, "glob_search", _GLOB + caveat)
        self.grep_search = _tool(self._grep, "grep_search", _GREP + caveat)
        self.tools = [self.glob_search, self.grep_search]

    def allows(self, path: str) -> bool:
        """Whether a file or directory such as `/src/app.py` may be seen. Override to hide more."""
        return True

    def format_line(self, path: str, number: int, line: str, column: int) -> str:
        """Return one line of `content` output. A long line is cut around the match at `column`."""
        if len(line) <= _LINE_CHARS:
            return f"{path}:{number}:{line}"
        start = max(0, min(column - _LINE_CHARS // 3, len(line) - _LINE_CHARS))
        end = start + _LINE_CHARS
        before = "..." if start > 0 else ""
        after = "..." if end < len(line) else ""
        return f"{path}:{number}:{before}{line[start:end]}{after} [line cut]"

    def _glob(self, pattern: str, path: str = "/") -> str:
        search = Search(time.monotonic() + self.timeout)
        start = self._tree.locate(path)
        selection = from_glob(pattern, _base(start), str(self.root_path))
        found: list[tuple[int, str]] = []
        notes = []
        try:
            for file in self._tree.files(start, selection, search):
                try:
                    found.append((-os.stat(file.real).st_mtime_ns, file.path))
                except OSError:
                    search.skipped["unreadable"] += 1
        except OutOfTimeError as error:
            notes.append(self._timed_out(error, bool(found)))
        if len(found) > self.max_results:
            notes.append(self._capped(f"the newest {self.max_results} of {len(found)}", "pattern"))
        notes += self._only_ignored(start, selection, search)
        paths = [_shown(path) for _, path in sorted(found)[: self.max_results]]
        return _answer(paths or ["No files found"], notes, search)

    def _grep(
        self,
        pattern: str,
        path: str = "/",
        include: str | None = None,
        output_mode: OutputMode = "files_with_matches",
    ) -> str:
        search = Search(time.monotonic() + self.timeout)
        line_pattern = LinePattern(pattern)
        start = self._tree.locate(path)
        selection = from_include(include or "*", _base(start))
        ripgrep = shutil.which("rg") if self.use_ripgrep and self.encoding == "utf-8" else None
        grep = Grep(self._tree, self.encoding, self.max_file_size_bytes, ripgrep)
        results = self._results(grep.matches(start, line_pattern, selection, search), output_mode)
        found: list[str] = []
        notes = []
        try:
            for result in islice(results, self.max_results + 1):
                found.append(result)
        except OutOfTimeError as error:
            notes.append(self._timed_out(error, bool(found)))
        if len(found) > self.max_results:
            notes.append(self._capped(f"only the first {self.max_results}", "pattern, include"))
        if not found and re.search(r"\n|(?<![\\^])\\n", pattern):
            notes.append("Lines are matched one at a time, so a line break matches nothing.")
        notes += self._only_ignored(start, selection, search)
        return _answer(found[: self.max_results] or ["No matches found"], notes, search)

    def _results(self, matches: Iterator[tuple[str, Lines]], mode: OutputMode) -> Iterator[str]:
        for path, lines in matches:
            shown = _shown(path)
            if mode == "content":
                for number, line, column in lines:
                    yield self.format_line(shown, number, line, column)
            elif mode == "count":
                yield f"{shown}:{sum(1 for _ in lines)}"
            else:
                yield shown

    def _only_ignored(
        self, start: File | Directory, selection: Selection, search: Search
    ) -> list[str]:
        """If no file was selected, say whether that is because it is ignored."""
        if search.selected or not search.met_ignored:
            return []
        tree = replace(self._tree, include_ignored=True)
        with suppress(OutOfTimeError):
            for file in tree.files(start, selection, Search(search.deadline), links=False):
                return [f"Only ignored files have such a name, for example {_shown(file.path)}."]
        return []

    def _capped(self, shown: str, arguments: str) -> str:
        emit(self.name, "capped results", limit=self.max_results)
        return f"Showing {shown} results. Narrow the search by its {arguments} or path."

    def _timed_out(self, error: OutOfTimeError, has_results: bool) -> str:
        emit(self.name, "timed out")
        if not has_results:
            raise ToolException(str(error))
        return f"These results are incomplete. {error}"


def _tool(search: Callable[..., str], name: str, description: str) -> StructuredTool:
    """With no async form, LangChain runs the tool on a thread under `ainvoke`."""
    return StructuredTool.from_function(
        search, name=name, description=description, handle_tool_error=True
    )


def _base(start: File | Directory) -> str:
    """Return the directory where relative globs start."""
    if isinstance(start, File):
        return start.path.rpartition("/")[0]
    return start.path


def _shown(path: str) -> str:
    """Escape what would break a line of the answer, or its JSON: controls and stray bytes."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], path)


def _answer(lines: list[str], notes: list[str], search: Search) -> str:
    if search.skipped:
        counts = "; ".join(f"{count} {cause}" for cause, count in sorted(search.skipped.items()))
        notes = [*notes, f"Files skipped: {counts}."]
    if notes:
        lines = [*lines, "", *(f"[{note}]" for note in notes)]
    return "\n".join(lines)
