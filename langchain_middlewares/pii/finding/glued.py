"""Values that touch another value, and so stand out only once that one has been replaced."""

from collections.abc import Callable, Iterable

from langchain.agents.middleware import PIIMatch

from langchain_middlewares.pii.finding.text import compiled

_MOST_READINGS = 4
_BLANK = "\0"
_GLUED_BEFORE = r"(?<=[0-9A-Za-z])|(?<=\d[.:-])|(?<=\d{4}\.0 )|(?<=\d{4} \d{4}[ \t])"
_GLUED_AFTER = r"[0-9A-Za-z]|[ .:-]?[+(]\d|[.-]\d|[ \t]\d{4} \d"


def glued_to(
    found: list[PIIMatch], text: str, find: Callable[[str], Iterable[PIIMatch]]
) -> list[PIIMatch]:
    """Return what `find` sees beside the values that were `found`, when those are blanked out."""
    glued: list[PIIMatch] = []
    latest = found
    for _ in range(_MOST_READINGS):
        if not any(_is_glued(text, match) for match in latest):
            break
        text = _blanked(text, latest)
        latest = [match for match in find(text) if _touches_a_blank(text, match)]
        glued += latest
    return glued


def may_end_a_value(text: str, position: int) -> bool:
    """Whether a value that starts here could cut short, or be glued to, one before it."""
    return bool(compiled(r"(?<=[0-9A-Za-z])|(?<=\d\W)|(?<=\d\W\W)").match(text, position))


def runs_on(text: str, end: int) -> bool:
    """Whether a value that ends here is glued to a word or a number."""
    return bool(compiled(_GLUED_AFTER).match(text, end))


def _is_glued(text: str, match: PIIMatch) -> bool:
    return bool(compiled(_GLUED_BEFORE).match(text, match["start"])) or runs_on(text, match["end"])


def _blanked(text: str, matches: list[PIIMatch]) -> str:
    characters = list(text)
    for match in matches:
        characters[match["start"] : match["end"]] = _BLANK * len(match["value"])
    return "".join(characters)


def _touches_a_blank(text: str, match: PIIMatch) -> bool:
    nearby = text[max(0, match["start"] - 2) : match["end"] + 2]
    return _BLANK in nearby and _BLANK not in match["value"]
