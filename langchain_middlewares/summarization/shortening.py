"""Show less of a message that no summary can make room for."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares._core.memo import Memo
from langchain_middlewares._core.record.content import media_blocks, plain_text, to_json
from langchain_middlewares._core.view.context import edited
from langchain_middlewares._core.view.excerpts import head_and_tail, with_text
from langchain_middlewares._core.view.recall import can_recall, recall_hint
from langchain_middlewares._core.view.tokens import count_messages

_MIN_CHARACTERS = 200
_MARKER_CHARACTERS = 100
_NO_MEDIA = "[An image or file was here. It is left out, as the request had grown too large.]"


def shortened(result: AnyMessage, cap: int) -> AnyMessage:
    """Return `result` with about `cap` characters of its text, from its head and its tail."""
    text = _concealed_text(result)
    if len(text) <= cap + _MARKER_CHARACTERS:
        return result
    head, tail = head_and_tail(text, cap // 2, cap // 2)
    omitted = len(text) - len(head) - len(tail)
    hint = f": {recall_hint(result, len(head))}" if can_recall() else ""
    marker = f"[... {omitted:,} characters omitted to fit the context{hint} ...]"
    content = with_text(result, f"{head}\n{marker}\n{tail}")
    return edited(result, {"shortened": True}, content=content)


def _concealed_text(result: AnyMessage) -> str:
    texts: Memo[str] = current_step().invocation.note(Memo, _concealed_text)
    if id(result) not in texts:
        texts.put(result, plain_text(conceal([result])[0]))
    return texts[id(result)]


def caps_to_fit(messages: Sequence[AnyMessage], tokens: float) -> dict[str, int]:
    """Return the characters to show of the longest results, for all results to fit `tokens`."""
    results: list[AnyMessage] = [m for m in messages if m.type == "tool" and m.id]
    cap = max((len(plain_text(result)) for result in results), default=0)
    shown = results
    while cap > _MIN_CHARACTERS:
        size = count_messages(shown)
        if size <= tokens:
            break
        cap = max(_MIN_CHARACTERS, int(cap * min(0.9, tokens / size)))
        shown = [shortened(result, cap) for result in results]
    return {str(new.id): cap for old, new in zip(results, shown, strict=True) if new is not old}


def without_media(message: AnyMessage) -> AnyMessage:
    """Return `message` with a note in place of each image, sound or file."""
    media = media_blocks(message)
    if not media:
        return message
    note = {"type": "text", "text": _NO_MEDIA}
    content = [note if block in media else block for block in message.content]
    return edited(message, {"without_media": True}, content=content)


def oldest_media(messages: Sequence[AnyMessage], tokens_of_text: int) -> list[str]:
    """Return the ids of the oldest messages that hold half of the bytes of all their media.

    There are none if the text outweighs the media, since leaving it out would then not help.
    """
    sizes = {m.id: len(to_json(media_blocks(m))) for m in messages if m.id and media_blocks(m)}
    left = sum(sizes.values()) / 2
    chosen: list[str] = []
    if left < tokens_of_text:
        return chosen
    for key, size in sizes.items():
        chosen.append(key)
        left -= size
        if left <= 0:
            break
    return chosen
