"""Draw a hook trace as plain SVG, with no script or style sheet, so that GitHub shows it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import accumulate
from textwrap import wrap
from unicodedata import east_asian_width

_COLOURS = {
    "node": ("#fdecc8", "#b7791f"),
    "wrap": ("#dbeafe", "#3b73b9"),
    "call": ("#d7f2df", "#2f855a"),
}
_LEGEND = {"node": "graph node", "wrap": "wrap hook, no node", "call": "model or tool call"}
_INK, _MUTED, _RULE, _NOTE = "#1f2328", "#59636e", "#d1d9e0", "#a3331f"
_MARGIN, _GAP, _PADDING, _LINE, _BOX, _CHARACTER = 16, 14, 8, 16, 24, 7.3


@dataclass(frozen=True)
class Row:
    """A box in one lane, as tall as the boxes that ran inside it."""

    lane: int
    text: str
    kind: str
    note: str
    children: Sequence[Row]

    @property
    def note_lines(self) -> list[str]:
        """The note, wrapped to keep its lane narrow."""
        return wrap(self.note, 26, break_long_words=False)

    @property
    def height(self) -> int:
        """The box's height."""
        inside = sum(child.height + _PADDING for child in self.children) - _PADDING
        return max(_BOX + _LINE * len(self.note_lines), inside)

    def walk(self) -> Iterator[Row]:
        """Yield this row, then all that are inside it."""
        yield self
        for child in self.children:
            yield from child.walk()


def draw(nodes: Mapping[str, Sequence[str]], rows: Sequence[Row]) -> str:
    """Draw a lane for each middleware, headed by its graph nodes, and one for the calls."""
    headers = [
        [name, *([f"+ node {hook}" for hook in hooks] or ["no graph nodes"])]
        for name, hooks in nodes.items()
    ] + [["Model and tools"]]
    texts = [list(header) for header in headers]
    for row in (row for top in rows for row in top.walk()):
        texts[row.lane] += [row.text, *row.note_lines]
    widths = [max(map(_width, lane)) + 2 * _PADDING for lane in texts]
    lefts = list(accumulate((width + _GAP for width in widths), initial=_MARGIN))

    top = _MARGIN + _LINE * max(map(len, headers)) + _GAP
    bottom = top + sum(row.height + _PADDING for row in rows)
    shapes = []
    for left, width, (name, *added) in zip(lefts, widths, headers, strict=False):
        shapes.append(
            _box(left - 4, _MARGIN - 6, width + 8, bottom - _MARGIN + 6, "#f6f8fa", _RULE)
        )
        shapes.append(_text(left + _PADDING, _MARGIN + 12, name, _INK, "bold"))
        for line, text in enumerate(added, 1):
            shapes.append(_text(left + _PADDING, _MARGIN + 12 + line * _LINE, text, _MUTED))
    shapes += _boxes(rows, top, lefts, widths)

    x = _MARGIN
    for kind, meaning in _LEGEND.items():
        shapes.append(_box(x, bottom + _GAP, 12, 12, *_COLOURS[kind]))
        shapes.append(_text(x + 18, bottom + _GAP + 10, meaning, _MUTED))
        x += 18 + _width(meaning) + _GAP
    width, height = max(x, lefts[-1]), bottom + 2 * _GAP + 12
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" font-size="12" role="img">'
        f"<title>Hook trace</title>{_box(0, 0, width, height, '#ffffff', 'none')}"
        f"{''.join(shapes)}</svg>"
    )


def _boxes(
    rows: Sequence[Row], y: int, lefts: list[int], widths: list[int], caller: int | None = None
) -> Iterator[str]:
    for row in rows:
        x, width = lefts[row.lane], widths[row.lane]
        if caller is not None:
            yield f'<path d="M{caller} {y + 12}H{x}" stroke="{_MUTED}"/>'
            yield f'<path d="M{x} {y + 12}l-6 -4v8z" fill="{_MUTED}"/>'
        yield _box(x, y, width, row.height, *_COLOURS[row.kind])
        yield _text(x + _PADDING, y + 16, row.text, _INK)
        for line, text in enumerate(row.note_lines, 1):
            yield _text(x + _PADDING, y + 16 + line * _LINE, text, _NOTE)
        yield from _boxes(row.children, y, lefts, widths, caller=x + width)
        y += row.height + _PADDING


def _width(text: str) -> int:
    return round(_CHARACTER * sum(2 if east_asian_width(c) in "WF" else 1 for c in text))


def _box(x: int, y: int, width: int, height: int, fill: str, stroke: str) -> str:
    return (
        f'<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="4" '
        f'fill="{fill}" stroke="{stroke}"/>'
    )


def _text(x: int, y: int, text: str, fill: str, weight: str = "normal") -> str:
    return f'<text x="{x}" y="{y}" fill="{fill}" font-weight="{weight}">{escape(text)}</text>'
