"""Numbers that only a label gives away: accounts, security codes, passports and national ids."""

import re
from collections.abc import Iterator

from langchain_middlewares.pii.finding.numbers import NUMBER_SHAPE, candidates, digits_of
from langchain_middlewares.pii.finding.presidio import recognizer
from langchain_middlewares.pii.finding.text import Span, Text, compiled
from langchain_middlewares.pii.finding.words import word_set

_NUMBER_IS = r"(?:[ _.-]?(?:number|num|no|id|code|번호))?(?: is| was|[은는이가])?[\W_]{0,8}\Z"

_BANK = (
    "(?:은행|뱅크|농협|신협|수협|축협|금고|우체국|증권|카뱅|케뱅"
    r"|(?<![가-힣])(?:국민|신한|우리|하나|기업|토스|카카오|씨티|제일)|\b(?:kb|nh|ibk))"
)
_ACCOUNT = (
    r"(?:계좌|통장|(?:bank|checking|savings)[ _]?acc(?:oun)?t|acc(?:oun)?t[ _.]?(?:num|no\b|#))"
)
_ACCOUNT_NUMBER = r"\d{2,7}([ -])\d{1,8}(?:\1\d{1,8}){0,3}|\d{8,17}(?:-\d{1,3})?"
_BANK_AFTER = rf" ?\(?[가-힣]{{0,4}}?{_BANK}"
ACCOUNT_SHAPE = rf"{NUMBER_SHAPE}\(?[가-힣]{{0,7}}"


def bank_accounts(text: Text) -> Iterator[Span]:
    """Find account numbers by the word for one, or by the name of a Korean bank."""
    if not text.number_runs or (text.plain.isascii() and not text.mentions("account", "acct")):
        return
    for match in candidates(text, _ACCOUNT_NUMBER, 8):
        start, size = match.start(), len(digits_of(match[0]))
        if not 8 <= size <= 17 or compiled(r"(?:19|20)\d\d-\d\d-\d\d\b").match(match[0]):
            continue
        if compiled(r" ?원|,\d{3}\b").match(text.plain, match.end()):
            continue
        if text.follows(start, rf"{_ACCOUNT}(?:ber)?(?:{_NUMBER_IS}|[^\d\n.,a-z]{{0,16}}\Z)"):
            is_ruled_out = text.is_other_number(start) and not text.follows(start, r"계좌.{0,9}\Z")
            if not is_ruled_out and (size > 9 or text.plain.isascii()):
                yield match.span()
        elif size > 9 and (
            text.follows(start, rf"{_BANK}\W{{0,6}}\Z")
            or (
                compiled(_BANK_AFTER).match(text.plain, match.end())
                and not text.is_other_number(start)
            )
        ):
            yield match.span()


CUSTOMS_SHAPE = r"(?<![0-9A-Za-z])[Pp][ -]?\d{0,13}"


def kr_customs_codes(text: Text) -> Iterator[Span]:
    """Find personal customs codes (개인통관고유부호): a P and twelve digits."""
    for start, end in text.number_runs:
        code = compiled(r"(?<![0-9A-Za-z])[Pp][ -]?\d{12}(?![0-9A-Za-z])")
        if end - start >= 12 and (match := code.search(text.plain, max(0, start - 2), start + 13)):
            is_korean = compiled("[가-힣]").search(text.before(start))
            if text.has_label(match.start(), "통관|customs|pccc?") or (
                is_korean and not text.is_other_number(match.start())
            ):
                yield match.span()


_SECURITY_CODE = (
    r"(?:\b(?:card.?)?(?:cv[vcn]2?|csc)|_cv[vc]"
    r"|security.?code|card.?(?:verification.?)?code|보안 ?코드)(?: on [a-z ]{3,20}(?= is))?"
)


