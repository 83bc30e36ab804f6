"""What kind of failure a provider's error is. Retry, fallback and summarization judge alike."""

import re
import time
from collections.abc import Callable, Mapping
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

# An error inside a 200 stream has only its code. AWS may also throttle with a 400.
_STATUS_BY_CODE = {
    # Anthropic's API reference, "Errors". OpenAI uses the first too.
    "invalid_request_error": 400,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
    # `ResponseError.code` in the openai package.
    "invalid_prompt": 400,
    "rate_limit_exceeded": 429,
    "server_error": 500,
}
# botocore's service model for bedrock-runtime. Its 424s ask for a retry, so here they are 502s.
_STATUS_BY_AWS_CODE = {
    "validationexception": 400,
    "modeltimeoutexception": 408,
    "throttlingexception": 429,
    "servicequotaexceededexception": 429,
    "internalserverexception": 500,
    "modelerrorexception": 502,
    "modelstreamerrorexception": 502,
    "serviceunavailableexception": 503,
}

# A provider that could not be reached, or broke off, by package and class.
_BROKEN_CONNECTIONS = {
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
    "botocore": ("ConnectionError", "HTTPClientError", "EventStreamError"),
    "httpx": ("TransportError",),
    "httpx2": ("TransportError",),
    "ollama": ("ResponseError",),
    "openai": ("APIError",),
    "urllib3": ("TimeoutError", "ProtocolError"),
}

# Wordings that LangChain's clients do not turn into `ContextOverflowError` on every route.
_OVERFLOWS = (
    "context_length_exceeded",  # OpenAI, Azure, Groq
    "exceeds the context window",  # OpenAI Responses
    "request too large for",  # OpenAI's 429 for one request above the whole limit of a minute
    "prompt is too long",  # Anthropic
    "exceed context limit",  # Anthropic: "input length and `max_tokens` exceed context limit"
    "input is too long",  # Bedrock
    "exceeds the maximum number of tokens allowed",  # Gemini
    "exceeds the available context size",  # llama.cpp's 400
    "larger than the max context size",  # llama.cpp's 400
    "context size has been exceeded",  # llama.cpp's 500, when slots share a full cache
    "maximum context length",  # vLLM, OpenRouter, Mistral, DeepSeek
    "longer than the maximum model length",  # vLLM
    "longer than the model's context length",  # SGLang, Together
    "prompt too long",  # Ollama
    "exceeds the context length",  # Ollama
    "greater than the context length",  # LM Studio
    "maximum prompt length",  # xAI
)
_STATED_WINDOW = re.compile(
    r"(?:(?:context|prompt|model) length|context size|tokens allowed)(?: is| of)? \(?(\d+)"
    r"|(?:\d|tokens) > (\d+)"  # Anthropic
    r"|with (\d+) maximum context length"  # Mistral
)
# The part of that window which the request set aside for the reply.
_STATED_OUTPUT = re.compile(
    r"\b(\d+) (?:in the completion|in the output|output tokens)"  # vLLM, OpenRouter
    r"|is too large: (\d+)"  # vLLM
    r"|\+ (\d+) >"  # Anthropic
)
_REFUSED_REASONING = (
    "in `thinking` block",  # Claude: "Invalid `signature` in `thinking` block"
    "in `redacted_thinking` block",
    "thought signature",  # Gemini: "Corrupted thought signature."
    "item with id 'rs_",  # OpenAI Responses, for reasoning that it has not stored
    "encrypted content",  # OpenAI Responses, for another organization's reasoning
    "previous response with id",  # OpenAI Responses, once that has expired
)
_NO_CREDIT = ("insufficient_quota", "credit balance is too low")  # OpenAI's 429, Anthropic's 400
_RETRY_DELAY = re.compile(r"retrydelay\W+(\d+(?:\.\d+)?)s")  # Gemini's `google.rpc.RetryInfo`
_MAX_TEXT = 4000


def status_of(error: BaseException) -> int | None:
    """Return the HTTP status that an error carries, or that its code stands for."""
    # LangChain's Gemini client keeps the status only on the error that it wraps.
    return _own_status(error) or _own_status(error.__cause__)


