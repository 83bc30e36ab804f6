"""Phone numbers: international ones, the national forms of chosen regions, and labelled ones."""

import re
from collections.abc import Iterator

from langchain_middlewares.pii.finding.numbers import digits_of, is_among_numbers, is_in_uuid
from langchain_middlewares.pii.finding.presidio import recognizer
from langchain_middlewares.pii.finding.text import IN_NUMBER, Span, Text, compiled, word_start

_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,6})?"
_START = (
    r"(?<![0-9+])(?<![0-9][.:](?!01\d-))(?<![0-9]-)"
    r"(?:(?<![A-Za-z]-(?=[1-9]))|(?<=(?i:hone|cell|bile)-)|(?<=(?i:tel|fax)-))"
)
_WORD_START = word_start("tel fax phone cell mobile call")
_END = rf"{_EXTENSION}(?![0-9A-Za-z]|[.:-]\d)"
_GAP = r"(?: ?- ?|[ .])"
_ANY_GAP = r"(?: ?[-./_~·] ?| {0,2})"
_NATIONAL = {
    "US": (
        rf"{_WORD_START}(?:(?:00)?1[ .-]?(?=\(|(?<=\D)))?"
        rf"(?:\(\d{{3}}\)[ .-]?\d{{3}}{_GAP}?|\d{{3}}-\d{{3}}-|\d{{3}}\.\d{{3}}\."
        rf"|(?<!\d )[2-9]\d\d(?:{_GAP}|/)[2-9]\d\d(?: ?- ?| ))\d{{4}}"
    ),
    "KR": (
        rf"(?:(?:\((?=\d+\)))?0|82[ -]0?)(?:2|[3-6][1-5]|1[016789]|[78]0|50\d?)(?:\)[ -]?|{_GAP})"
        rf"\d{{3,4}}{_GAP}\d{{4}}"
        rf"|{_WORD_START}(?:0|82)1[016789]{_ANY_GAP}\d{{3,4}}{_ANY_GAP}\d{{4}}"
        # Nationwide business numbers, except where the second half makes a range of years.
        r"|1(?:5(?:22|33|44|51|55|66|77|88|99)|6(?:00|44|6[0168]|70|88)|8(?:00|11|33|55|77|99))"
        r"-(?!1[5-9])\d{4}"
    ),
}
_KR_LANDLINE = r"0(?:2|3[1-3]|4[1-4]|5[1-5]|6[1-4]|70)[ -]?[1-9]\d{6,7}|1[568]([1-9])\1 \d{4}"
_GROUPS = r"(?:\(\d{1,5}\)|\d{1,15})(?:[ .-]?\(\d{1,5}\)|(?:[ .-]|(?<=\)))\d{1,12}){0,6}"
_INTERNATIONAL = (
    r"(?<![0-9])(?:\(\+\d{1,3}\)|\+ ?\d{1,15})(?:[ .-]?\(\d{1,5}\)|[ .-]?\d{1,12}+){0,7}"
)
_SEVEN_DIGITS = r"(?=[\d(])(?=(?:\D{0,2}\d){7})"
_NOT_A_PHONE = (
    r"(?:19|20)\d\d([ .-])\d\d?\1\d\d?(?: .*)?|\d\d?([.-])\d\d?\2(?:19|20)\d\d(?: .*)?|\d+\.\d+"
    r"|\d{1,3}(?:\.\d{1,3}){3}|(?:19|20)\d\d-(?:19|20)\d\d|(?:19|20)\d\d[01]\d[0-3]\d"
    r"|\d{3}-\d\d-\d{4,5}|\d{6}-\d{7}|[1-9]\d{0,2}(?:[ .]000)+"
)
_PHONE = (
    r"(?<![a-z])(?:(?:tele|cell|mobile|home|work)?phone|tel|mobile|cell|fax|whats ?app|hotline)"
)
_LABEL = (
    rf"(?:(?:{_PHONE}|(?<![a-z])(?:ph|mob|h\.?p)(?=[.:]))s?(?:[ _-]?(?:number|num|no|\d))?(?: is)?"
    r"|(?:desk|office|contact):|contact[ _-]?(?:number|no)|[☎☏📞📱]"
    r"|(?:전화|연락처|휴대폰|핸드폰|팩스|콜센터|고객센터|電話|电话)"
    r" ?(?:번호|番号)?[은는가]?)\W{0,6}\Z"
)
_INVITATION = (
    r"(?<![a-z])(?:(?:call|dial|ring|te?xt)(?: me| us)?|"
    r"(?:my|his|her) (?:\w+ )?number(?: is| was|'s)"
    r"|(?:call|ring|reach|answer|messag|text|contact|phon)[a-z ]{0,22} (?:at|on|to)) \Z"
    rf"""|{_PHONE}(?:[a-z ']{{1,22}}(?: is| was|'s|:) |[ _-](?:home|work|main|alt)\W{{0,6}})\Z"""
)
# A quick search, which spares most numbers the two above.
_IN_EVERY_CUE = (
    r"ph|tel|mob|cell|fax|whats|hotline|h\.?p|desk|office|contact|call|dial|ring|te?xt|number"
    r"|reach|answer|messag|[^\0-\x7f]"
)
_LABEL_AFTER = r"[ -]\(?(?i:office|fax|mobile|cell|home|work)(?![A-Za-z:]| [A-Za-z])"
PHONE_SHAPE = rf"(?:\(?\+ ?)?\(?\d(?:{IN_NUMBER}|:)*{_EXTENSION}(?:{_LABEL_AFTER}|\W)?"


