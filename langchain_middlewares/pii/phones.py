"""Phone numbers: international ones, the national forms of chosen regions, and labelled ones."""

import re
from collections.abc import Iterator

from langchain_middlewares.pii.numbers import digits_of
from langchain_middlewares.pii.presidio import recognizer
from langchain_middlewares.pii.text import Span, Text, compiled

_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,6})?"
_START = r"(?<![0-9+])(?<![0-9][.:-])(?<![0-9A-Za-z]-(?=[1-9]))"
_END = rf"{_EXTENSION}(?![0-9A-Za-z]|[.:-]\d)"
_GAP = r"(?: ?- ?|[ .])"
_NATIONAL = {
    "US": (
        r"(?<![A-Za-z])(?:(?:00)?1[ .-]?(?=\(|(?<=\D)))?"
        r"(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}-\d{3}-|\d{3}\.\d{3}\."
        r"|(?<!\d )[2-9]\d\d \d{3}[ -])\d{4}"
    ),
    "KR": (
        rf"(?:(?:\((?=\d+\)))?0|82[ -]0?)(?:2|[3-6][1-5]|1[016789]|[78]0|50\d?)(?:\) ?|{_GAP})"
        rf"\d{{3,4}}{_GAP}\d{{4}}|(?<![A-Za-z])01[016789][ -]?\d{{3,4}}[ -]?\d{{4}}"
        # Nationwide business numbers, except where the second half makes a range of years.
        r"|1(?:5(?:22|33|44|51|55|66|77|88|99)|6(?:00|44|6[0168]|70|88)|8(?:00|11|33|55|77|99))"
        r"-(?!1[5-9])\d{4}"
    ),
}
_GROUPS = r"(?:\(\d{1,5}\)|\d{1,15})(?:[ .-]?\(\d{1,5}\)|(?:[ .-]|(?<=\)))\d{1,12}){0,6}"
_INTERNATIONAL = (
    r"(?<![0-9])(?:\(\+\d{1,3}\)|\+ ?\d{1,15})(?:[ .-]?\(\d{1,5}\)|[ .-]?\d{1,12}+){0,7}"
)
_NOT_A_PHONE = (
    r"(?:19|20)\d\d([ .-])\d\d?\1\d\d?(?: .*)?|\d\d?([.-])\d\d?\2(?:19|20)\d\d(?: .*)?|\d+\.\d+"
    r"|\d{1,3}(?:\.\d{1,3}){3}|(?:19|20)\d\d-(?:19|20)\d\d|(?:19|20)\d\d[01]\d[0-3]\d"
    r"|\d{3}-\d\d-\d{4,5}|\d{6}-\d{7}|[1-9]\d{0,2}(?:[ .]000)+"
)
_LABEL = (
    r"(?:(?<![a-z])(?:(?:tele|cell|mobile|home|work)?phone|tel|mobile|cell|fax|whatsapp|hotline)"
    r"(?:[ _-]?(?:number|num|no))?(?: is)?|(?:desk|office|contact):"
    r"|(?:전화|연락처|휴대폰|핸드폰|팩스|콜센터|고객센터|電話|电话)"
    r" ?(?:번호|番号)?[은는가]?)\W{0,6}\Z"
)
_INVITATION = (
    r"(?<![a-z])(?:(?:call|dial|ring|text)(?: me| us)?|my number is"
    r"|(?:call|ring|reach|answer|messag|text|contact|phon)[a-z ]{0,22} (?:at|on|to)) \Z"
)
_LABEL_AFTER = r"[ -]\(?(?i:office|fax|mobile|cell|home|work)(?![A-Za-z:]| [A-Za-z])"
PHONE_SHAPE = rf"(?:\(?\+ ?)?\(?\d[\d\s().:-]*{_EXTENSION}(?:{_LABEL_AFTER}|\W)?"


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
    national = compiled(rf"{_START}(?:{forms}){_END}")
    any_number = compiled(rf"(?<![A-Za-z]){_START}(?=(?:\D{{0,2}}\d){{7}})({_GROUPS}){_END}")
    others = tuple(region for region in regions if region not in _NATIONAL)
    for run_start, run_end in text.number_runs:
        window = max(0, run_start - 3), run_end + 14
        found = []
        if "+" in plain[window[0] : run_start] and (
            match := compiled(_INTERNATIONAL).search(plain, *window)
        ):
            found += _international(text, match)
        for match in national.finditer(plain, *window):
            if match.start() < run_end and not text.is_other_number(match.start()):
                found.append(match.span())
        yield from found
        covered = {position for span in found for position in range(*span)}
        for match in any_number.finditer(plain, *window):
            if match.start() < run_end and covered.isdisjoint(range(*match.span())):
                yield from _by_label_or_plan(text, match, others)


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
    before = text.before(match.start())
    if compiled(_LABEL).search(before) or (
        (not value.isdigit() or len(value) in (10, 11))
        and (
            compiled(_INVITATION).search(before)
            or compiled(_LABEL_AFTER).match(text.plain, match.end())
        )
    ):
        yield match.span()
    elif regions and not text.is_other_number(match.start()):
        for found in recognizer("Phone", supported_regions=regions).analyze(value, []):
            yield match.start() + found.start, match.start() + found.end
