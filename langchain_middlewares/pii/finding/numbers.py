"""Card, account and identity numbers.

Presidio's recognizers judge IBANs and Korean ids. Importing it takes over a second, so what
ordinary text is full of, such as timestamps and hashes, is settled here.
"""

import re
from collections.abc import Iterator

from langchain_middlewares.pii.finding.presidio import is_valid
from langchain_middlewares.pii.finding.text import IN_NUMBER, Span, Text, compiled, word_start

NUMBER_SHAPE = rf"\d{IN_NUMBER}*"
_START = word_start("ssn rrn frn brn")


def digits_of(value: str) -> str:
    """Drop the separators."""
    return compiled(r"\D").sub("", value)


def candidates(text: Text, form: str, shortest: int) -> Iterator[re.Match[str]]:
    """Find `form` where it is a whole number, and no part of a longer one or of a decimal."""
    pattern = compiled(
        rf"{_START}(?<!\d-)(?!(?<=\d\.)\d++(?![ -]\d))(?:{form})(?![0-9A-Za-z]|[.-]\d)"
    )
    for start, end in text.number_runs:
        if end - start >= shortest:
            for match in pattern.finditer(text.plain, start, end + 1):
                if not is_in_uuid(text.plain, match.start()):
                    yield match
    for cell in text.glued_cells:
        if whole := compiled(form).fullmatch(text.plain, *cell):
            yield whole


def is_in_uuid(text: str, position: int) -> bool:
    """Whether these digits are a piece of a UUID."""
    if text.count("-", max(0, position - 30), position + 36) < 4:
        return False
    nearby = compiled(_UUID).finditer(text, max(0, position - 30), position + 36)
    return any(uuid.start() <= position < uuid.end() for uuid in nearby)


def is_among_numbers(text: str, start: int, end: int, most: int = 0) -> bool:
    """Whether groups with spaces between them are some columns of a longer row of numbers."""
    if not compiled(r"\d+(?:\s+\d+)+").fullmatch(text, start, end):
        return False
    column = r"(?:[ \t]+(?:[\dA-Fa-f]{4}\b|[\d.:-]*\d[\d.]*))*"  # Hexadecimal ones too.
    before = compiled(column).match(text[max(0, start - 30) : start][::-1])
    after = compiled(column).match(text, end, end + 30)
    assert before
    assert after
    return len(before[0].split()) + len(after[0].split()) > most


_GAP = r"(?: ?[./_·-]\s?|\s{1,4})"
_CARD_FORMS = (
    rf"\d{{4}}(?:{_GAP}?\d{{4}}){{3}}",
    rf"\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}",
    rf"(?:\d{{4}}{_GAP}){{4}}\d{{1,3}}",
    rf"(?:\d{{4}}{_GAP}){{3}}\d{{1,3}}",
    r"\d{12,19}",
)
_CARD_START = word_start("card visa amex") + r"(?!(?<=\d\.)\d{5})(?=\d{12}|\d{4,8}\D{1,4}\d{4})\d"
_UUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
CARD_SHAPE = rf"{NUMBER_SHAPE}|(?<![0-9A-Za-z]){_UUID}"
_ISSUED = (
    r"4\d{12}|(?:[3-6]\d|2[2-7]|8[12]|94)\d{14}|(?:4\d|35|6[0-9])\d{17}"
    r"|(?:3[47]\d\d|2131|1800)\d{11}|3[0689]\d{12}"
)
_CARD_LABEL = (
    r"(?<![a-z])(?:(?:credit|debit)?card|visa|master ?card|amex|maestro|pan)(?![a-z])"
    r"|(?<![a-z0-9-])cc(?![a-z0-9-])|cardn|카드|カード|卡"
)


def credit_cards(text: Text) -> Iterator[Span]:
    """Find numbers that pass Luhn's check under an issuer's prefix, or that are labelled."""
    for run_start, run_end in text.number_runs:
        if run_end - run_start < 12:
            continue
        # A number may stand next to a card, so every group is tried as its first.
        starts = compiled(_CARD_START).finditer(text.plain, run_start, run_end)
        found = [card for start in starts for card in _cards_at(text, start.start())]
        for index, (sure, (start, end)) in enumerate(found):
            nearby = found[max(0, index - 8) : index + 8]
            if sure or not any(s and left < end and start < right for s, (left, right) in nearby):
                yield start, end