def check_regions(regions: tuple[str, ...]) -> None:
    """Require ISO country codes."""
    if others := set(regions) - set(_NATIONAL):
        import phonenumbers

        if unknown := others - phonenumbers.SUPPORTED_REGIONS:
            raise ValueError(f"phone_regions takes codes such as 'GB', got {sorted(unknown)}")


def phone_numbers(text: Text, regions: tuple[str, ...]) -> Iterator[Span]:
    """Find numbers. The spans may overlap."""
    plain = text.plain
    forms = "|".join(_NATIONAL[region] for region in regions if region in _NATIONAL) or "(?!)"
    national = compiled(rf"(?=[\d(]){_START}(?:{forms}){_END}")
    any_number = compiled(rf"{_SEVEN_DIGITS}{_WORD_START}{_START}({_GROUPS}){_END}")
    for run_start, run_end in text.number_runs:
        window = max(0, run_start - 3), run_end + 14
        found = []
        if "+" in plain[window[0] : run_start] and (
            match := compiled(_INTERNATIONAL).search(plain, *window)
        ):
            found += _international(text, match)
        for match in national.finditer(plain, *window):
            if match.start() < run_end and not _is_other_number(text, match):
                found.append(match.span())
        yield from found
        if found and found[0][0] <= run_start and not digits_of(plain[found[0][1] : run_end]):
            continue
        covered = bytearray(window[1] - window[0])
        for start, end in found:
            covered[start - window[0] : end - window[0]] = b"\1" * (end - start)
        for match in any_number.finditer(plain, *window):
            start, end = match.span()
            if start < run_end and not any(covered[start - window[0] : end - window[0]]):
                yield from _by_label_or_plan(text, match, regions)
    for cell in text.glued_cells:
        if whole := compiled(f"({_GROUPS})").fullmatch(plain, *cell):
            yield from _by_label_or_plan(text, whole, regions)


def _is_other_number(text: Text, match: re.Match[str]) -> bool:
    """Whether a number of a national form is something else: an order, an id or some columns."""
    start, end = match.span()
    if text.is_other_number(start) or is_in_uuid(text.plain, start):
        return True
    if not compiled(r"[2-9]\d\d \d{3} \d{4}").fullmatch(match[0]):
        return False
    import phonenumbers

    is_assigned = phonenumbers.is_valid_number(phonenumbers.parse(match[0], "US"))
    return is_among_numbers(text.plain, start, end, most=1) or not (
        is_assigned or "555" in match[0]
    )


def _international(text: Text, match: re.Match[str]) -> list[Span]:
    """Take the groups that make a valid number, or else one of a possible length."""
    import phonenumbers

    if compiled(r"\+ ?\d+\.\d{1,8}(?![\d.])|\+ \d+\Z").match(match[0]):  # A signed quantity.
        return []
    readings = []
    for group in compiled(r"\d+").finditer(text.plain, *match.span()):
        digits = digits_of(text.plain[match.start() : group.end()])
        if 8 <= len(digits) <= 16:
            try:
                number = phonenumbers.parse(f"+{digits}")
            except phonenumbers.NumberParseException:
                continue
            if phonenumbers.is_possible_number(number):
                valid = phonenumbers.is_valid_number(number)
                if valid or len(digits) > 9:
                    readings.append((valid, group.end()))
    if readings:
        extension = compiled(_EXTENSION).match(text.plain, max(readings)[1])
        assert extension
        return [(match.start(), extension.end())]
    return [match.span()] if compiled(_LABEL).search(text.before(match.start())) else []


def _by_label_or_plan(text: Text, match: re.Match[str], regions: tuple[str, ...]) -> Iterator[Span]:
    value = match[1]
    if compiled(_NOT_A_PHONE).fullmatch(value) or not 7 <= len(digits_of(value)) <= 15:
        return
    start = match.start()
    if _is_labelled(text, match):
        yield match.span()
    elif _is_dialled_abroad(value) or (
        "KR" in regions
        and compiled(_KR_LANDLINE).fullmatch(value)
        and compiled("[가-힣]").search(text.before(start))  # Elsewhere, more likely a padded id.
    ):
        if not text.is_other_number(start):
            yield match.span()
    elif (others := tuple(r for r in regions if r not in _NATIONAL)) and not text.is_other_number(
        start
    ):
        for found in recognizer("Phone", supported_regions=others).analyze(value, []):
            yield start + found.start, start + found.end


def _is_labelled(text: Text, match: re.Match[str]) -> bool:
    value, start = match[1], match.start()
    has_cue = text.follows(start, _IN_EVERY_CUE)
    if has_cue and text.follows(start, _LABEL):
        return True
    if value.isdigit() and len(value) not in (10, 11):
        return False
    if has_cue and text.follows(start, _INVITATION):
        return True
    return bool(compiled(_LABEL_AFTER).match(text.plain, match.end()))


def _is_dialled_abroad(value: str) -> bool:
    """Whether this is a valid international number with an exit code in place of the plus."""
    if not (number := compiled(r"(?:00 ?|011[ -])([1-9]\d{0,2}[ -].*)").fullmatch(value)):
        return False
    import phonenumbers

    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(f"+{number[1]}"))
    except phonenumbers.NumberParseException:
        return False
