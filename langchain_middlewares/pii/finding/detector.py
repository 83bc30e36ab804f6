"""From type names to matches, and to the part of an unfinished text that may yet become one."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from langchain.agents.middleware import PIIMatch

from langchain_middlewares.pii.errors import MAX_CHARACTERS, PIIScanError
from langchain_middlewares.pii.finding import (
    dates,
    internet,
    labelled,
    names,
    numbers,
    phones,
    postal,
    presidio,
    secrets,
    words,
)
from langchain_middlewares.pii.finding.glued import glued_to
from langchain_middlewares.pii.finding.text import UNFINISHED_ESCAPE, Text, compiled

LONGEST_UNKNOWN_VALUE = 128
"""How much of a stream is held back for a detector whose values have no known shape."""

_PATTERN_SECONDS = 10
_IN_EVERY_VALUE = r"[0-9@:_\\%-]|\.\S|[A-Z]{4}"


class Format(NamedTuple):
    """How to find one type. `shape` matches a value and all after it that decides the matter."""

    find: Callable[..., Iterable[tuple[int, int]]]
    shape: str | None = None
    uses_presidio: bool = True


# Of two types that claim the same span, the earlier wins.
FORMATS = {
    "secret": Format(secrets.secrets, secrets.SECRET_SHAPE, uses_presidio=False),
    "email": Format(internet.emails, internet.EMAIL_SHAPE, uses_presidio=False),
    "ip": Format(internet.ip_addresses, internet.HEX_SHAPE, uses_presidio=False),
    "mac_address": Format(internet.mac_addresses, internet.HEX_SHAPE, uses_presidio=False),
    "url": Format(internet.urls, internet.URL_SHAPE, uses_presidio=False),
    "iban": Format(numbers.ibans, numbers.IBAN_SHAPE),
    "kr_rrn": Format(numbers.kr_rrns, numbers.REGISTRATION_SHAPE),
    "kr_frn": Format(numbers.kr_frns, numbers.REGISTRATION_SHAPE),
    "credit_card": Format(numbers.credit_cards, numbers.CARD_SHAPE, uses_presidio=False),
    "us_ssn": Format(numbers.us_ssns, numbers.NUMBER_SHAPE, uses_presidio=False),
    "kr_brn": Format(numbers.kr_brns, numbers.NUMBER_SHAPE),
    "kr_passport": Format(numbers.kr_passports, numbers.PASSPORT_SHAPE, uses_presidio=False),
    "kr_driver_license": Format(numbers.kr_driver_licenses, numbers.LICENSE_SHAPE),
    "phone_number": Format(phones.phone_numbers, phones.PHONE_SHAPE),
    "kr_customs_code": Format(
        labelled.kr_customs_codes, labelled.CUSTOMS_SHAPE, uses_presidio=False
    ),
    "passport": Format(labelled.passports, labelled.ID_SHAPE, uses_presidio=False),
    "national_id": Format(labelled.national_ids, labelled.ID_SHAPE),
    "bank_account": Format(labelled.bank_accounts, labelled.ACCOUNT_SHAPE, uses_presidio=False),
    "card_security_code": Format(
        labelled.card_security_codes, numbers.NUMBER_SHAPE, uses_presidio=False
    ),
    "birth_date": Format(dates.birth_dates, dates.DATE_SHAPE, uses_presidio=False),
    "address": Format(postal.addresses, postal.ADDRESS_SHAPE, uses_presidio=False),
    "person": Format(names.names, names.NAME_SHAPE, uses_presidio=False),
}
DEFAULT_TYPES = tuple(name for name in FORMATS if name != "url")
CONVERSATIONAL_TYPES = ("person", "address", "birth_date")
"""Ordinary conversation holds these, so they block a run only if they are asked for by name."""

_FREE_FORM_TYPES = {"person", "address", "secret"}
_PRESIDIO_NAMES = {"email_address": "email", "ip_address": "ip", "iban_code": "iban"}


def builtin_name(pii_type: str) -> str:
    """Return our name for a type, which may be given as Presidio spells it."""
    return _PRESIDIO_NAMES.get(pii_type.lower(), pii_type.lower())


def identity(pii_type: str, value: str) -> str:
    """Reduce the spellings of one value to the same text."""
    name = builtin_name(pii_type)
    if name in ("email", "ip", "person", "address", "birth_date"):
        return value.casefold()
    if name in FORMATS and name not in ("secret", "url"):
        return compiled(r"[\s().:-]").sub("", Text(value).plain).casefold()
    return value


def merged(text: str, matches: list[PIIMatch]) -> list[PIIMatch]:
    """Sort matches, and join those that overlap under the type of the longest."""
    if len(matches) < 2:
        return matches
    groups: list[list[PIIMatch]] = []
    ends: list[int] = []
    for match in sorted(matches, key=lambda match: match["start"]):
        if ends and match["start"] < ends[-1]:
            groups[-1].append(match)
            ends[-1] = max(ends[-1], match["end"])
        else:
            groups.append([match])
            ends.append(match["end"])
    return [
        match_at(text, max(group, key=lambda m: len(m["value"]))["type"], group[0]["start"], end)
        for group, end in zip(groups, ends, strict=True)
    ]


def match_at(text: str, pii_type: str, start: int, end: int) -> PIIMatch:
    """Describe one span."""
    return {"type": pii_type, "value": text[start:end], "start": start, "end": end}


@lru_cache(maxsize=256)
def _pattern(source: str) -> Any:
    import regex  # Unlike `re`, it has timeouts and partial matches.

    return regex.compile(source)


def unfinished_from(text: str, shape: str, start: int = 0) -> int:
    """Return the first position, from `start`, where `shape` could go on matching past the end."""
    # The added character can never be there, so only a partial match is possible.
    pattern = _pattern(rf"(?:{shape})\Z[\s\S]")
    match = pattern.search(text, start, partial=True, timeout=_PATTERN_SECONDS)
    return int(match.start()) if match else len(text)


class Detector:
    """Finds the values of some types. It keeps nothing of what it reads.

    `by_default` are the types that the user did not name. Of those, `ip` and `mac_address`
    leave out the addresses of no one machine.
    """

    def __init__(
        self,
        types: Sequence[str],
        custom: Any,
        *,
        allow: Iterable[str],
        phone_regions: tuple[str, ...],
        recognizers: Sequence[Any],
        analyzer: Any,
        spacy_model: str | None,
        score_threshold: float,
        by_default: Sequence[str] = (),
    ) -> None:
        self._allowed = {(name, identity(name, value)) for value in allow for name in types}
        self._custom, self._first_type = custom, types[0]
        self._formats: list[tuple[str, Format]] = []
        phones.check_regions(phone_regions)
        if isinstance(custom, str):
            re.compile(custom)
        elif custom is not None and not callable(custom):
            raise TypeError(f"detector must be a regex or a function, got {type(custom).__name__}")
        order = {name: position for position, name in enumerate(FORMATS)}
        for name in sorted(types, key=lambda name: order.get(builtin_name(name), -1)):
            finders = _from_recognizers(name, recognizers, score_threshold)
            is_named = name not in by_default
            if custom is not None:
                pass
            elif builtin := FORMATS.get(builtin_name(name)):
                if builtin.find is phones.phone_numbers:
                    builtin = builtin._replace(find=partial(builtin.find, regions=phone_regions))
                if builtin.find in (internet.ip_addresses, internet.mac_addresses):
                    builtin = builtin._replace(find=partial(builtin.find, impersonal=is_named))
                self._formats.append((name, builtin))
                if builtin.find is names.names:
                    finders += _name_models(analyzer, spacy_model, score_threshold)
            elif not finders:
                finders = _from_presidio(name, analyzer, score_threshold)
            self._formats += [(name, Format(finder)) for finder in finders]
        shapes = dict.fromkeys(form.shape for _, form in self._formats)
        self._reads_words = custom is None and not _FREE_FORM_TYPES.isdisjoint(
            map(builtin_name, types)
        )
        if self._reads_words:
            words.english()  # Now, and not later on an event loop.
        self._shape = "|".join(filter(None, shapes))
        self.is_opaque = callable(custom) or None in shapes
        self._uses_presidio = any(form.uses_presidio for _, form in self._formats)

    @property
    def is_quick(self) -> bool:
        """Whether a short text may be read on an event loop: no model, and no slow import."""
        return not self.is_opaque and (presidio.is_loaded() or not self._uses_presidio)

    def load(self) -> None:
        """Import now what a later text may need. This can take seconds."""
        if self._uses_presidio:
            presidio.load()

    def __call__(self, raw: str, lead_in: str = "") -> list[PIIMatch]:
        """Return the matches in order, with no overlaps.

        For a string in structured data, pass `fields.lead_in(key, holder, parent_key)`, so that
        its key counts as a label. Positions are in `raw` either way.
        """
        if len(raw) > MAX_CHARACTERS:
            raise PIIScanError(
                f"A text of {len(raw):,} characters is too long to check for PII. "
                f"The limit is {MAX_CHARACTERS:,}."
            )
        found = list(self._format_matches(raw, lead_in))
        found += glued_to(found, raw, lambda rest: self._format_matches(rest, lead_in))
        if self._custom is not None:
            found += (match for match in self._custom_matches(raw) if match["value"])
        if self._allowed:
            found = [match for match in found if not self.allows(match)]
        return merged(raw, found)

    def allows(self, match: PIIMatch) -> bool:
        """Whether the user asked for this value to be left as it is."""
        return (match["type"], identity(match["type"], match["value"])) in self._allowed

    def _format_matches(self, raw: str, lead_in: str) -> Iterator[PIIMatch]:
        text = Text(f'{lead_in}{raw}"' if lead_in else raw)
        for name, form in self._formats:
            for span in form.find(text):
                start, end = text.raw_span(*span)
                start, end = max(start - len(lead_in), 0), min(end - len(lead_in), len(raw))
                if start < end:
                    yield match_at(raw, name, start, end)

    def _custom_matches(self, raw: str) -> Iterator[PIIMatch]:
        if isinstance(self._custom, str):
            seconds = _PATTERN_SECONDS * (1 + len(raw) // 1_000_000)
            try:
                for match in _pattern(self._custom).finditer(raw, timeout=seconds):
                    yield match_at(raw, self._first_type, *match.span())
            except TimeoutError:
                raise PIIScanError(f"The pattern for {self._first_type} timed out.") from None
            return
        for item in self._custom(raw):
            if not 0 <= item["start"] <= item["end"] <= len(raw):
                raise PIIScanError(f"The detector for {self._first_type} gave a span out of range.")
            yield match_at(raw, item.get("type", self._first_type), item["start"], item["end"])

    def may_find(self, raw: str) -> bool:
        """Whether a value could start in this text, whatever came before. Most words say no."""
        if self._custom is not None or self.is_opaque or self._reads_words:
            return True
        return bool(compiled(_IN_EVERY_VALUE).search(Text(raw).plain))


def undecided_from(detectors: Iterable[Detector], raw: str, start: int) -> int:
    """Return the position, from `start`, before which no more text can change their matches."""
    position, shapes = len(raw), []
    for detector in detectors:
        if detector._shape:
            shapes.append(detector._shape)
        if isinstance(detector._custom, str):
            position = min(position, unfinished_from(raw, detector._custom, start))
    if not shapes:
        return position
    escape = compiled(UNFINISHED_ESCAPE).search(raw, max(start, len(raw) - 30))
    text = Text(raw[start : escape.start() if escape else None])
    unfinished = unfinished_from(text.plain, f"(?a){'|'.join(shapes)}")
    position = min(position, start + text.raw_position(unfinished))
    if position > start and ("\n" in raw or "\r" in raw or "\\" in raw):  # It may hold a table.
        whole = Text(raw)
        position = min(position, max(start, whole.raw_position(whole.tables.unfinished_row())))
    return position


def _from_recognizers(name: str, sources: Iterable[Any], threshold: float) -> list[presidio.Finder]:
    return [
        presidio.recognizer_finder(source, entity, threshold)
        for source in sources
        for entity in source.supported_entities
        if builtin_name(entity) == builtin_name(name)
    ]


def _name_models(analyzer: Any, spacy_model: str | None, threshold: float) -> list[presidio.Finder]:
    """Return the user's models for names that have no cue."""
    if analyzer is not None and "PERSON" in analyzer.get_supported_entities():
        return [presidio.analyzer_finder(analyzer, "PERSON", threshold)]
    return [presidio.person_finder(spacy_model)] if spacy_model else []


def _from_presidio(name: str, analyzer: Any, threshold: float) -> list[presidio.Finder]:
    if analyzer is not None and name.upper() in analyzer.get_supported_entities():
        return [presidio.analyzer_finder(analyzer, name.upper(), threshold)]
    if finders := _from_recognizers(name, presidio.pattern_recognizers(), threshold):
        return finders
    raise ValueError(
        f"Unknown PII type: {name}. Must be one of {[*FORMATS]}, a Presidio entity, "
        "or come with a custom detector, recognizer or analyzer."
    )
