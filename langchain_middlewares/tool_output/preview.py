"""Show the head and the tail of a long result, and say how to read the rest."""

from langchain_core.messages import ToolMessage

from langchain_middlewares._core.view.excerpts import head_and_tail
from langchain_middlewares._core.view.recall import recall_hint
from langchain_middlewares._core.view.tokens import count_text

_USUAL_CHARACTERS_A_TOKEN = 5
_HEAD_SHARE = 0.75


def exceeds(text: str, tokens: int) -> bool:
    """Whether `text` has more than `tokens`, having tokenized little more than that many."""
    if len(text) <= tokens and len(text.encode(errors="replace")) <= tokens:
        return False
    step = _USUAL_CHARACTERS_A_TOKEN * tokens
    counted = 0
    for start in range(0, len(text), step):
        counted += count_text(text[start : start + step])
        if counted > tokens:
            return True
    return False


def preview(result: ToolMessage, text: str, tokens: int, *, is_reformatted: bool) -> str:
    """Return at most `tokens` that stand for `text`, which is the concealed text of `result`."""
    length = min(_USUAL_CHARACTERS_A_TOKEN * tokens, len(text) * 9 // 10)
    while True:
        head_length = int(_HEAD_SHARE * length)
        head, tail = head_and_tail(text, head_length, length - head_length)
        # The tool pages through the result as it was written, where offsets may differ.
        hint = recall_hint(result, 0 if is_reformatted else len(head))
        omitted = len(text) - len(head) - len(tail)
        marker = f"[... {omitted:,} characters omitted. Read on, or add search=, in {hint} ...]"
        shown = f"{head}\n{marker}\n{tail}"
        size = count_text(shown)
        if size <= tokens or not length:
            return shown
        length = int(length * min(0.95, tokens / size))
