"""The spellings under which a value that was found once may come back."""

import re
import unicodedata
from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from itertools import accumulate

from langchain_middlewares.pii.finding import dates, words
from langchain_middlewares.pii.finding.text import Text

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_PIECE = re.compile(rf"([0-9]+|[{_UNSPACED}]|(?:[^\W\d_{_UNSPACED}]+[\u0300-\u036f]*)+)")
_ASCII_PIECE = re.compile(r"([a-z]+|[0-9]+)")
_ACCENTED = re.compile("[\u00c0-\u024f\u0300-\u036f\u1e00-\u1eff]")
_KOREAN_NAME = re.compile("(?:남궁|황보|제갈|선우|독고|사공|서문|[가-힣]) ?([가-힣]{2,3})")
_NO_NAME_BY_ITSELF = words.word_set(
    "al bin da de del della der di dr du el ii iii jr la le md miss mr mrs ms phd sr st van von"
)
_NUMBERS = words.word_set(
    "bank_account credit_card iban kr_brn kr_customs_code kr_driver_license kr_frn kr_passport "
    "kr_rrn mac_address national_id passport us_ssn"
)


class Rule(StrEnum):
    """How closely a text must follow a spelling."""

    EXACT = "e"
    """Character for character."""
    GROUPED = "g"
    """The same words and numbers, in any case and with any punctuation between them."""
    LOOSE = "l"
    """The same letters and digits, however they are grouped."""
    NAME = "n"
    """As `GROUPED`, where a name can stand."""


class Pieces:
    """A text cut into words, numbers and, in scripts that glue words together, syllables."""

    def __init__(self, text: str) -> None:
        self.text = text
        if text.isascii():
            # Lower case keeps each position, and words then need no folding one by one.
            self._parts = _ASCII_PIECE.split(text.lower())
            self.folded = self._parts[1::2]
        else:
            self._parts = _PIECE.split(text)
            spaced = _ACCENTED.sub(_unaccented, " ".join(self._parts[1::2]).casefold())
            self.folded = spaced.split(" ") if spaced else []
        self.letters = "".join(self.folded)
        """The letters and digits alone, in lower case and without accents."""

    @cached_property
    def offsets(self) -> list[int]:
        """Where each piece starts in `letters`, and where the last one ends."""
        return [0, *accumulate(map(len, self.folded))]

    @cached_property
    def _edges(self) -> list[int]:
        return list(accumulate(map(len, self._parts)))

    def span(self, first: int, after: int) -> tuple[int, int]:
        """Return where the pieces from `first` up to `after` lie in the text."""
        return self._edges[2 * first], self._edges[2 * after - 1]

    def gaps(self, first: int, after: int) -> list[str]:
        """Return what stands between those pieces."""
        return self._parts[2 * first + 2 : 2 * after : 2]


def _unaccented(letter: re.Match[str]) -> str:
    base = unicodedata.normalize("NFD", letter[0])[0]
    return "" if unicodedata.combining(base) else base


def spellings(pii_type: str, value: str) -> Iterator[tuple[Rule, str]]:
    """Yield what to look for. Nothing is yielded that ordinary text would hold by chance."""
    value = Text(value).plain.strip()
    match pii_type:
        case "person":
            yield from _of_name(value)
        case "phone_number":
            yield from ((Rule.LOOSE, number) for number in _of_phone(value))
        case "birth_date":
            yield from ((Rule.LOOSE, date) for date in dates.spellings(value))
        case "secret":
            yield from _of_secret(value)
        case "address":
            if len(Pieces(value).folded) > 2:  # Not a bare postcode or `Suite 3`.
                yield Rule.LOOSE, value
        case "email" | "ip" | "url":
            yield Rule.GROUPED, value
        case "card_security_code":
            return
        case _:
            letters = Pieces(value).letters
            is_number = pii_type in _NUMBERS or any(map(str.isdigit, letters))
            yield Rule.LOOSE if is_number and len(letters) > 5 else Rule.EXACT, value


def _of_name(name: str) -> Iterator[tuple[Rule, str]]:
    yield Rule.NAME, name
    if korean := _KOREAN_NAME.fullmatch(name):
        yield Rule.NAME, korean[1]
    elif name.isascii() or not re.search(f"[{_UNSPACED}]", name):
        parts = re.findall(r"[^\s,.()-]{2,}", name)
        for part in parts:
            if part.lower() not in _NO_NAME_BY_ITSELF:
                yield Rule.NAME, part
        if len(parts) > 1:
            yield Rule.NAME, "".join(parts)  # As in `MiaLi`, or `Min-su` written `Minsu`.
    else:
        yield from ((Rule.NAME, part) for part in name.split())


def _of_phone(value: str) -> set[str]:
    """Return a number with and without its country code and the zero before its area code."""
    digits = re.sub(r"\D", "", re.split("[a-zA-Z]", value)[0].replace("(0)", ""))
    numbers = {digits}
    if "+" in value:
        import phonenumbers

        codes = phonenumbers.COUNTRY_CODE_TO_REGION_CODE
        for size in (1, 2, 3):
            if digits and int(digits[:size]) in codes:
                numbers |= {digits[size:], f"0{digits[size:]}", f"00{digits}"}
    elif digits.startswith("0"):
        numbers |= {digits[1:], f"82{digits[1:]}"}
    elif len(digits) == 10:
        numbers.add(f"1{digits}")
    elif len(digits) == 11 and digits.startswith("1"):
        numbers.add(digits[1:])
    return {number for number in numbers if len(number) > 6}


def _of_secret(value: str) -> Iterator[tuple[Rule, str]]:
    if words.is_guessable(value):
        return
    yield Rule.EXACT, value
    pieces = Pieces(value)
    is_phrase = pieces.letters.isalpha() and all(map(words.is_guessable, pieces.folded))
    if len(pieces.letters) > 7 and not is_phrase:
        yield Rule.LOOSE, value
