"""The files that a model asks for by name, with a glob or an `include`."""

import glob
import re
from collections.abc import Callable, Iterable, Sequence

from langchain_core.tools import ToolException

from langchain_middlewares.file_search.search import OutOfTimeError, nfc

_MAX_LENGTH = 1000
_MAX_EXPANSIONS = 256
_SECONDS_A_PATH = 0.2


class Selection:
    """Globs that start at the root, such as `/src/**/*.py`."""

    def __init__(self, globs: Sequence[str], excluded: Sequence[str] = ()) -> None:
        self.is_everything = "/**/*" in globs and not excluded
        self.file_names = {pattern.rpartition("/")[2] for pattern in globs}
        self._includes = path_matcher(globs)
        self._excludes = path_matcher(excluded)
        directories, below = [], []
        for pattern in globs:
            directory = ""
            for part in pattern.split("/")[1:-1]:
                directory += f"/{part}"
                if part == "**":
                    below.append(directory)
                    break
                directories.append(directory)
        self._names = path_matcher(directories)
        self._leads_into = path_matcher(directories + below)

    def selects(self, file: str) -> bool:
        """Whether the file is asked for."""
        return self._includes(file) and not self._excludes(file)

    def names(self, directory: str) -> bool:
        """Whether a glob leads to the directory without `**`."""
        return self._names(directory)

    def leads_into(self, directory: str) -> bool:
        """Whether the directory may hold files that are asked for."""
        return self._leads_into(directory) and not self._excludes(directory)


def from_glob(pattern: str, base: str, root: str) -> Selection:
    """Read a glob. It starts at `base`, or with a leading slash also at the root."""
    globs = []
    for text in _expand(pattern, "glob"):
        globs += _readings(base, text)
        if text.startswith("/"):
            globs += _readings("", text)
        if text.startswith(f"{root}/"):  # As a shell would show it.
            globs += _readings("", text.removeprefix(root))
    return Selection(globs)


def from_include(pattern: str, base: str) -> Selection:
    """Read a file filter. With no slash it applies at any depth, and `!` turns it round."""
    pattern = pattern.strip()
    globs = []
    for listed in _expand(pattern.removeprefix("!"), "include"):
        for text in {listed, *map(str.strip, listed.split(","))} - {""}:
            if "/" in text.rstrip("/"):
                globs += _readings(base, text) + _readings("", text)
            else:
                globs += _readings(base, f"**/{text}")
    if pattern.startswith("!"):
        return Selection(["/**/*"], excluded=globs)
    return Selection(globs)


def path_matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    """Return a test of whether any of the globs matches a whole path."""
    import regex  # Unlike `re`, it can be stopped.

    sources = {glob.translate(g, recursive=True, include_hidden=True, seps="/") for g in globs}
    if not sources:
        return lambda path: False
    # `glob.translate` lets `[!a]` match a slash.
    source = re.sub(r"\\.|\[\^?\]?(?:\\.|[^]])*\]", _not_a_slash, "|".join(sorted(sources)))
    match = regex.compile(source, regex.VERSION0).match

    def matches(path: str) -> bool:
        try:
            return match(path, concurrent=False, timeout=_SECONDS_A_PATH) is not None
        except TimeoutError:
            raise OutOfTimeError("A glob ran out of time on one path. Use fewer `*`.") from None

    return matches


def as_python_glob(pattern: str) -> str:
    """Rewrite a shell's backslash escapes and `[^a]`, and drop empty and `.` parts."""
    pattern = re.sub(r"(?<!\\)\[\^", "[!", pattern)
    pattern = re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), pattern)
    return "/".join(part for part in pattern.split("/") if part not in ("", "."))


def _not_a_slash(token: re.Match[str]) -> str:
    if token[0].startswith("[^") and token[0] != "[^/]":
        return f"(?!/){token[0]}"
    return token[0]


def _readings(base: str, text: str) -> list[str]:
    """Brackets are a character class, or part of a name such as `[id].tsx`."""
    if text.endswith("/"):
        text += "**"
    if text.rpartition("/")[2] == "**":
        text += "/*"
    literal = re.sub(r"(?<!\\)\[", r"\\[", text)
    return [f"{glob.escape(nfc(base))}/{as_python_glob(reading)}" for reading in {text, literal}]


def _expand(pattern: str, kind: str) -> list[str]:
    import bracex

    def invalid(cause: str) -> ToolException:
        return ToolException(f"Invalid {kind} pattern: {cause}.")

    if not 0 < len(pattern.strip()) <= _MAX_LENGTH:
        raise invalid(f"it must have 1 to {_MAX_LENGTH} characters")
    pattern = re.sub(r"\\(?![][{}() ])", "/", nfc(pattern.strip()))  # Windows separators.
    if re.search(r"[\0\r\n]", pattern):
        raise invalid("it holds a line break or a NUL")
    if pattern.count("{") != pattern.count("}"):
        raise invalid("its braces are not balanced")
    try:
        texts = bracex.expand(pattern, keep_escapes=True, limit=_MAX_EXPANSIONS)
    except bracex.ExpansionLimitException, RecursionError:
        raise invalid(f"its braces give more than {_MAX_EXPANSIONS} patterns") from None
    if any(".." in text.split("/") for text in texts):
        raise invalid("'..' is not allowed. Use `path` to choose the directory")
    return [text for text in texts if text]
