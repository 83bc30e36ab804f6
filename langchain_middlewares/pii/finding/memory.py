"""The values that a thread has seen, so that each is found again without its label.

    memory = Memory(key, entries)
    matches = detector(text)
    memory.learn(matches)  # Adds to `entries`.
    matches = merged(text, matches + memory.find(text))

Learn from all of a step's new texts before finding in any: a name may come before its label.
"""

import hashlib
import re
import string
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import compress, count
from typing import NamedTuple

from langchain.agents.middleware import PIIMatch

from langchain_middlewares.pii.finding import mentions
from langchain_middlewares.pii.finding.detector import builtin_name, match_at, merged
from langchain_middlewares.pii.finding.spellings import Pieces, Rule, spellings
from langchain_middlewares.pii.finding.text import UNFINISHED_ESCAPE, Span, Text, compiled

_HEAD = 4
_WIDEST_GAP = 4
_MOST_PUNCTUATION = 4
_MOST_HINTS = 50_000
_AFTER_ANOTHER_CELL = r"(?:0|1|82)\W*[,;|\t\r\n][\W\d]{9,}"  # A quantity is no dialling code.
_NO_LETTERS = bytes(code for code in range(128) if not chr(code).isalnum())
# A longer value, such as a private key, is found by its form.
_LENGTH_KEYS = {f"#{length}": length for length in range(2, 1025)}


def outline(text: str) -> str:
    """Reduce a text to its letters and digits, as `Memory.learn` returns those of a value."""
    plain = Text(text).plain
    if plain.isascii():
        return plain.encode().translate(None, _NO_LETTERS).lower().decode()
    return Pieces(plain).letters


class _Hit(NamedTuple):
    span: Span
    pii_type: str
    rule: Rule


class Memory:
    """A thread's memory. Making one costs nothing, however much is stored.

    The entries are a flat dict of strings, and two such dicts merge by union. They hold type
    names, lengths and digests under `key`, and never a value. Whoever has the key can test a
    guess, and so recover a short number or a name.

    Args:
        key: A secret that is the same for every step of the thread.
        entries: What is known so far. `learn` adds to it.
    """

    def __init__(self, key: bytes, entries: dict[str, str]) -> None:
        self.entries = entries
        hasher = hashlib.blake2s(key=hashlib.blake2s(key).digest(), digest_size=8)
        self._digest = partial(_digest, hasher)
        self._hint = lru_cache(_MOST_HINTS)(partial(_hint, hasher))
        self._lengths = (
            {n for key, n in _LENGTH_KEYS.items() if key in entries} if entries else set()
        )

    def learn(self, matches: Iterable[PIIMatch]) -> set[str]:
        """Remember what a detector found, and return the `outline` of each spelling that is new.

        Left out is what other text would hold by chance: a password that is a common word, a
        card's security code, a bare postcode.
        """
        learnt = set()
        for pii_type, value in dict.fromkeys((match["type"], match["value"]) for match in matches):
            for rule, spelling in spellings(builtin_name(pii_type), value):
                pieces = Pieces(spelling)
                letters = pieces.letters
                entry = self._entry(rule, spelling if rule is Rule.EXACT else pieces.folded)
                if f"#{len(letters)}" not in _LENGTH_KEYS or entry in self.entries:
                    continue
                head = self._hint(letters[:_HEAD])
                self.entries[entry] = pii_type
                for hint in (f"#{len(letters)}", head, f"{head}#{len(letters)}"):
                    self.entries[hint] = ""
                self.entries[self._digest(letters)] = ""
                self._lengths = self._lengths | {len(letters)}  # Another thread may be reading it.
                learnt.add(letters)
        return learnt

    def find(self, raw: str, *, inside_ids: bool = False) -> list[PIIMatch]:
        """Return the known values in a text, in order and with no overlaps.

        The time follows the length of the text, and not the number of known values. With
        `inside_ids`, names count in `mia_li_3668` too: ask for it only if they will be restored.
        """
        if not self._lengths or (raw.isascii() and len(raw) < min(self._lengths)):
            return []
        text = Text(raw)
        pieces = Pieces(text.plain)
        hits = [hit for run in self._candidates(pieces) for hit in self._confirmed(pieces, *run)]
        names = [hit for hit in hits if hit.rule is Rule.NAME]
        hits = [hit for hit in hits if hit.rule is not Rule.NAME]
        hits += _used_as_names(text.plain, names, inside_ids)
        return merged(raw, [match_at(raw, hit.pii_type, *text.raw_span(*hit.span)) for hit in hits])

    def undecided_from(self, raw: str, start: int) -> int:
        """Return the position, from `start`, before which no more text can change `find`.

        A stream holds back the rest: the last word or two, or what starts like a known value.
        """
        if not self._lengths:
            return len(raw)
        escape = compiled(UNFINISHED_ESCAPE).search(raw, max(start, len(raw) - 30))
        text = Text(raw[start : escape.start() if escape else None])
        pieces = Pieces(text.plain)
        position = len(text.plain)
        for index, offset in enumerate(pieces.offsets[:-1]):
            rest = len(pieces.letters) - offset
            heads = [pieces.letters[offset : offset + size] for size in range(2, _HEAD + 1)]
            if rest < _HEAD or any(rest <= n + mentions.REACH for n in self._lengths_after(heads)):
                position = pieces.span(index, index + 1)[0]
                break
        return start + text.raw_position(_with_punctuation_before(text.plain, position)[0])

    def may_find(self, raw: str) -> bool:
        """Whether a known value starts in this text, whatever came before. Most words say no."""
        letters = outline(raw) if self._lengths else ""
        if len(letters) < min(self._lengths, default=1):
            return False
        return any(self._candidates(Pieces(Text(raw).plain)))

    def _entry(self, rule: Rule, parts: str | list[str]) -> str:
        joiner = " " if rule in (Rule.GROUPED, Rule.NAME) else ""
        return self._digest(f"{rule}:{joiner.join(parts)}")

    def _lengths_after(self, heads: Iterable[str]) -> list[int]:
        """Return the lengths of the known values that start with any of these letters."""
        hints = [hint for hint in map(self._hint, heads) if hint in self.entries]
        return [n for hint in hints for n in self._lengths if f"{hint}#{n}" in self.entries]

    def _candidates(self, pieces: Pieces) -> Iterator[tuple[int, int]]:
        """Yield the runs of pieces that have the letters of a known value."""
        letters, offsets, entries = pieces.letters, pieces.offsets, self.entries
        for size in {min(length, _HEAD) for length in self._lengths}:
            heads = [letters[offset : offset + size] for offset in offsets]
            known = [head for head in set(heads) if self._hint(head) in entries]
            lengths = {head: self._lengths_after([head]) for head in known if len(head) == size}
            for first in compress(count(), map(lengths.get, heads)) if lengths else ():
                for length in lengths[heads[first]]:
                    end = offsets[first] + length
                    after = bisect_left(offsets, end, first)
                    is_whole = after < len(offsets) and offsets[after] == end
                    if is_whole and self._digest(letters[offsets[first] : end]) in entries:
                        yield first, after

    def _confirmed(self, pieces: Pieces, first: int, after: int) -> Iterator[_Hit]:
        """These pieces have the letters of a known value. See whether they follow its rule."""
        text, (start, end) = pieces.text, pieces.span(first, after)
        is_close = all(len(gap) <= _WIDEST_GAP for gap in pieces.gaps(first, after))
        if is_close and not compiled(_AFTER_ANOTHER_CELL).fullmatch(text, start, end):
            for rule in (Rule.LOOSE, Rule.GROUPED, Rule.NAME):
                pii_type = self.entries.get(self._entry(rule, pieces.folded[first:after]))
                if pii_type and not _is_in_longer_number(text, start, end):
                    yield _Hit((_with_dialling_signs(text, start, end), end), pii_type, rule)
                    if rule is not Rule.LOOSE or builtin_name(pii_type) != "secret":
                        return
        for left in _with_punctuation_before(text, start):
            for right in range(end, end + _signs(text[end : end + _MOST_PUNCTUATION]) + 1):
                if pii_type := self.entries.get(self._entry(Rule.EXACT, text[left:right])):
                    yield _Hit((left, right), pii_type, Rule.EXACT)


