"""Reading a file as text, however it was saved."""

import codecs
import os
import re
from functools import cache
from io import FileIO

import webencodings

from langchain_middlewares.file_search.search import nfc

_HEAD_BYTES = 2048
# Text may hold a stray NUL, or a run of them where a log was cut. Binary data has them all over.
_SCATTERED_CONTROLS = re.compile(r"(?:[^\0-\x06\x0e-\x1a]*+[\0-\x06\x0e-\x1a]++){4}")
_AS_LISTED = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
_HAS_PROC = os.path.isdir("/proc/self/fd")


class SkippedError(Exception):
    """A file cannot be searched. The message is the cause."""


def read_file(real: str, encoding: str, max_bytes: float) -> str:
    """Return a file's text, or raise `SkippedError`."""
    try:
        with FileIO(real, opener=_open_as_listed) as file:
            _check_not_replaced(file, real)
            data = file.read(_HEAD_BYTES)
            head = _decode(data, encoding)
            if "\0" in head and _SCATTERED_CONTROLS.match(head):
                raise SkippedError(f"binary or not {encoding}")
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise SkippedError("too large")
            return as_text(data + file.readall(), encoding)
    except OSError:
        raise SkippedError("unreadable") from None


def as_text(data: bytes, encoding: str) -> str:
    """Return composed text with no NUL, whose lines end in a line feed."""
    text = _decode(data, encoding).replace("\0", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return nfc(text)


def _decode(data: bytes, encoding: str) -> str:
    """A byte order mark, as on UTF-16 from Windows, overrules `encoding`."""
    text, _ = webencodings.decode(data, _codec(encoding))
    return text


@cache
def _codec(encoding: str) -> webencodings.Encoding:
    return webencodings.Encoding(encoding, codecs.lookup(encoding))


def _open_as_listed(path: str, flags: int) -> int:
    return os.open(path, flags | _AS_LISTED)


def _check_not_replaced(file: FileIO, real: str) -> None:
    """A running command may have put a link or a pipe on the path since it was listed."""
    if _HAS_PROC and os.readlink(f"/proc/self/fd/{file.fileno()}").lower() != real.lower():
        raise OSError("A link has replaced the file.")
    if not file.seekable():
        raise OSError("A pipe has replaced the file.")
