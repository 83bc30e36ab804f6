"""Values that a key, a label or a column heading introduces, and the keys that stand near them."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from langchain_middlewares.pii.finding.labels import STEMS, Kind, kind_of, neighbours_among
from langchain_middlewares.pii.finding.tables import Cell

REACH = 200
"""How far a value runs, and how far away its neighbours may be."""

FIELD_SHAPE = (
    rf"""(?i:{STEMS})[A-Za-z0-9가-힣 _.()-]{{0,24}}["'`*\] ]{{0,4}}[:=>|][\s\S]{{0,{REACH + 20}}}"""
)

# The text is searched backwards, so that the search starts from the rare separator.
_KEY_REVERSED = re.compile(
    r"""[:=>|](?<![:=]:|==)[ \t]{0,20}\]?["'`*]{0,2} ?(?:\)[^()\n]{1,20}\( ?)?"""
    r"(\d{0,2}[ _]?[A-Za-z가-힣][\w .-]{0,40})"
)
_VALUE = re.compile(
    rf"""[>=]?\*{{0,2}}[ \t]*(?:\[\s*)?"""
    rf"""(?:[bru]?"((?:[^"]|(?<= )"(?=\w)){{0,{REACH}}}+|[^"\s]++)\""""
    rf"""|[bru]?'([^'\n]{{0,{REACH}}}|[^'\s]++)'"""
    rf"|`([^`\n]{{0,{REACH}}})`|([^\r\n]{{0,{REACH}}}))"
)
_NEXT_ITEM = re.compile(rf"""\s?["'],\s*["']([^"'\n]{{1,{REACH}}})(?=["'])""")
_NESTED = re.compile(r"\{[^{}]*\}")
_RECORD_EDGE = re.compile(r"[{}]|\n[ \t\r]*\n")


class Field(NamedTuple):
    """A value after its key. Unless it is `enclosed`, it may run on into other text."""

    kind: Kind
    key: str
    separator: str
    start: int
    value: str
    enclosed: bool
    headings: str | None = None


def fields_in(text: str, cells: Iterable[Cell]) -> list[Field]:
    """Return the fields whose keys speak of people or secrets."""
    found = []
    for cell in cells:
        kind = kind_of(cell.heading)
        if kind and (cell.is_regular or kind is not Kind.SECRET):  # Any word may be a password.
            value = text[cell.start : cell.end]
            found.append(Field(kind, cell.heading, "", cell.start, value, True, cell.headings))
    for pair in _KEY_REVERSED.finditer(text[::-1]):
        key = pair[1][::-1].strip()
        kind, position = kind_of(key), len(text) - pair.start()
        field = field_at(text, kind, key, position) if kind else None
        if field:
            found.append(field)
        if field and field.enclosed and "[" in text[position : field.start]:
            found += _rest_of_list(text, field)
    return found


def _rest_of_list(text: str, first: Field) -> Iterator[Field]:
    end = first.start + len(first.value)
    while item := _NEXT_ITEM.match(text, end):
        end = item.end()
        if item[1].strip() and not item[1].startswith(" "):
            yield first._replace(start=item.start(1), value=item[1].rstrip())


def field_at(text: str, kind: Kind, key: str, position: int) -> Field | None:
    """Read the value that follows a key's separator."""
    match = _VALUE.match(text, position)
    assert match
    assert match.lastindex
    start, value = match.start(match.lastindex), match[match.lastindex]
    separator, enclosed = text[position - 1], match.lastindex < 4
    if separator == ">":  # An XML element.
        value, enclosed = value.partition("<")[0], True
        is_opened = f"<{key}" in text[max(0, position - 50) : position].replace(":", "<")
        if not is_opened or re.match(r"[^<]*<[^/]", match[0]):
            return None
    elif separator == "|":  # A table with its labels down the side.
        value, enclosed = value.partition("|")[0], True
        line = text[max(0, position - REACH) : position].rpartition("\n")[2]
        is_pipeline = kind is Kind.SECRET and not line.lstrip().startswith("|")
        if is_pipeline or kind_of(value.strip()) or neighbours_among(value):
            return None
    start += len(value) - len(value.lstrip())
    return Field(kind, key, separator, start, value.strip(), enclosed) if value.strip() else None


def surroundings(text: str, field: Field) -> tuple[str, str]:
    """Return the rest of a field's record, and the words that introduce the record."""
    if field.headings is not None:
        return field.headings, ""
    before = _NESTED.sub("", text[max(0, field.start - REACH) : field.start])
    *earlier, own_before = _RECORD_EDGE.split(before)
    after = text[field.start + len(field.value) * field.enclosed : field.start + REACH]
    own_after = _RECORD_EDGE.split(_NESTED.sub("", after))[0]
    keys = re.findall(
        r"""([A-Za-z가-힣][\w-]{0,30})["'* ]{0,3}[:=>]""", f"{own_before} {own_after}"
    )
    parent = earlier[-1] if earlier else own_before.rpartition("\n")[0]
    return "|".join(keys), parent[-40:]


def lead_in(key: object, neighbours: Iterable[object] = (), parent: object = "") -> str:
    """Describe where a string sits in structured data, for `Detector.__call__`.

    Args:
        key: The key that holds it, or that holds its list.
        neighbours: The keys of the same object. The object itself will do.
        parent: The key that holds that object, or the list of such objects.
    """
    if not isinstance(key, str):
        return ""
    if kind_of(key) not in (Kind.NAME, Kind.NAME_PART, Kind.LINE, Kind.POSTCODE):
        return f'"{key[-40:]}": "'
    return _lead_in(key, "|".join(map(str, neighbours)), str(parent)[-40:])


@lru_cache(maxsize=256)
def _lead_in(key: str, neighbours: str, parent: str) -> str:
    others = "".join(f'"{name}": 0000, ' for name in sorted(neighbours_among(neighbours)))
    return f'"{parent}": {{{others}"{key[-40:]}": "'
