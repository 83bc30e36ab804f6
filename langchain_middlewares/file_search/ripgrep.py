"""Asking ripgrep which files may match. It only rules files out, so it cannot reveal one."""

import os
import re
import subprocess
from pathlib import Path

from langchain_middlewares.file_search.hidden import IGNORE_FILES, KEY_MARK, VERSION_CONTROL
from langchain_middlewares.file_search.pattern import LinePattern
from langchain_middlewares.file_search.selection import Selection
from langchain_middlewares.file_search.tree import Tree

_OPTIONS = (
    *("--no-config", "--files-with-matches", "--null", "--text", "--hidden", "--no-mmap"),
    *("--no-require-git", "--no-ignore-global", "--no-ignore-exclude", "--no-ignore-messages"),
)

# ripgrep sees a file's bytes and we see clean text, so we must look at these ourselves.
_BECOMES_ASCII = r"[\u212a\u037e\u1fef]"  # NFC turns these into K, ; and `.
_FOLDED_DIFFERENTLY = "[İı]"
_NOT_COMPOSED = (
    r"[\p{M}\u1100-\u11ff\u0374\u0387\u0958-\u095f\u09dc-\u09df\u0a33-\u0a5e\u0b5c\u0b5d"
    r"\u0f43-\u0f69\u1f71-\u2001\u2126\u212b\u2329\u232a\u2adc\uf900-\ufb4e\ufffd"
    r"\x{16d67}\x{1d15e}-\x{1d1c0}\x{2f800}-\x{2fa1d}]"
)
_NOT_UTF8 = r"""(?x-u:
    (?: ^ | [\x00-\x7f] | [\xc2-\xdf]T | [\xe0-\xef]TT | [\xf0-\xf4]TTT ) T
  | (?: [\xc2-\xf4] | [\xe0-\xf4]T | [\xf0-\xf4]TT ) (?: [^\x80-\xbf] | $ )
  | [\xc0\xc1\xf5-\xff] )"""
_NOT_UTF8 = re.sub(r"\s", "", _NOT_UTF8).replace("T", r"[\x80-\xbf]")  # T: a trailing byte.

_OTHER_LETTER = r"(?-u:.?[\x80-\xff]+)"  # Decomposed, or in another encoding.
_ANY = rf"(?:.|{_OTHER_LETTER})"
_NOTHING = "(?:)"
_SHARED_CLASS = re.compile(r"\[\^?(?:[^][\\&~-]|-(?!-)|\\[][dswDSWt.\\^-])+\]")


def candidates(
    program: str, tree: Tree, start: str, pattern: LinePattern, selection: Selection, timeout: float
) -> set[str] | None:
    """Return the files that may match and the directories above them, or `None` if unsure."""
    if not pattern.is_plain:
        return None
    command = [program, *_OPTIONS, *_file_options(tree, start, selection)]
    command += [f"--regexp={source}" for source in _patterns(pattern)]
    try:
        done = subprocess.run(
            [*command, "."],
            cwd=start,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=timeout,
        )
    except OSError, ValueError, subprocess.TimeoutExpired:
        return None
    if done.returncode not in (0, 1):
        return None
    found = {start}
    for listed in os.fsdecode(done.stdout).split("\0")[:-1]:
        path = os.path.join(start, listed[2:])  # Without its `./`.
        while path not in found:
            found.add(path)
            path = os.path.dirname(path)
    return found


def _file_options(tree: Tree, start: str, selection: Selection) -> list[str]:
    """Keep ripgrep from the files that we would leave out anyway."""
    options = []
    names = selection.file_names
    if "*" not in names and all(re.fullmatch(r"[\w.*-]+", name, re.ASCII) for name in names):
        options += [f"--glob={name}" for name in names]
    if not tree.include_secrets:
        options += [f"--glob=!{name}" for name in VERSION_CONTROL]
    if tree.include_ignored:
        options.append("--no-ignore")
    elif Path(start) == tree.root or _has_ignore_file_above(tree.root):
        options.append("--no-ignore-parent")
    return options


def _has_ignore_file_above(root: Path) -> bool:
    return any(os.path.exists(parent / name) for parent in root.parents for name in IGNORE_FILES)


def _patterns(pattern: LinePattern) -> list[str]:
    """Return patterns that find every file that matches, or that we would count as skipped."""
    last = len(pattern.tokens) - 1
    widened = ""
    for position, token in enumerate(pattern.tokens):
        if token[0] == "^" and position == 0:
            widened += r"(?:^|\r)"
        elif token[0] == "$" and position == last:
            widened += r"(?:\r|$)"
        else:
            widened += _widen(token["atom"]) + token["repeat"].replace("{,", "{0,")
    patterns = [widened, r"\x00", KEY_MARK, _BECOMES_ASCII]
    if pattern.ignore_case:
        patterns = [f"(?i:{widened})", *patterns[1:], _FOLDED_DIFFERENTLY]
    if not pattern.source.isascii():
        patterns += [_NOT_COMPOSED, _NOT_UTF8]
    return patterns


def _widen(atom: str) -> str:
    """Return ripgrep's syntax for all that one piece of a pattern matches, and perhaps more."""
    if atom in ("|", ")", r"\d", r"\s", r"\t"):
        return atom
    if atom.startswith("("):
        return "(?:"
    if atom in ("^", "$", r"\b", r"\B", r"\m", r"\M"):
        return _NOTHING
    if atom in (r"\w", r"\W", r"\S", r"\D"):
        return f"(?:{atom}|{_OTHER_LETTER})"
    if _SHARED_CLASS.fullmatch(atom):
        if re.search(r"\[\^|\\[wWSD]", atom):
            return f"(?:{atom}|{_OTHER_LETTER})"
        return atom
    if re.fullmatch(r"[^.]|\\[\W_]", atom):
        return rf"\x{{{ord(atom[-1]):x}}}"
    return _ANY