def _digest(hasher: hashlib.blake2s, text: str) -> str:
    hasher = hasher.copy()
    hasher.update(text.encode(errors="replace"))
    return hasher.hexdigest()


def _hint(hasher: hashlib.blake2s, head: str) -> str:
    """Hint that a value starts so. It is too short to help in guessing a long secret."""
    return _digest(hasher, f"^{head}")[:5]


def _signs(text: str) -> int:
    """Count the punctuation that a text starts with, which may be a part of a password."""
    return len(text) - len(text.lstrip(string.punctuation))


def _with_punctuation_before(text: str, start: int) -> range:
    """Return where a value whose first letter is at `start` may begin."""
    before = text[max(0, start - _MOST_PUNCTUATION) : start]
    return range(start - _signs(before[::-1]), start + 1)


def _with_dialling_signs(text: str, start: int, end: int) -> int:
    if text[start - 1 : start] == "(" and ")" in text[start:end]:
        start -= 1
    if text[start - 1 : start] == "+" and text[start : start + 1].isdigit():
        start -= 1
    return start


def _is_in_longer_number(text: str, start: int, end: int) -> bool:
    """Whether these are the decimals of a number, or a part of a hash."""
    if not text[start:end].isdigit():
        return False
    return bool(re.search(r"\d[.a-f]\Z", text[max(0, start - 2) : start]))


def _used_as_names(text: str, names: list[_Hit], inside_ids: bool) -> Iterator[_Hit]:
    starts = {name.span[0] for name in names}
    ends = {name.span[1] for name in names}
    for name in names:
        start, end = name.span
        in_identifier = mentions.is_in_identifier(text, name.span)
        if in_identifier and not inside_ids:
            continue
        # `will smith` is a name, though `will` alone is not.
        follows = start - 1 in ends and text[start - 1] in " _.-"
        leads = end + 1 in starts and text[end] in " _.-"
        if ((follows or leads) and text[start].isascii()) or mentions.is_name(text, name.span):
            yield name
