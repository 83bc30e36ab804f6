"""The values that a thread has seen, so that each is found again without its label.

    memory = Memory(key, state.get("pii_memory", {}))
    matches = detector(text)
    memory.learn(matches)
    matches = merged(text, matches + memory.find(text))
    update = {"pii_memory": memory.added}  # The reducer is dict union.

Learn from all of a step's new texts before finding in any: a name may come before its label.
"""

import hashlib
import re
import string
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from langchain.agents.middleware import PIIMatch

from langchain_middlewares.pii.finding import mentions
from langchain_middlewares.pii.finding.detector import builtin_name, match_at, merged
from langchain_middlewares.pii.finding.spellings import Pieces, Rule, spellings
from langchain_middlewares.pii.finding.text import UNFINISHED_ESCAPE, Span, Text, compiled

_HEAD = 4
_WIDEST_GAP = 4
_MOST_PUNCTUATION = 4
_MOST_SEARCHES = 500
# A longer value, such as a private key, is found by its form.
_LENGTH_KEYS = {f"#{length}": length for length in range(2, 1025)}


def outline(text: str) -> str:
    """Reduce a text to what `Memory.may_occur_in` searches. Outlines may be joined together."""
    return Pieces(Text(text).plain).letters


class _Hit(NamedTuple):
    span: Span
    pii_type: str
    rule: Rule


