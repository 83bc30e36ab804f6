"""Count tokens with tiktoken's o200k_base, or estimate them where its vocabulary cannot be had."""

import asyncio
import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from langchain_core.messages import BaseMessage

from langchain_middlewares._core.log import emit
from langchain_middlewares._core.memo import Memo
from langchain_middlewares._core.record.content import parts

MESSAGE_TOKENS = 4
"""A message's role and delimiters."""
MEDIA_TOKENS = 1_000
"""About one image. Providers differ, and the usage that they report makes up for it."""

_SLICE = 4_096  # tiktoken panics on a very long run of one kind of character.
_MAX_REMEMBERED = 100_000
_TOKEN_A_BYTE = r"[\u1100-\u11ff\U00010000-\U0010ffff]"  # Decomposed Hangul, emoji, rare scripts.


class Vocabulary:
    """Loads tiktoken on a thread, because its download has no timeout."""

    def __init__(self, patience: float = 5) -> None:
        self.encode: Callable[[str], list[int]] | None = None
        self.counts: dict[int, int] = {}
        self._patience = patience
        self._deadline: float | None = None
        self._finished = threading.Event()
        self._lock = threading.Lock()
        self._warned = False

    def wait(self) -> None:
        """Wait for the load: within one deadline for all callers, and never on an event loop."""
        with self._lock:
            if self._deadline is None:
                self._deadline = time.monotonic() + self._patience
                threading.Thread(target=self._load, name="tiktoken", daemon=True).start()
        if not _on_event_loop():
            self._finished.wait(max(0, self._deadline - time.monotonic()))
        if not self._finished.is_set() and time.monotonic() >= self._deadline:
            self._warn("timeout")

    def _load(self) -> None:
        try:
            import tiktoken

            self.encode = tiktoken.get_encoding("o200k_base").encode_ordinary
            self.counts = {}  # Those were estimates.
        except Exception as error:
            self._warn(type(error).__name__)
        finally:
            self._finished.set()

    def _warn(self, cause: str) -> None:
        with self._lock:
            warned, self._warned = self._warned, True
        if not warned:
            event = "no tiktoken vocabulary, so counts are estimates (see TIKTOKEN_CACHE_DIR)"
            emit("tokens", event, logging.WARNING, cause=cause)


vocabulary = Vocabulary()
_bounds: Memo[int] = Memo()


def _on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@cache
def _likely_token() -> re.Pattern[str]:
    return re.compile(
        r"""[a-z]{1,2}(?=[a-z]{0,3}[0-9])|(?<=[0-9])[a-z]{1,2}  # Letters in a hash or an id.
        |[ ]?[A-Z]?[a-z]{1,7}|[ ]?[A-Z]{1,2}|[0-9]{1,3}
        |[ ]?[!-/:-@\[-`{-~]{1,2}\n?
        |[ ]?[\u0080-\u07ff]{1,2}|[ ]?[^\0-\x7f]
        |\s{1,16}|.""",
        re.VERBOSE | re.DOTALL,
    )


def estimate(text: str) -> int:
    """Guess the tokens in `text` from its shape, erring on the high side."""
    guess = len(_likely_token().findall(text)) + 2 * len(re.findall(_TOKEN_A_BYTE, text))
    return min(guess + guess // 16, _bytes_in(text))


def _bytes_in(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def count_text(text: str) -> int:
    """Return the tokens in `text`. A text is tokenized once, and only its hash is kept."""
    if vocabulary.encode is None:
        vocabulary.wait()
    counts, encode = vocabulary.counts, vocabulary.encode
    count = counts.get(hash(text))
    if count is None:
        slices = (text[start : start + _SLICE] for start in range(0, len(text), _SLICE))
        count = sum(len(encode(piece)) if encode else estimate(piece) for piece in slices)
        if len(counts) >= _MAX_REMEMBERED:
            counts.clear()
        counts[hash(text)] = count
    return count


def bound_text(text: str) -> int:
    """Return a number that `count_text` cannot exceed, without a tokenizer."""
    return vocabulary.counts.get(hash(text)) or _bytes_in(text)


def count_message(message: BaseMessage) -> int:
    """Return the tokens in `message`: text, tool calls, media and delimiters."""
    return _measure(message, count_text)


def count_messages(messages: Iterable[BaseMessage]) -> int:
    """Return the tokens in all of `messages`."""
    return sum(map(count_message, messages))


def count_tokens(value: str | BaseMessage | Iterable[BaseMessage]) -> int:
    """Return the tokens in a text, a message or several, as our middlewares count them."""
    if isinstance(value, str):
        return count_text(value)
    return count_messages([value] if isinstance(value, BaseMessage) else value)


def bound_messages(messages: Sequence[BaseMessage]) -> int:
    """Return a number that `count_messages` cannot exceed. Only new messages are read."""
    known = _bounds.get
    return sum([known(id(message)) or _measure(message, bound_text) for message in messages])


def _measure(message: BaseMessage, size_of: Callable[[str], int]) -> int:
    sizes = (size_of(part) if isinstance(part, str) else MEDIA_TOKENS for part in parts(message))
    return _bounds.put(message, MESSAGE_TOKENS + sum(sizes))