def _cards_at(text: Text, start: int) -> Iterator[tuple[bool, Span]]:
    """Yield each reading of the digits here, and whether it is surely a card."""
    plain = text.plain
    for form in _CARD_FORMS:
        if not (match := compiled(rf"{form}(?![0-9A-Za-z])").match(plain, start)):
            continue
        if is_in_uuid(plain, start):
            return
        if _is_part_of_a_log(text, match) and not text.has_label(start, _CARD_LABEL):
            continue
        digits = digits_of(match[0])
        issued = compiled(_ISSUED).fullmatch(digits)
        in_fours = len(digits) == 16 and len(match[0]) > 16 and digits[:2] not in ("19", "20")
        if issued and _passes_luhn(digits):
            if len(digits) in (15, 16) or not text.is_other_number(start):
                yield True, match.span()
            return
        if text.has_label(start, _CARD_LABEL):
            mistyped = (issued and len(digits) > 13) or in_fours
            if mistyped or (digits[0] != "1" and _passes_luhn(digits)):
                yield False, match.span()
        elif in_fours and not text.is_other_number(start) and _passes_luhn(digits):
            yield False, match.span()


def _passes_luhn(digits: str) -> bool:
    doubled = "".join(str(2 * int(digit)) for digit in digits[-2::-2])
    return sum(map(int, digits[::-2] + doubled)) % 10 == 0


def _is_part_of_a_log(text: Text, match: re.Match[str]) -> bool:
    """Whether these digits are an id such as `blk_-49…`, decimals, or columns of numbers."""
    plain, (start, end) = text.plain, match.span()
    if match[0].isdigit():
        is_glued = compiled(r"(?:_-?|[0-9A-Za-z]-|[ =]-)\Z").search(plain, max(0, start - 2), start)
        is_id = compiled(r"(?:(?<![a-z])id|size|bytes|offset|hash|seed)\W{1,4}\Z").search(
            text.before(start)
        )
        is_unusual = len(match[0]) not in (15, 16)
        is_decimal = compiled(r"\.\d").match(plain, end)
        is_block = plain.endswith(("_-", "blk_"), 0, start)
        return bool((is_unusual and (is_glued or is_id or is_decimal)) or is_block)
    gaps = set(compiled(r"[./_·-]|\s+").findall(match[0]))
    has_decimals = "." in gaps and len(gaps) > 1
    return has_decimals or is_among_numbers(plain, start, end, most=3)


IBAN_SHAPE = r"(?<![0-9A-Za-z])(?i:iban)?[A-Za-z]{2}\d\d(?:[ -]?[0-9A-Za-z]){0,31}"
_IBAN_REST = (
    rf"\d(?<=[A-Za-z]{{2}}\d)(?<={word_start('iban')}...)"
    r"(?=(\d(?:[ -]?[0-9A-Za-z]{4}){2,7}(?:[ -]?[0-9A-Za-z]{1,4})?)(?![0-9A-Za-z]))"
)


def ibans(text: Text) -> Iterator[Span]:
    """Find account numbers that have their country's form and check digits."""
    for rest in compiled(_IBAN_REST).finditer(text.plain):
        start = rest.start() - 2
        value = text.plain[start : rest.end(1)].upper()
        while len(value) >= 15:
            if _has_iban_check_digits(value) and is_valid("Iban", value, exact_match=True):
                yield start, start + len(value)
                break
            value = value[: max(value.rfind(" "), value.rfind("-"), 0)]


def _has_iban_check_digits(value: str) -> bool:
    rotated = filter(str.isalnum, value[4:] + value[:4])
    return int("".join(str(int(character, 36)) for character in rotated)) % 97 == 1


_NEVER_ISSUED_SSN = r"(?:000|666)-.*|.*-00-.*|.*-0000|(\d)(?:-?\1)+"
_SSN_LABEL = r"(?<![a-z])(?:ssn|ss ?#|social(?:.?sec|:| is))|사회보장"


def us_ssns(text: Text) -> Iterator[Span]:
    """Find Social Security numbers. Without hyphens, one needs a label."""
    for match in candidates(text, r"\d{3}([ .-]?)\d\d\1\d{4}", 9):
        if text.has_label(match.start(), _SSN_LABEL) or (
            match[1] == "-"
            and not text.is_other_number(match.start())
            and not compiled(_NEVER_ISSUED_SSN).fullmatch(match[0])
        ):
            yield match.span()
    for cell in text.tables.cells:  # A spreadsheet may take one for a quantity.
        is_grouped = compiled(r"\d{3}([,. ])\d{3}\1\d{3}").fullmatch(text.plain, *cell[:2])
        if is_grouped and text.has_label(cell.start, _SSN_LABEL):
            yield cell.start, cell.end


_BIRTH_DATE = r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_REGISTRATION_LABEL = r"주민|외국인|거소|생년월일|신분증|(?<![a-z])[rf]rn|resident|foreigner|alien"
_MASK = "[*xX#●○•■]"
REGISTRATION_SHAPE = rf"{NUMBER_SHAPE}{_MASK}{{0,9}}"


