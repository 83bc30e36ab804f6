"""The files that a search may see: those under the root that are neither secret nor ignored."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from langchain_core.tools import ToolException

from langchain_middlewares.file_search import hidden
from langchain_middlewares.file_search.hidden import IGNORE_FILES, IgnoreFile
from langchain_middlewares.file_search.reading import as_text
from langchain_middlewares.file_search.search import OutOfTimeError, Search, nfc
from langchain_middlewares.file_search.selection import Selection

_MAX_PATH = 4096
_IGNORED = "ignored by .gitignore or the like"


class File(NamedTuple):
    """A file's path as the model knows it, and on disk."""

    path: str
    real: str


class Directory(NamedTuple):
    """A directory that may be seen. The root's path is empty."""

    path: str
    real: str
    ignore_files: tuple[IgnoreFile, ...]
    """Those of the directories above it."""
    reached_as: str
    """Its path, unless a link led to it. Globs are matched against this."""


@dataclass(frozen=True)
class Tree:
    """A root directory, seen as `/`. Every path that a search returns has passed through here."""

    root: Path
    allows: Callable[[str], bool]
    include_secrets: bool
    include_ignored: bool

    def locate(self, path: str) -> File | Directory:
        """Find a model's path, or say why it cannot be searched."""
        if len(path) > _MAX_PATH:
            raise ToolException(f"The path is longer than {_MAX_PATH} characters.")
        try:
            real = self._on_disk(path).resolve()
            if not real.is_relative_to(self.root):
                raise ToolException(f"Path outside root directory: {path}")
            if not (real.is_dir() or real.is_file()):
                hint = " `path` takes no wildcards: leave it out." if "*" in path else ""
                raise ToolException(f"No such file or directory: {path}. The root is '/'.{hint}")
            return self._descend(real, path)
        except OutOfTimeError as error:
            raise ToolException(str(error)) from None
        except OSError as error:
            raise ToolException(f"Cannot search {path[:200]!r}: {error.strerror}") from None
        except ValueError:  # A NUL, or half of a surrogate pair.
            raise ToolException(f"Cannot search {path[:200]!r}: not a usable path") from None

    def files(
        self, start: File | Directory, selection: Selection, search: Search, *, links: bool = True
    ) -> Iterator[File]:
        """Yield the selected files in the order of their paths. `links` is whether links count."""
        if isinstance(start, File) and not selection.selects(nfc(start.path)):
            return
        pending = [start]
        seen = set()  # A link may lead to a directory that the walk also reaches by itself.
        while pending:
            item = pending.pop()
            if isinstance(item, Directory):
                search.time_left()
                try:
                    pending += reversed(list(self._entries(item, selection, search, links)))
                except OSError:
                    search.skipped["unreadable"] += 1
            elif item.path not in seen:
                seen.add(item.path)
                search.selected += 1
                yield item

    def _entries(
        self, directory: Directory, selection: Selection, search: Search, links: bool
    ) -> Iterator[File | Directory]:
        candidates = search.candidates
        if directory.reached_as != directory.path:
            candidates = None  # ripgrep follows no link.
        entries = _listing(directory.real)
        ignore_files = directory.ignore_files
        if not entries.keys().isdisjoint((".git/", *IGNORE_FILES)):
            ignore_files = self._ignore_files(directory)
        for key in sorted(entries):
            entry = entries[key]
            is_directory = key[-1] == "/"
            is_ruled_out = candidates is not None and entry.path not in candidates
            if is_ruled_out and entry.is_file(follow_symlinks=False):
                continue
            path = f"{directory.path}/{entry.name}"
            reached_as = f"{directory.reached_as}/{entry.name}"
            matched = nfc(reached_as)
            if is_directory:
                is_wanted = (links or not is_ruled_out) and selection.leads_into(matched)
            elif entry.is_symlink():
                is_wanted = links and (selection.names(matched) or selection.selects(matched))
            else:
                is_wanted = entry.is_file() and selection.selects(matched)
            if not is_wanted:
                continue
            cause = self._why_hidden(path, entry.name, is_directory, ignore_files)
            if cause:
                search.met_ignored |= cause == _IGNORED
            elif is_directory:
                yield Directory(path, entry.path, ignore_files, reached_as)
            elif entry.is_symlink():
                yield from self._follow(path, reached_as, selection)
            else:
                yield File(path, entry.path)

    def _follow(
        self, link: str, reached_as: str, selection: Selection
    ) -> Iterator[File | Directory]:
        """Yield a link's target, if it may be seen."""
        try:
            target = self.locate(link)
        except ToolException:
            return
        if isinstance(target, File):
            if selection.selects(nfc(reached_as)):
                yield File(link, target.real)
        elif selection.names(nfc(reached_as)):  # Not under `**`, which a loop would keep going.
            yield target._replace(reached_as=reached_as)

    def _descend(self, real: Path, asked: str) -> File | Directory:
        """Go from the root to `real`, and refuse if anything on the way is hidden."""
        place = Directory("", str(self.root), (), "")
        for name in real.relative_to(self.root).parts:
            path = f"{place.path}/{name}"
            inner = os.path.join(place.real, name)
            ignore_files = self._ignore_files(place)
            cause = self._why_hidden(path, name, os.path.isdir(inner), ignore_files)
            if cause:
                raise ToolException(f"Not searched, because it is {cause}: {asked}")
            place = Directory(path, inner, ignore_files, path)
        if real.is_dir():
            return place
        return File(place.path, place.real)

    def _on_disk(self, path: str) -> Path:
        """Accept Windows separators, either normal form, and the real path that a shell shows."""
        given = Path(path.replace("\\", "/"))
        found = self.root
        for name in given.relative_to(given.anchor).parts:
            is_missing = os.path.isdir(found) and not os.path.lexists(found / name)
            if is_missing and found.resolve().is_relative_to(self.root):
                with suppress(OSError):
                    name = next((n for n in os.listdir(found) if nfc(n) == nfc(name)), name)
            found /= name
        if not os.path.lexists(found) and given.is_relative_to(self.root) and self.root.name:
            return self._on_disk(str(given.relative_to(self.root)))
        return found

    def _why_hidden(
        self, path: str, name: str, is_directory: bool, ignore_files: tuple[IgnoreFile, ...]
    ) -> str | None:
        if not self.include_secrets and hidden.is_secret(name):
            return "secret"
        if ignore_files and hidden.is_ignored(path, is_directory, ignore_files):
            return _IGNORED
        if not self.allows(path):
            return "excluded"
        return None

    def _ignore_files(self, directory: Directory) -> tuple[IgnoreFile, ...]:
        """Return those that apply inside a directory, from the weakest to the strongest."""
        if self.include_ignored:
            return ()
        found = list(directory.ignore_files)
        for kind, name in enumerate(IGNORE_FILES):
            file = Path(directory.real, name)
            if file.is_file() and file.resolve().is_relative_to(self.root):
                blocks = hidden.parse_ignore_file(as_text(file.read_bytes(), "utf-8"))
                found.append(IgnoreFile(kind, nfc(directory.path), blocks))
        return tuple(sorted(found, key=lambda file: file.kind))


def _listing(directory: str) -> dict[str, os.DirEntry[str]]:
    """Return the entries by name. A directory's ends in a slash, so that it sorts as its paths."""
    entries = {}
    with os.scandir(directory) as listing:
        for entry in listing:
            if entry.is_dir(follow_symlinks=False):
                entries[f"{entry.name}/"] = entry
            else:
                entries[entry.name] = entry
    return entries