def is_overflow(error: BaseException) -> bool:
    """Whether the provider refused a request for its size, so that a smaller one may pass."""
    if isinstance(error, ContextOverflowError) or status_of(error) == 413:
        return True
    return _says(error, _OVERFLOWS)


def is_too_many_bytes(error: BaseException) -> bool:
    """Whether an overflow is of the request's bytes, as when images pile up, and not its tokens."""
    return status_of(error) == 413 and not _says(error, _OVERFLOWS)


def stated_window(error: BaseException) -> int | None:
    """Return the input tokens that would have fitted, if an overflow's message says."""
    if not is_overflow(error):
        return None
    text = _text(error)
    window = _number(_STATED_WINDOW, text) - _number(_STATED_OUTPUT, text)
    return window if window > 0 else None


def refuses_reasoning(error: BaseException) -> bool:
    """Whether the provider no longer accepts what it signed or stored with an earlier reply."""
    return status_of(error) in (400, 404) and _says(error, _REFUSED_REASONING)


def is_transient(error: Exception) -> bool:
    """Whether the same call may succeed later. An error of unknown kind gets that chance."""
    if isinstance(error, _PERMANENT_ERRORS) or _says(error, _NO_CREDIT) or is_overflow(error):
        return False
    status = status_of(error)
    if status:
        return status in _TRANSIENT_CLIENT_STATUSES or (status >= 500 and status != 501)
    return error.is_retryable if isinstance(error, ModelError) else True


def is_outage(error: Exception) -> bool:
    """Whether the failure speaks of the provider, and not of this one request."""
    status = status_of(error)
    if status == 402 or _says(error, _NO_CREDIT):
        return True
    from_provider = status or isinstance(error, ModelError) or _is_broken_connection(error)
    return bool(from_provider) and is_transient(error)


def retry_after(error: BaseException) -> float | None:
    """Return the seconds that the server asked us to wait, if it did."""
    headers = {name.lower(): value for name, value in _headers(error).items()}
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
    delay = _RETRY_DELAY.search(_text(error))
    return float(delay[1]) if delay else None


def _own_status(error: BaseException | None) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore
        code = str(response.get("Error", {}).get("Code")).lower()
        stated = [response.get("ResponseMetadata", {}).get("HTTPStatusCode")]
        return _STATUS_BY_AWS_CODE.get(code) or _first_status(stated)
    names = ("status_code", "status", "code")
    stated = [getattr(holder, name, None) for holder in (error, response) for name in names]
    codes = _codes(error)
    implied = [_STATUS_BY_CODE.get(str(code)) for code in codes]
    return _first_status([*stated, *codes, *implied])


def _first_status(values: list[object]) -> int | None:
    for value in values:
        if isinstance(value, int) and 400 <= value < 600:
            return value
    return None


def _codes(error: BaseException | None) -> list[object]:
    """Return the code and the type in an error's JSON body."""
    body = getattr(error, "body", None)
    if isinstance(error, ValueError) and error.args:
        body = error.args[0]  # How `ChatOpenAI` raises the error in a 200 reply from OpenRouter.
    if isinstance(body, Mapping):
        body = body.get("error", body)
    return [body.get("code"), body.get("type")] if isinstance(body, Mapping) else []


def _headers(error: BaseException) -> Mapping[str, Any]:
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore
        return dict(response.get("ResponseMetadata", {}).get("HTTPHeaders", {}))
    return getattr(response, "headers", None) or getattr(error, "headers", None) or {}


def _is_broken_connection(error: Exception) -> bool:
    for kind in type(error).__mro__:
        package = kind.__module__.partition(".")[0]
        if kind.__name__ in _BROKEN_CONNECTIONS.get(package, ()):
            return True
    return isinstance(error, TimeoutError | ConnectionError)


def _text(error: BaseException) -> str:
    code, kind = getattr(error, "code", ""), getattr(error, "type", "")
    return f"{code} {kind} {error}"[:_MAX_TEXT].lower()


def _says(error: BaseException, wordings: tuple[str, ...]) -> bool:
    text = _text(error)
    return any(wording in text for wording in wordings)


def _number(pattern: re.Pattern[str], text: str) -> int:
    match = pattern.search(text)
    return int(match[match.lastindex or 0]) if match else 0