def _registration_numbers(text: Text, seventh_digit: str, kind: str) -> Iterator[Span]:
    # A masked number still gives the date of birth and the sex.
    masked = compiled(rf"(?<![0-9A-Za-z]){_BIRTH_DATE} ?- ?{seventh_digit}{_MASK}{{6,8}}")
    for start, end in text.number_runs:
        if end - start >= 8 and (match := masked.search(text.plain, max(start, end - 10), end + 8)):
            yield match.span()
    # Numbers issued since October 2020 have no check digit, so the hyphenated form is enough.
    for match in candidates(text, rf"\d{{6}}( ?[-./_] ?| ?){seventh_digit}\d{{6}}", 13):
        if text.has_label(match.start(), _REGISTRATION_LABEL):
            yield match.span()
        elif compiled(_BIRTH_DATE).match(match[0]) and not text.is_other_number(match.start()):
            timestamp = compiled(r"1[2-9]\d{11}").match(match[0])
            if "-" in match[1] or (not timestamp and is_valid(kind, digits_of(match[0]))):
                yield match.span()


def kr_rrns(text: Text) -> Iterator[Span]:
    """Find Korean resident registration numbers."""
    return _registration_numbers(text, "[1-4]", "KrRrn")


def kr_frns(text: Text) -> Iterator[Span]:
    """Find Korean foreigner registration numbers."""
    return _registration_numbers(text, "[5-8]", "KrFrn")


def kr_brns(text: Text) -> Iterator[Span]:
    """Find Korean business registration numbers."""
    for match in candidates(text, r"\d{3}( - |[ .-]?)\d\d\1\d{5}", 10):
        label = r"사업자|(?<![a-z])brn|business.?reg" + ("|등록번호" if match[1] else "")
        if text.has_label(match.start(), label) or (
            "-" in match[1]
            and not text.is_other_number(match.start())
            and is_valid("KrBrn", digits_of(match[0]))
        ):
            yield match.span()


_REGION = "(?:서울|부산|경기|강원|충북|충남|전북|전남|경북|경남|제주|대구|인천|광주|대전|울산)"
LICENSE_SHAPE = rf"(?:{_REGION}[ -]?)?{NUMBER_SHAPE}"


def kr_driver_licenses(text: Text) -> Iterator[Span]:
    """Find Korean licence numbers, whose region is two digits or, on older ones, a name."""
    for match in candidates(text, r"(\d\d[ -]?)?\d\d([ -]?)\d{6}\2\d\d", 10):
        start, end = match.span()
        region = compiled(rf"{_REGION}[ -]?\Z").search(text.plain, max(0, start - 3), start)
        labelled = text.has_label(start, r"면허|driver|driving")
        if region and (match[2] or labelled):
            yield region.start(), end
        elif (labelled and (match[1] or match[2])) or (
            match[0].count("-") == 3
            and not text.is_other_number(start)
            and is_valid("KrDriverLicense", match[0])
        ):
            yield start, end
    for match in candidates(text, r"\d\d(?:-\d{2,7}){3,5}", 12):  # Grouped in some other way.
        if text.follows(match.start(), r"면허증? ?(?:번호)?[은는]?\W{0,4}\Z"):
            yield match.span()


PASSPORT_SHAPE = rf"(?<![0-9A-Za-z])[A-Za-z]{{1,2}}\d[0-9A-Za-z]{{0,8}}(?:-\d?)?|{NUMBER_SHAPE}"
_PASSPORT_DIGITS = r"\d(?<=[A-Za-z]\d)(?:\d{6,7}|\d\d[A-Za-z]\d{4})(?![0-9A-Za-z]|-\d)"
_UNMISTAKABLE_PASSPORT = rf"(?i)[MSROD]\d{{3}}[A-Z]\d{{4}}|M(?!20{_BIRTH_DATE})\d{{8}}"


def kr_passports(text: Text) -> Iterator[Span]:
    """Find Korean passport numbers, and others that are labelled as passports."""
    plain = text.plain
    for match in candidates(text, r"\d{9}", 9):
        if text.follows(
            match.start(), r"(?:여권|passport)(?:[ _]?(?:number|no))?(?: is)?\W{0,8}\Z"
        ):
            yield match.span()
    for digits in compiled(_PASSPORT_DIGITS).finditer(plain):
        head = compiled(r"(?<![0-9A-Za-z])[A-Za-z]{1,2}\Z")
        if letters := head.search(plain, max(0, digits.start() - 2), digits.start()):
            start = letters.start()
            if text.has_label(start, "여권|passport") or (
                compiled(_UNMISTAKABLE_PASSPORT).fullmatch(plain, start, digits.end())
                and not compiled("[0-9a-f]+").fullmatch(plain, start, digits.end())
                and not text.is_other_number(start)
            ):
                yield start, digits.end()
