"""Find matching lines. ripgrep only rules files out, so the answers are the same without it."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from langchain_middlewares.file_search.globs import nfc
from langchain_middlewares.file_search.pattern import LinePattern
from langchain_middlewares.file_search.tree import File, Search

_KEY_MARK = "PRIVATE KEY"
_KEY = r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+(?:Proc-Type|Version|Comment|[A-Za-z0-9+/]{40})"
_BECOMES_ASCII = "[\u212a\u037e\u1fef]"  # NFC turns these into K, ; and `.
_FIRST_BATCH, _LARGEST_BATCH = 256, 4096
_AS_LISTED = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_HAS_PROC = os.path.isdir("/proc/self/fd")


@dataclass(frozen=True)
class Grep:
    """How files are read."""

    encoding: str
    max_bytes: float
    skip_keys: bool
    ripgrep: str | None

    def texts(
        self, files: Iterable[File], pattern: LinePattern, search: Search
    ) -> Iterator[tuple[str, str]]:
        """Yield the path and text of each file that may match, and count those left out."""
        remaining, size = iter(files), _FIRST_BATCH
        # Batches grow, so that a search that soon has enough reads little.
        while batch := list(islice(remaining, size)):
            size = min(2 * size, _LARGEST_BATCH)
            batch = [file for file in batch if self._fits(file, search)]
            for file in self._worth_reading(batch, pattern, search):
                search.time_left()
                if text := self._read(file, pattern, search):
                    yield file.path, text

    def _fits(self, file: File, search: Search) -> bool:
        try:
            if os.stat(file.real).st_size <= self.max_bytes:
                return True
            search.skipped["too large"] += 1
        except OSError:
            search.skipped["unreadable"] += 1
        return False

    def _read(self, file: File, pattern: LinePattern, search: Search) -> str:
        try:
            text = _contents(file.real).decode(self.encoding, errors="replace")
        except OSError:
            search.skipped["unreadable"] += 1
            return ""
        if "\0" in text:
            search.skipped[f"binary or not {self.encoding}"] += 1
            return ""
        if self.skip_keys and _KEY_MARK in text and re.search(_KEY, text):
            search.skipped["with a private key"] += 1
            return ""
        if not pattern.source.isascii() and "\ufffd" in text:
            search.skipped[f"partly unreadable as {self.encoding}"] += 1
        return nfc(text.removeprefix("\ufeff"))

    def _worth_reading(self, files: list[File], pattern: LinePattern, search: Search) -> list[File]:
        """Keep the files that hold one of the pattern's words, or that `_read` would count."""
        # Beyond ASCII, the same text can be written in several ways.
        is_plain = pattern.words and pattern.source.isascii() and self.encoding == "utf-8"
        if not (self.ripgrep and files and is_plain):
            return files
        words = ["".join(f"\\x{ord(c):02x}" for c in w) for w in pattern.words]
        if pattern.ignore_case:  # The two engines fold the Turkish i differently.
            words = [f"(?i:{word})" for word in [*words, "[İı]"]]
        words += [_BECOMES_ASCII, r"\x00", _KEY_MARK]
        command = [self.ripgrep, "--no-config", "--files-with-matches", "--null", "--text"]
        command += ["--encoding=none", "--regexp", "|".join(words), "--"]
        try:
            done = subprocess.run(
                [*command, *(file.real for file in files)],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=search.time_left(),
            )
        except OSError, subprocess.TimeoutExpired:
            return files
        if done.returncode not in (0, 1) or done.stderr:
            return files
        found = set(os.fsdecode(done.stdout).split("\0"))
        return [file for file in files if file.real in found]


def _contents(real: str) -> bytes:
    """Read a file, unless a running command has since put a link or a pipe on its path."""
    with open(real, "rb", 0, opener=lambda path, flags: os.open(path, flags | _AS_LISTED)) as file:
        opened = os.readlink(f"/proc/self/fd/{file.fileno()}") if _HAS_PROC else real
        if opened.lower() != real.lower() or not file.seekable():
            raise OSError("The file was replaced.")
        return file.read()
