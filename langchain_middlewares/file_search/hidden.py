"""The files that are left out: secrets, and what ignore files list."""

import fnmatch
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from langchain_middlewares.file_search.search import nfc
from langchain_middlewares.file_search.selection import as_python_glob, path_matcher

IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore", ".rgignore")
"""As in ripgrep, a later kind overrules an earlier one, wherever each of them lies."""

VERSION_CONTROL = (".git", ".hg", ".svn")
KEY_MARK = "PRIVATE KEY"

_SECRETS = (
    *VERSION_CONTROL,
    *(".env", ".env.*", ".env-*", ".env_*", "*.env", ".envrc"),
    *(".git-credentials", ".ssh", ".gnupg", ".aws", ".kube", ".netrc", ".npmrc", ".pypirc"),
    *(".pgpass", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore"),
)
_SECRET = re.compile("|".join(map(fnmatch.translate, _SECRETS)))
_NOT_SECRET = (".env.example", ".env.sample", ".env.template")
_KEY = r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])+(?:Proc-Type|Version|Comment|[A-Za-z0-9+/]{40})"


def is_secret(name: str) -> bool:
    """Whether files or directories of this name are known to hold secrets."""
    name = name.lower()
    return _SECRET.match(name) is not None and name not in _NOT_SECRET


def holds_private_key(text: str) -> bool:
    """Whether there is a PEM private key in the text, and not only its header."""
    return KEY_MARK in text and re.search(_KEY, text) is not None


class _Rules:
    """Lines of an ignore file that stand together and agree: all ignore, or all start with `!`."""

    def __init__(self, lines: Sequence[str]) -> None:
        names, paths = [], []
        for line in lines:
            if "/" in line.rstrip("/"):
                paths.append(as_python_glob(line))
            else:
                names.append(fnmatch.translate(as_python_glob(line)))
        self._matches_name = re.compile("|".join(names) or "(?!)").match
        self._matches_path = path_matcher(paths)

    def match(self, path: str, name: str) -> bool:
        return self._matches_name(name) is not None or self._matches_path(path)


class _Block(NamedTuple):
    ignores: bool
    files: _Rules
    directories: _Rules


class IgnoreFile(NamedTuple):
    """A file in the format of `.gitignore`."""

    kind: int
    """Its place in `IGNORE_FILES`."""
    directory: str
    blocks: Sequence[_Block]


@lru_cache(maxsize=256)
def parse_ignore_file(text: str) -> Sequence[_Block]:
    """Read the rules, last first, since the last one that matches decides."""
    lines = [re.sub(r"(?<![\\ ]) +$", "", line) for line in text.split("\n")]
    lines = [line for line in lines if line.strip("/! ") and not line.startswith("#")]
    blocks = []
    for negated, group in groupby(reversed(lines), lambda line: line.startswith("!")):
        patterns = [line.removeprefix("!") for line in group]
        for_files = [pattern for pattern in patterns if not pattern.endswith("/")]
        blocks.append(_Block(not negated, _Rules(for_files), _Rules(patterns)))
    return blocks


def is_ignored(path: str, is_directory: bool, ignore_files: Sequence[IgnoreFile]) -> bool:
    """Apply the ignore files above a path, of which the last has the final word."""
    path = nfc(path)
    name = path.rpartition("/")[2]
    for file in reversed(ignore_files):
        relative = path[len(file.directory) + 1 :]
        for block in file.blocks:
            rules = block.directories if is_directory else block.files
            if rules.match(relative, name):
                return block.ignores
    return False
