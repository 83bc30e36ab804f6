"""Show a part of a long text. Conceal it first, as half of a value would not be recognized."""

import re
from typing import Any

from langchain_core.messages import BaseMessage

from langchain_middlewares._core.record.content import media_blocks

type Content = str | list[str | dict[Any, Any]]

_LONGEST_WORD = 64
_LAST_WORD = re.compile(r"\[?\w*\Z")


def word_start(text: str, position: int) -> int:
    """Move `position` back so that a cut there splits no word, and so no placeholder."""
    if position >= len(text):
        return len(text)
    earliest = max(0, position - _LONGEST_WORD)
    word = _LAST_WORD.search(text, earliest, position)
    assert word is not None
    is_endless = word.start() == earliest > 0
    return position if is_endless else word.start()


def head_and_tail(text: str, head: int, tail: int) -> tuple[str, str]:
    """Return about that many characters from each end of `text`, in whole lines where they fit."""
    head_end = text.rfind("\n", head * 9 // 10, head)
    if head_end < 0:
        head_end = word_start(text, head)
    earliest = len(text) - tail
    tail_start = text.find("\n", earliest, earliest + tail // 10) + 1
    if not tail_start:
        tail_start = word_start(text, earliest)
    return text[:head_end], text[tail_start:]


def with_text(message: BaseMessage, text: str) -> Content:
    """Return the content of `message` with `text` in place of all that is not media."""
    media = media_blocks(message)
    marks = {}
    for block in message.content if isinstance(message.content, list) else ():
        if isinstance(block, dict) and "cache_control" in block and block not in media:
            marks = {"cache_control": block["cache_control"]}
    if not media and not marks:
        return text
    return [{"type": "text", "text": text, **marks}, *media]
