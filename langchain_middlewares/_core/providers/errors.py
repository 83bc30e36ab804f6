"""What kind of failure a provider's error is. Retry, fallback and summarization judge alike."""

import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core.exceptions import ContextOverflowError, ModelError

_TRANSIENT_CLIENT_STATUSES = (408, 409, 425, 429)
_PERMANENT_ERRORS = (
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
    NotImplementedError,
)


def status_of(error: BaseException) -> int | None:
    """Return the HTTP status that an SDK, httpx, requests, aiohttp or urllib error carries."""
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "code"):
            status = getattr(holder, name, None)
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _has_code(error: BaseException, code: str) -> bool:
    return code in (getattr(error, "code", None), getattr(error, "type", None))


def is_overflow(error: BaseException) -> bool:
    """Whether the provider refused a request as too long for the model."""
    return isinstance(error, ContextOverflowError) or _has_code(error, "context_length_exceeded")


def is_transient(error: Exception) -> bool:
    """Whether the same call may succeed later. An error of unknown kind gets that chance."""
    if _has_code(error, "insufficient_quota") or is_overflow(error):
        return False
    if status := status_of(error):
        return status in _TRANSIENT_CLIENT_STATUSES or (status >= 500 and status != 501)
    if isinstance(error, ModelError):
        return error.is_retryable
    return not isinstance(error, _PERMANENT_ERRORS)


def is_outage(error: Exception) -> bool:
    """Whether the failure speaks of the provider, and not of this one request."""
    if _has_code(error, "insufficient_quota") or status_of(error) == 402:
        return True
    known = status_of(error) or isinstance(error, ModelError | TimeoutError | ConnectionError)
    return bool(known) and is_transient(error)


def retry_after(error: BaseException) -> float | None:
    """Return the seconds that the server asked us to wait, if it did."""
    response: Any = getattr(error, "response", None)
    sent = getattr(response, "headers", None) or getattr(error, "headers", None) or {}
    headers = {name.lower(): value for name, value in sent.items()}
    readers: list[tuple[str, Callable[[str], float]]] = [
        ("retry-after-ms", lambda text: float(text) / 1000),
        ("retry-after", float),
        ("retry-after", lambda text: parsedate_to_datetime(text).timestamp() - time.time()),
    ]
    for name, read in readers:
        try:
            return max(0.0, read(headers[name]))
        except KeyError, ValueError:
            continue
    return None
