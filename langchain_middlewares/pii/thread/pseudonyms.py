"""One thread's placeholders, and the values behind them.

A placeholder is a digest of its value under the thread's random key. So a history of real values
gives the same placeholders again, and whoever reads only the prompts cannot test a guess.
"""

import hmac
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count, product
from typing import NamedTuple
from urllib.parse import unquote

from langchain_middlewares.pii.finding.detector import builtin_name, identity
from langchain_middlewares.pii.finding.text import Text, compiled

LONGEST_PLACEHOLDER = 80


class Placeholder(NamedTuple):
    """Where one stands in a text. `value` is `None` if the thread has none for it."""

    start: int
    end: int
    label: str
    name: str
    value: str | None


def label_of(pii_type: str) -> str:
    """Return the part of a placeholder that names its type."""
    return compiled(r"[^A-Z_]").sub("", pii_type.upper())[:60] or "PII"


def usable(pii_type: str, value: str) -> str:
    """Undo the escapes in which a value was read. In a secret or a link they may be meant."""
    if builtin_name(pii_type) in ("secret", "url") or Text(value).plain == value:
        return value
    return Text(unquote(value)).plain


class Pseudonyms:
    """`values` holds each spelling of a value under a name of its own, such as `EMAIL_3fa85f64`.

    Where a value has several, `firsts` has a digest of the one with the short name. A history that
    is read again from its start may give them in another order.
    """

    def __init__(
        self, key: str, values: dict[str, str], firsts: dict[str, str], types: Iterable[str]
    ) -> None:
        self._key = key.encode()
        self.values, self._firsts = values, firsts
        self._names = dict(zip(values.values(), values, strict=True))
        self._labels = frozenset([*map(label_of, types), *(n.rpartition("_")[0] for n in values)])

    def placeholder(self, pii_type: str, value: str) -> str:
        """Return the placeholder of exactly this spelling. Later spellings get two more digits."""
        label = label_of(pii_type)
        known = self._names.get(value, "")
        if known.rpartition("_")[0] == label:
            return f"[{known}]"
        if label not in self._labels:
            self._labels |= {label}
        first = name = f"{label}_{self._stem(pii_type, value)}"
        attempts = count()
        while not self._claim(name, value):
            attempt = next(attempts)
            name = first + self._digest(f"{attempt}:{value}")[: 2 if attempt < 8 else 4]
        self._names[value] = name
        return f"[{name}]"

    def known_as(self, value: str) -> str | None:
        """Return the placeholder that this spelling already has, if any."""
        return f"[{self._names[value]}]" if value in self._names else None

    def adopt(self, placeholder: Placeholder, value: str) -> bool:
        """Take back a placeholder that a run with no state gave out, if it is this value's."""
        stem = f"{placeholder.label}_{self._stem(placeholder.label.lower(), value)}"
        if placeholder.name.startswith(stem):
            self.values.setdefault(placeholder.name, value)
        return placeholder.name in self.values

    def find(self, text: str, start: int = 0) -> Iterator[Placeholder]:
        """Yield the placeholders in a text. Models drop digits or brackets, and change case."""
        if "_" not in text or not self._labels:
            return
        for match in _whole(self._labels).finditer(text, start):
            label = match[2].upper()
            name = self._meant(label, match[3].lower())
            value = self.values.get(name)
            if value and match[4]:  # `[PERSON_3fa85f64]_3668` was written `[PERSON_3fa85f64_3668]`.
                value += match[4]
            if name in self.values or match[1]:
                yield Placeholder(*match.span(), label, name, value)

    def undecided_from(self, text: str, start: int) -> int:
        """Return where the end of a stream may be the start of a placeholder."""
        match = _unfinished(self._labels).search(text, max(start, len(text) - LONGEST_PLACEHOLDER))
        return match.start() if match else len(text)

    def _claim(self, name: str, value: str) -> bool:
        if name in self._firsts and self._firsts[name] != self._digest(f"={value}")[:8]:
            return False
        holder = self.values.setdefault(name, value)
        if holder != value:
            self._firsts[name] = self._digest(f"={holder}")[:8]
        return holder == value

    def _meant(self, label: str, digits: str) -> str:
        """Put back a digit that a model dropped, if only one known name fits."""
        fitting = set()
        if len(digits) == 7:
            for position, digit in product(range(8), "0123456789abcdef"):
                name = f"{label}_{digits[:position]}{digit}{digits[position:]}"
                if name in self.values:
                    fitting.add(name)
        return fitting.pop() if len(fitting) == 1 else f"{label}_{digits}"

    def _stem(self, pii_type: str, value: str) -> str:
        return self._digest(identity(pii_type, usable(pii_type, value)))[:8]

    def _digest(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(errors="replace"), "sha256").hex()


@lru_cache(maxsize=64)
def _whole(labels: frozenset[str]) -> re.Pattern[str]:
    names = "|".join(sorted(labels))
    pattern = rf"(\[)?(?<![a-z0-9])({names})_([0-9a-f]{{6,12}})(?![a-z0-9])(?(1)(_\d{{1,12}})?\])"
    return re.compile(pattern, re.ASCII | re.IGNORECASE)


@lru_cache(maxsize=64)
def _unfinished(labels: frozenset[str]) -> re.Pattern[str]:
    starts = {label[:length] for label in labels for length in range(1, len(label) + 1)}
    starts |= {f"{label}_[0-9a-f]{{0,12}}(?:_[0-9]{{0,12}})?" for label in labels}
    pattern = rf"\[\Z|\[?(?<![a-z0-9])(?=\w+\Z)(?:{'|'.join(sorted(starts))})\Z"
    return re.compile(pattern, re.ASCII | re.IGNORECASE)