def card_security_codes(text: Text) -> Iterator[Span]:
    """Find the three or four digits that are labelled as a card's code."""
    if text.mentions("cvv", "cvc", "cvn", "csc", "code", "보안"):
        for match in compiled(r"\d(?<![\w.-]\d)\d{2,3}(?![0-9A-Za-z]|[.-]\d)").finditer(text.plain):
            if text.follows(match.start(), _SECURITY_CODE + _NUMBER_IS):
                yield match.span()


_ID = (
    r"(?<![0-9A-Za-z])(?:[A-Z]{2} (?=\d\d ))?(?=[A-Za-z-]{0,6}\d)[0-9A-Za-z]{1,18}"
    r"(?:[ .+-]\d[0-9A-Za-z]{0,9}){0,4}(?:[ -][A-Z]\b)?(?![0-9A-Za-z])"
)
ID_SHAPE = rf"{_ID}..?"


def passports(text: Text) -> Iterator[Span]:
    """Find any country's passport number after its label."""
    if text.mentions("passport", "여권", "reisepass", "pasaporte"):
        for match in compiled(r"\b(?=[A-Za-z\d]{0,5}\d{2})[A-Za-z\d]{6,9}\b(?!-)").finditer(
            text.plain
        ):
            if text.follows(match.start(), rf"(?:passport|여권|reisepass|pasaporte){_NUMBER_IS}"):
                yield match.span()


# A label, and the Presidio recognizers of the numbers that go by it.
_NATIONAL_IDS = {
    "national insurance|nino|ni number|ni no": ("UkNino",),
    "nhs": ("Nhs",),
    "social insurance|sin": ("CaSin",),
    "itin": ("UsItin",),
    "medicare": ("UsMbi", "AuMedicare"),
    "tax file|tfn": ("AuTfn",),
    "aadhaar|aadhar": ("InAadhaar",),
    "permanent account|pan card|pan": ("InPan",),
    "nric|fin": ("SgFin",),
    "dni|nif|nie": ("EsNif", "EsNie"),
    "codice fiscale|fiscal code": ("ItFiscalCode",),
    "pesel": ("PlPesel",),
    "personnummer": ("SePersonnummer",),
    "hetu|henkilötunnus": ("FiPersonalIdentityCode",),
    "steuer id|steueridentifikationsnummer": ("DeTaxId",),
    "personalausweis|ausweisnummer": ("DeIdCard",),
    "tckn|kimlik": ("TrNationalId",),
    "nin": ("NgNin",),
}
_ANY_COUNTRY = "national id(?:entity|entification)?(?: card)?|identity card|id card|citizen id"
_ANY_COUNTRY = _ANY_COUNTRY.replace(" ", "[ _-]?")
_ID_LABELS = _ANY_COUNTRY + "|" + "|".join(_NATIONAL_IDS).replace(" ", "[ _-]?")
_FIRST_WORDS = word_set(re.sub(r" \w+|\|", " ", "|".join(_NATIONAL_IDS))) - {"ni"}
_FIRST_WORDS |= {"ni n", "ni_n", "identity", "id card", "id_card", "citizen"}


def national_ids(text: Text) -> Iterator[Span]:
    """Find labelled national ids. Where the label names a scheme, Presidio checks the number."""
    if not text.has_word(_FIRST_WORDS):
        return
    label = rf"(?<![a-z])({_ID_LABELS}){_NUMBER_IS}"
    for match in compiled(_ID).finditer(text.plain):
        if len(match[0]) < 6 or not (found := text.follows(match.start(), label)):
            continue
        if not compiled(_ANY_COUNTRY).fullmatch(found[1]):
            yield from _checked(match, found[1])
        elif len(digits_of(match[0])) > 5:
            yield match.span()


def _checked(number: re.Match[str], label: str) -> Iterator[Span]:
    for labels, kinds in _NATIONAL_IDS.items():
        if compiled(labels.replace(" ", "[ _-]?")).fullmatch(label):
            for source in map(recognizer, kinds):
                for result in source.analyze(number[0], source.supported_entities):
                    yield number.start() + result.start, number.start() + result.end
