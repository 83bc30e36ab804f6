"""The files that a search may see: those under the root that are neither secret nor ignored."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from langchain_core.tools import ToolException

from langchain_middlewares.file_search.globs import Globs, Rule, compiled, gitignore_rules, nfc

_SECRETS = """
    .env .env.* .env-* .env_* *.env .envrc !.env.example !.env.sample !.env.template
    .git .hg .svn .git-credentials .ssh .gnupg .aws .kube .netrc .npmrc .pypirc .pgpass
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore
"""
_IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")
_MAX_PATH = 4096


class File(NamedTuple):
    """A file's path as the model knows it, and on disk."""

    path: str
    real: str


class Place(NamedTuple):
    """A file or directory that may be seen, with the ignore rules that it inherits."""

    parts: tuple[str, ...]
    real: str
    is_directory: bool
    ignored: Globs

    @property
    def directory(self) -> tuple[str, ...]:
        """Where relative patterns start."""
        return self.parts if self.is_directory else self.parts[:-1]


@dataclass
class Search:
    """One search's deadline, and a count of what it had to leave out, by cause."""

    deadline: float
    skipped: Counter[str] = field(default_factory=Counter)

    def time_left(self) -> float:
        """Return the seconds that remain, or raise `TimeoutError`."""
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError("The search ran out of time. Narrow it with `path`.")
        return left


class Tree:
    """A root directory, seen as `/`."""

    def __init__(
        self, root: Path, allows: Callable[[str], bool], *, secrets: bool, ignored: bool
    ) -> None:
        self._root, self._allows = root, allows
        self._secrets = compiled(() if secrets else tuple(gitignore_rules(_SECRETS.split())))
        self._ignore_files = () if ignored else _IGNORE_FILES

    def locate(self, path: str) -> Place:
        """Find a model's path, or say why it cannot be searched."""
        if len(path) > _MAX_PATH:
            raise ToolException(f"The path is longer than {_MAX_PATH} characters.")
        try:
            real = self._on_disk(path).resolve()
            if not real.is_relative_to(self._root):
                raise ToolException(f"Path outside root directory: {path}")
            if not (real.is_dir() or real.is_file()):
                raise ToolException(f"No such file or directory: {path}. The root is '/'.")
            place = Place((), str(self._root), True, compiled(()))
            for name in real.relative_to(self._root).parts:
                parts, inner = (*place.parts, name), os.path.join(place.real, name)
                ignored, is_directory = self._ignored_in(place), os.path.isdir(inner)
                if self._hides("/" + "/".join(parts), nfc(name), is_directory, ignored):
                    raise ToolException(f"Not searched, as secret, ignored or excluded: {path}")
                place = Place(parts, inner, is_directory, ignored.enter(nfc(name)))
        except (OSError, RuntimeError, ValueError) as error:  # A link loop, a NUL, a long name.
            cause = error.strerror if isinstance(error, OSError) else "not a usable path"
            raise ToolException(f"Cannot search {path[:200]!r}: {cause}") from None
        return place

    def _on_disk(self, path: str) -> Path:
        """Accept Windows separators, either normal form, and the real path that a shell shows."""
        given = Path(path.replace("\\", "/"))
        found = self._root
        for name in given.parts[bool(given.root) :]:
            is_missing = os.path.isdir(found) and not os.path.lexists(found / name)
            if is_missing and found.resolve().is_relative_to(self._root):
                with suppress(OSError):
                    name = next((n for n in os.listdir(found) if nfc(n) == nfc(name)), name)
            found /= name
        if not os.path.lexists(found) and given.is_relative_to(self._root) and self._root.name:
            return self._on_disk(str(given.relative_to(self._root)))
        return found

    def files(self, start: Place, rules: Sequence[Rule], search: Search) -> Iterator[File]:
        """Yield the files under `start` that `rules` select, in the order of their paths."""
        wanted = compiled(tuple(rules))
        for name in start.directory:
            wanted = wanted.enter(nfc(name))
        if not start.is_directory:
            if wanted.matches(nfc(start.parts[-1])):
                yield File("/" + "/".join(start.parts), start.real)
            return
        pending: list[File | tuple[Place, Globs]] = [(start, wanted)]
        seen = set()  # A link may lead to a directory that the walk also reaches by itself.
        while pending:
            item = pending.pop()
            if isinstance(item, File):
                if item.path not in seen:
                    seen.add(item.path)
                    yield item
                continue
            search.time_left()
            try:
                pending += reversed(list(self._entries(*item)))
            except OSError:
                search.skipped["unreadable"] += 1

    def _entries(self, place: Place, wanted: Globs) -> Iterator[File | tuple[Place, Globs]]:
        with os.scandir(place.real) as listing:
            entries = {e.name + "/" * e.is_dir(follow_symlinks=False): e for e in listing}
        has_rules = not entries.keys().isdisjoint((".git/", *self._ignore_files))
        ignored = self._ignored_in(place) if has_rules else place.ignored
        prefix = "/".join(("", *place.parts, ""))
        for key in sorted(entries):
            entry = entries[key]
            name, path = nfc(entry.name), prefix + entry.name
            if entry.is_file(follow_symlinks=False):
                if wanted.matches(name) and not self._hides(path, name, False, ignored):
                    yield File(path, entry.path)
            elif not self._hides(path, name, key[-1] == "/", ignored):
                parts, inside = (*place.parts, entry.name), wanted.enter(name)
                if key[-1] == "/":
                    if inside.rules:
                        yield Place(parts, entry.path, True, ignored.enter(name)), inside
                    continue
                with suppress(ToolException):  # A link counts only if its target may be seen.
                    target = self.locate(path)
                    if not target.is_directory and wanted.matches(name):
                        yield File(path, target.real)
                    elif target.is_directory and inside.rules and not wanted.recursive:
                        yield target, inside  # Not under `**`, which a loop would keep going.

    def _hides(self, path: str, name: str, is_directory: bool, ignored: Globs) -> bool:
        return (
            self._secrets.matches(name.lower(), is_directory)
            or ignored.matches(name, is_directory)
            or not self._allows(path)
        )

    def _ignored_in(self, place: Place) -> Globs:
        rules = place.ignored.rules
        for name in self._ignore_files:
            file = Path(place.real, name)
            if file.is_file() and file.resolve().is_relative_to(self._root):
                text = file.read_text("utf-8-sig", errors="surrogateescape")
                rules += tuple(gitignore_rules(text.split("\n")))
        return compiled(rules)
