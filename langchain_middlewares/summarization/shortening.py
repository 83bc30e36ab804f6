"""Show the head and tail of a tool result that is too long for the window."""

from collections.abc import Sequence

from langchain_core.messages import AnyMessage, ToolMessage

from langchain_middlewares._core.boundary.privacy import conceal
from langchain_middlewares._core.memo import Memo
from langchain_middlewares._core.record.content import media_blocks, plain_text
from langchain_middlewares._core.step import State
from langchain_middlewares._core.view.context import can_recall, edited, recall_hint
from langchain_middlewares._core.view.tokens import count_messages

_MIN_CHARACTERS = 200
_MARKER_CHARACTERS = 100

_copies: Memo[tuple[int, ToolMessage | None]] = Memo()


def shortened(state: State, result: ToolMessage, cap: int) -> ToolMessage:
    """Return `result` with `cap` characters of its text. The copy serves later steps too."""
    known = _copies.get(id(result))
    if not known or known[0] != cap:
        known = _copies.put(result, (cap, _cut(state, result, cap)))
    return known[1] or result


def _cut(state: State, result: ToolMessage, cap: int) -> ToolMessage | None:
    # Concealed first, because half of a value would no longer be recognized.
    [safe] = conceal([result])
    text, half = plain_text(safe), cap // 2
    if len(text) <= cap + _MARKER_CHARACTERS:
        return None
    hint = f": {recall_hint(result, half)}" if can_recall() else ""
    marker = f"[... {len(text) - 2 * half:,} characters omitted to fit the context{hint} ...]"
    text = f"{text[:half]}\n{marker}\n{text[-half:]}"
    media = media_blocks(safe)
    content = [{"type": "text", "text": text}, *media] if media else text
    return edited(safe, {"shortened": True}, content=content)


def caps_to_fit(state: State, messages: Sequence[AnyMessage], tokens: float) -> dict[str, int]:
    """Return the characters to show of the longest results, for all results to fit `tokens`."""
    results = [message for message in messages if message.type == "tool" and message.id]
    cap = max((len(plain_text(result)) for result in results), default=0)
    shown = results
    while cap > _MIN_CHARACTERS and (size := count_messages(shown)) > tokens:
        cap = max(_MIN_CHARACTERS, int(cap * min(0.9, tokens / size)))
        shown = [shortened(state, result, cap) for result in results]
    return {str(new.id): cap for old, new in zip(results, shown, strict=True) if new is not old}