class Memory:
    """One step's view of a thread's memory. Making one costs nothing, however much is stored.

    The entries are a flat dict of strings, and two such dicts merge by union. They hold type
    names, lengths and digests under `key`, and never a value. Whoever has the key can test a
    guess, and so recover a short number or a name.

    Args:
        key: A secret that is the same for every step of the thread.
        stored: The entries of earlier steps. It is only read.
        added: Where to put new entries, if several objects are to share them.
    """

    def __init__(
        self, key: bytes, stored: Mapping[str, str], added: dict[str, str] | None = None
    ) -> None:
        self._key = hashlib.blake2s(key).digest()
        self._stored = stored
        self.added = {} if added is None else added
        self._new_letters: set[str] = set()
        self._lengths: list[int] = []
        self._lengths_by_head: dict[str, list[int]] = {}
        self._indexed = -1

    def learn(self, matches: Iterable[PIIMatch]) -> None:
        """Remember what a detector found. Pass no match of `find`, which is known already.

        Left out is what other text would hold by chance: a password that is a common word, a
        card's security code, a bare postcode.
        """
        for pii_type, value in dict.fromkeys((match["type"], match["value"]) for match in matches):
            for rule, spelling in spellings(builtin_name(pii_type), value):
                pieces = Pieces(spelling)
                letters = pieces.letters
                entry = self._entry(rule, spelling if rule is Rule.EXACT else pieces.folded)
                if f"#{len(letters)}" not in _LENGTH_KEYS or self._get(entry):
                    continue
                head = self._head(letters[:_HEAD])
                self.added[entry] = pii_type
                for hint in (f"#{len(letters)}", head, f"{head}#{len(letters)}"):
                    self.added[hint] = ""
                self.added[self._digest(letters)] = ""
                self._new_letters.add(letters)

    def find(self, raw: str, *, inside_ids: bool = False) -> list[PIIMatch]:
        """Return the known values in a text, in order and with no overlaps.

        The time follows the length of the text, and not the number of known values. With
        `inside_ids`, names count in `mia_li_3668` too: ask for it only if they will be restored.
        """
        if not self._known_lengths():
            return []
        text = Text(raw)
        hits = list(self._hits(Pieces(text.plain)))
        names = [hit for hit in hits if hit.rule is Rule.NAME]
        hits = [hit for hit in hits if hit.rule is not Rule.NAME]
        hits += _used_as_names(text.plain, names, inside_ids)
        return merged(raw, [match_at(raw, hit.pii_type, *text.raw_span(*hit.span)) for hit in hits])

    def undecided_from(self, raw: str, start: int) -> int:
        """Return the position, from `start`, before which no more text can change `find`.

        A stream holds back the rest: the last word or two, or what starts like a known value.
        """
        if not self._known_lengths():
            return len(raw)
        escape = compiled(UNFINISHED_ESCAPE).search(raw, max(start, len(raw) - 30))
        text = Text(raw[start : escape.start() if escape else None])
        pieces = Pieces(text.plain)
        position = len(text.plain)
        for index, offset in enumerate(pieces.offsets[:-1]):
            rest = len(pieces.letters) - offset
            heads = (pieces.letters[offset : offset + size] for size in range(2, _HEAD + 1))
            lengths = [length for head in heads for length in self._lengths_after(head)]
            if rest < _HEAD or (lengths and rest <= max(lengths) + mentions.REACH):
                position = pieces.span(index, index + 1)[0]
                break
        return start + text.raw_position(_with_punctuation_before(text.plain, position)[0])

    def may_occur_in(self, outlines: str) -> bool:
        """Whether a value that this object has newly learnt may be in texts read before.

        Keep the `outline` of what has been read, and read it again only if this is true. It is
        one substring search for each new spelling, and none if nothing was new. Entries that
        another object added cannot be searched for: ask that object, or read again.
        """
        if len(self._new_letters) > _MOST_SEARCHES:
            return bool(outlines)
        return any(letters in outlines for letters in self._new_letters)

    def _get(self, entry: str) -> str | None:
        return self.added.get(entry, self._stored.get(entry))

    def _digest(self, text: str) -> str:
        data = text.encode(errors="replace")
        return hashlib.blake2s(data, key=self._key, digest_size=8).hexdigest()

    def _head(self, letters: str) -> str:
        """Hint that a value starts so. It is too short to help in guessing a long secret."""
        return self._digest(f"^{letters}")[:5]

    def _entry(self, rule: Rule, parts: str | list[str]) -> str:
        joiner = " " if rule in (Rule.GROUPED, Rule.NAME) else ""
        return self._digest(f"{rule}:{joiner.join(parts)}")

    def _known_lengths(self) -> list[int]:
        if self._indexed != len(self.added) and (self._stored or self.added):
            self._indexed = len(self.added)
            keys = (key for key in _LENGTH_KEYS if key in self._stored or key in self.added)
            self._lengths = [_LENGTH_KEYS[key] for key in keys]
            self._lengths_by_head = {}
        return self._lengths

    def _lengths_after(self, head: str) -> list[int]:
        """Return the lengths of the known values that start with these letters."""
        lengths = self._lengths_by_head.get(head)
        if lengths is None:
            hint, lengths = self._head(head), []
            if self._get(hint) is not None:
                lengths = [n for n in self._lengths if self._get(f"{hint}#{n}") is not None]
            self._lengths_by_head[head] = lengths
        return lengths

    def _hits(self, pieces: Pieces) -> Iterator[_Hit]:
        letters, offsets = pieces.letters, pieces.offsets
        for size in {min(length, _HEAD) for length in self._lengths}:
            heads = [letters[offset : offset + size] for offset in offsets]
            known = {head for head in set(heads) if len(head) == size and self._lengths_after(head)}
            for first in [index for index, head in enumerate(heads) if head in known]:
                for length in self._lengths_after(heads[first]):
                    end = offsets[first] + length
                    after = bisect_left(offsets, end, first)
                    if after == len(offsets) or offsets[after] != end:
                        continue
                    if self._get(self._digest(letters[offsets[first] : end])) is not None:
                        yield from self._confirmed(pieces, first, after)

    def _confirmed(self, pieces: Pieces, first: int, after: int) -> Iterator[_Hit]:
        """These pieces have the letters of a known value. See whether they follow its rule."""
        text, (start, end) = pieces.text, pieces.span(first, after)
        if all(len(gap) <= _WIDEST_GAP for gap in pieces.gaps(first, after)):
            for rule in (Rule.LOOSE, Rule.GROUPED, Rule.NAME):
                pii_type = self._get(self._entry(rule, pieces.folded[first:after]))
                if pii_type and not _is_in_longer_number(text, start, end):
                    yield _Hit((_with_dialling_signs(text, start, end), end), pii_type, rule)
                    if rule is not Rule.LOOSE or builtin_name(pii_type) != "secret":
                        return
        for left in _with_punctuation_before(text, start):
            for right in range(end, end + _signs(text[end : end + _MOST_PUNCTUATION]) + 1):
                if pii_type := self._get(self._entry(Rule.EXACT, text[left:right])):
                    yield _Hit((left, right), pii_type, Rule.EXACT)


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
