"""Change the text of an attached file, and keep its encoding. Other files are left alone."""

import base64
import codecs
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from langchain_middlewares.pii.errors import PIIScanError
from langchain_middlewares.pii.finding.text import compiled

PAYLOAD_KEYS = ("base64", "data", "file_data", "url", "bytes")

_TEXT_TYPE = (
    r"text/|message/|application/(?:[\w.-]+\+)?(?:x-)?(?:json|xml|csv|ndjson|yaml|sql|toml)\b"
)
_MEDIA_TYPE = r"image/|audio/|video/|application/pdf"
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_CONTROL = r"[\x00-\x08\x0e-\x19]"


def in_payload(block: Mapping[str, Any], key: str, change: Callable[[str], str]) -> str | bytes:
    """Return the value of `key` in a content block: a file, a link to one, or plain text."""
    payload: str | bytes = block[key]
    media_type = str(block.get("mime_type") or block.get("media_type") or "").lower()
    if isinstance(payload, bytes):
        return _in_bytes(payload, media_type, change, may_be_base64=key == "base64")
    kinds, header = (block.get("type"), block.get("source_type")), ""
    data_url = compiled(r"data:([^,]{0,200});base64,").match(payload)
    if data_url:
        header, media_type = data_url[0], data_url[1].lower()
    elif key == "url":
        return payload if "file" in kinds or "url" in kinds else change(payload)
    elif key in ("data", "bytes") and "base64" not in kinds and ("text" in kinds or not media_type):
        return change(payload)
    if compiled(_MEDIA_TYPE).match(media_type):
        return payload
    try:
        data = base64.b64decode(payload[len(header) :])
    except ValueError:
        if compiled(_TEXT_TYPE).match(media_type):
            raise PIIScanError("An attached text file is not valid base64.") from None
        return change(payload)
    changed = _in_file(data, media_type, change)
    return payload if changed is data else header + base64.b64encode(changed).decode()


def _in_bytes(
    payload: bytes, media_type: str, change: Callable[[str], str], *, may_be_base64: bool
) -> bytes:
    if may_be_base64 and compiled(r"[\w+/=\r\n]*").fullmatch(payload.decode("latin-1")):
        encoded = payload.decode()
        changed = in_payload({"base64": encoded, "mime_type": media_type}, "base64", change)
        return payload if changed == encoded else str(changed).encode()
    return _in_file(payload, media_type, change)


def _in_file(data: bytes, media_type: str, change: Callable[[str], str]) -> bytes:
    """Go by what a file holds, since Windows labels a CSV as Excel's or as plain bytes."""
    if compiled(_MEDIA_TYPE).match(media_type) or data.startswith(b"%PDF"):
        return data
    encoding = _encoding_of(data)
    errors = "surrogateescape" if encoding == "utf-8" else "replace"
    text = data.decode(encoding, errors)
    if not compiled(_TEXT_TYPE).match(media_type):
        if compiled(_CONTROL).search(text, 0, 4096):
            return data
    elif "\0" in text:
        raise PIIScanError(
            "An attached text file is neither UTF-8 nor UTF-16 with a byte order mark, "
            "so it cannot be checked for PII."
        )
    changed = change(text)
    return data if changed == text else changed.encode(encoding, errors)


def _encoding_of(data: bytes) -> str:
    """Korean Excel saves a CSV in its own code page. EUC-KR is the part that hides no ASCII."""
    if data[:2] in _UTF_16:
        return _UTF_16[data[:2]]
    for encoding in ("utf-8", "euc-kr"):
        with suppress(UnicodeDecodeError):
            data.decode(encoding)
            return encoding
    return "utf-8"
