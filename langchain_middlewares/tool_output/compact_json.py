"""Rewrite JSON in fewer tokens, with every key and value as it was."""

import json
import re
from itertools import chain, islice
from json.encoder import encode_basestring
from typing import Any, cast

type Value = dict[str, Value] | list[Value] | str | bool | None

_LITERALS = {True: "true", False: "false", None: "null"}
_PLACEHOLDER = r"\[[A-Z_]+_[0-9a-f]{8,12}\]"
_STRING_OR_BARE = re.compile(rf'"(?:[^"\\]|\\.)*+"?|({_PLACEHOLDER}|NaN|-?Infinity)')


class _Number(str):
    """A number as it was written. As a `float` it could lose digits."""


def compact(text: str) -> str:
    """Return a JSON object or list with no spaces and no needless escapes, and other text as is.

    A list of objects with the same keys becomes `{"$columns": [...], "$rows": [[...], ...]}`.
    A list of such lists has `"$groups"`, with the rows of each, in place of `"$rows"`.
    """
    if not text.lstrip().startswith(("{", "[")) or '"$columns"' in text:
        return text
    try:
        shorter = _write(_read(text))
        shorter.encode()  # Half of a surrogate pair can only be sent as an escape.
    except ValueError, RecursionError:
        return text
    return shorter


def _read(text: str) -> Value:
    options: dict[str, Any] = {"parse_int": _Number, "parse_float": _Number}
    options["object_pairs_hook"] = _object
    try:
        return cast("Value", json.loads(text, parse_constant=_Number, **options))
    except json.JSONDecodeError:
        if not re.search(_PLACEHOLDER, text):
            raise
    # A pseudonym that stands for a number has no quotes, so it is read as a constant.
    bare = (match[1] for match in _STRING_OR_BARE.finditer(text) if match[1])
    valid = _STRING_OR_BARE.sub(lambda match: "NaN" if match[1] else match[0], text)
    return cast("Value", json.loads(valid, parse_constant=lambda _: _Number(next(bare)), **options))


def _object(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("A repeated key would be lost.")
    return fields


def _write(value: Value) -> str:
    if isinstance(value, _Number):
        return value
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, dict):
        fields = [f"{encode_basestring(key)}:{_write(item)}" for key, item in value.items()]
        return "{" + ",".join(fields) + "}"
    if isinstance(value, list):
        return _as_rows(value) or _write_list(value)
    return _LITERALS[value]


def _write_list(items: list[Value]) -> str:
    return "[" + ",".join(map(_write, items)) + "]"


def _as_rows(items: list[Value]) -> str | None:
    """Return `None` unless the items are like objects, whose keys cost more than a header."""
    groups = [item for item in items if isinstance(item, list)]
    is_grouped = len(groups) == len(items)
    objects = list(chain.from_iterable(groups)) if is_grouped else items
    columns = _columns(objects)
    header = _write_list(list(columns))
    if not columns or len(header) * (len(objects) - 1) <= len('{"$columns":,"$rows":}'):
        return None
    rows = (_write_list(list(row)) for row in zip(*columns.values(), strict=True))
    if is_grouped:
        grouped = [f"[{','.join(islice(rows, len(group)))}]" for group in groups]
        return f'{{"$columns":{header},"$groups":[{",".join(grouped)}]}}'
    return f'{{"$columns":{header},"$rows":[{",".join(rows)}]}}'


def _columns(items: list[Value]) -> dict[str, list[Value]]:
    """Return the values under each key. Like objects inside give columns such as `price.net`."""
    objects = [item for item in items if isinstance(item, dict)]
    if len(items) < 2 or len(objects) < len(items):
        return {}
    keys = objects[0].keys()
    if any("." in key for key in keys) or any(item.keys() != keys for item in objects):
        return {}
    columns: dict[str, list[Value]] = {}
    for key in keys:
        values = [item[key] for item in objects]
        inner = _columns(values)
        if not inner:
            columns[key] = values
        for name, inner_values in inner.items():
            columns[f"{key}.{name}"] = inner_values
    return columns
