"""Postal addresses: in fields, in the usual English forms, and Korean road-name and lot ones."""

import re
from collections.abc import Iterator

from langchain_middlewares.pii.finding.fields import FIELD_SHAPE, Field, surroundings
from langchain_middlewares.pii.finding.labels import Kind, as_words, neighbours_among
from langchain_middlewares.pii.finding.text import Span, Text, compiled

_CAPITAL = r"[A-ZÀ-Þ][A-Za-zÀ-ɏ'’-]{0,24}+"
_NUMBER = r"\d{1,6}(?:[-/]\d{1,5}|[A-Za-z]|bis)?"
_SURE_KINDS = "street|avenue|boulevard|road|lane|highway|parkway|ave|blvd|rd|hwy|pkwy"
_OTHER_KINDS = (
    "st|drive|dr|way|court|ct|place|pl|square|sq|circle|cir|terrace|loop|trail|ln|plaza|crescent"
    "|close|alley|expressway|freeway|turnpike|gardens|mews|broadway|quay|pike"
)
_SMALL_WORD = (
    "(?:the|an?|of|on|in|to|for|and|or|by|per|is|are|from|at|with|off|down|more|main(?= road)"
    r"|min(?:ute)?s?|hours?|days?|miles?|km|blocks?|meters?|feet|lanes?|way|new|other)\b"
)
_PART = rf"(?:\d{{1,3}}(?i:st|nd|rd|th)|(?:[NSEW]|St|Mt)\.|{_CAPITAL})"
_ANY_PART = rf"(?:{_PART}|(?!{_SMALL_WORD})[a-z]{{2,20}})"
_KIND_FIRST = "(?:[Rr]ue|Avenue|Boulevard|Calle|Via|(?:El )?Camino|Jalan)(?: (?:d[eu]s?|la))*"
_STREET = (
    rf"(?:(?:{_ANY_PART} ){{1,4}}(?i:{_SURE_KINDS})|(?:{_PART} ){{1,4}}(?i:{_OTHER_KINDS})"
    rf"|(?:{_ANY_PART} ){{1,2}}(?:St|st|Court|Drive)|Broadway|(?:Highway|Route) \d{{1,3}}"
    rf"|{_KIND_FIRST}(?: {_CAPITAL}){{1,3}})"
    r"(?<!Hard Drive|Disk Drive|Test Drive)(?<!Flash Drive|Wheel Drive)(?<!Google Drive)"
    r"(?![\w'-])(?: (?:[NS][EW]|North|South|East|West)\b)?"
)
_UNIT = (
    r"(?:\.?,? (?:(?i:apt|apartment|suite|ste|unit|floor|fl|flat|room|bldg)\.? ?#?|#) ?"
    r"(?:[A-Z]?-?\d{1,5}[A-Za-z]?|[A-Z])\b){0,2}"
)
_POSTCODE = r"\d{5}(?:-\d{4})?|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d"
_NO_TOWN = (
    r"(?:I|And|But|Please|Thanks?|The|It|We|You|They|My|Can|Is|Phone|Tel|Email|Apartment"
    r"|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)\b"
)
_TOWN_WORD = rf"(?!{_NO_TOWN})(?:{_CAPITAL}|{_POSTCODE})(?![\w:@])"
_TOWN = (
    rf"(?:\.?(?:,? |,? ?\r?\n)(?:{_CAPITAL}\.?,? ){{1,5}}(?:{_POSTCODE})\b"
    rf"(?:, {_TOWN_WORD}(?: {_TOWN_WORD})?)?"
    rf"|(?:,? {_TOWN_WORD}){{0,9}})"
)
_ENGLISH = rf"{_NUMBER},? {_STREET}{_UNIT}{_TOWN}"
_ANNOUNCEMENT = (
    r"(?:(?<!mail )(?<!IP )address(?: is| as| to)|located (?:at|in|on)|lives? (?:at|on)"
    r"|(?:ship|deliver|mail)\w{0,3} (?:it |them )?to) "
)
# After such words, a street needs no number, or else no word for a street.
_ANNOUNCED = (
    rf"{_NUMBER},? {_PART}(?: {_PART}){{0,3}}{_UNIT}{_TOWN}|{_STREET}{_UNIT}{_TOWN}"
    rf"|{_NUMBER} (?:{_ANY_PART} ){{1,3}}(?:{_OTHER_KINDS}|{_SURE_KINDS})\b{_UNIT}"
    r"(?:,?(?: [a-z]{2,20},?){1,4} \d{5}\b)?"
)
_NUMBER_LAST = (
    r"(?:Rua|Avenida|Calle|Carrer|Viale?|Piazza)(?: d[aeio]l?s?)?"
    rf"(?: {_CAPITAL}){{1,3}},? \d{{1,4}}\b"
)
_HOLDS_LINES = r"(?i)(?:address(?:es)?|shipping|billing)\W*\Z"
_BOX = r"P\.? ?O\.? ?(?:Box|BOX) \d{1,6}"
_GERMAN_END = r"(?:straße|strasse|str\.|gasse|straat|gatan) \d{1,4}[a-z]?\b"

_PROVINCE = (
    "(?:(?:서울|부산|대구|인천|광주|대전|울산|세종|제주|강원|경기|충[북남]|전[북남]|경[북남]"
    "|(?:충청|전라|경상)[남북])(?:특별자치|특별|광역)?[시도]?)"
)
_NO_DISTRICT = (
    "(?:다시|즉시|역시|반드시|동시|당시|임시|잠시|친구|청구|요구|연구|도구|가구|복구|창구|문구) "
)
_DISTRICT = f"(?!{_NO_DISTRICT})[가-힣]{{1,6}}[시군구]"
_REGION = (
    rf"(?:{_PROVINCE} ?(?:{_DISTRICT} ){{0,2}}|(?:{_DISTRICT} ){{1,2}})"
    r"(?:[가-힣\d]{1,6}[읍면동] )?"
)
_PLACE = r"[가-힣][가-힣\d·.]{0,11}(?:(?<!으)로|길|동|리|(?<=\d)가)"
_ENDS = r"(?=[이을를은는에으로입의와과가번예인]|[^가-힣\d%A-Za-z]|\Z)(?![.,:]\d)"
_LOT = rf" ?(?:\d{{1,4}}[번가-하]?길 ?)?(?:산 ?|지하 ?)?\d{{1,5}}(?:-\d{{1,4}})?(?:번지)?{_ENDS}"
_DOOR = r"(?:(?:\d{1,4}|[A-Z가나다라])동 ?)?(?:지하 ?|B)?\d{1,4}(?:층(?: ?\d{1,4}호)?|호(?!선))"
_BUILDING = r"[가-힣A-Za-z][가-힣A-Za-z\d]{1,14} "
_NEIGHBOURHOOD = r"(?: ?\([가-힣\d]{1,8}[동가](?:, ?[가-힣A-Za-z\d ]{1,20})?\))?"
_KOREAN_REST = (
    rf"{_LOT}{_NEIGHBOURHOOD}(?:,? (?:{_BUILDING}){{0,2}}?{_DOOR}|, \d{{3}}-\d{{3,4}}(?![\d-]))?"
    rf"{_NEIGHBOURHOOD}(?: ?\(우?:? ?\d{{5}}\))?"
)
_KOREAN_POSTCODE = r"우편 ?번호[는은]?[ :]{0,3}(\d{5})(?!\d)"
_FLAT = r"\d{1,4}동 ?\d{1,4}호"
ADDRESS_SHAPE = (
    rf"(?<![0-9A-Za-z])(?:{_ENGLISH}|{_ANNOUNCEMENT}(?:{_ANNOUNCED})|{_BOX}{_TOWN}"
    rf"|[A-ZÄÖÜ][a-zäöüß-]{{2,24}}{_GERMAN_END}|{_NUMBER_LAST}).?"
    rf"|{_KOREAN_POSTCODE}"
    rf"|(?<![가-힣])(?:(?:{_REGION})?{_PLACE}{_KOREAN_REST}|(?:{_BUILDING})?{_FLAT}).?|{FIELD_SHAPE}"
)


def addresses(text: Text) -> Iterator[Span]:
    """Find addresses that lead to a door. A city or a district alone is none."""
    for field in text.fields:
        is_address = field.kind in (Kind.ADDRESS, Kind.STREET, Kind.LINE, Kind.POSTCODE)
        if is_address and (length := _in_field(text.plain, field)):
            yield field.start, field.start + length
    yield from _english(text)
    if not text.plain.isascii():
        yield from _korean(text)


def _in_field(text: str, field: Field) -> int:
    """Return the length of the address that a field's value starts with, or 0."""
    value = field.value
    if field.kind is Kind.POSTCODE:
        code = compiled(rf"(?:{_POSTCODE})\b").match(value)
        has_street = "street" in neighbours_among(surroundings(text, field)[0])
        return code.end() if code and has_street else 0
    if field.kind is Kind.LINE and not re.search(_HOLDS_LINES, surroundings(text, field)[1]):
        return 0
    if re.search(
        r"mail|\b(?:ip|mac|web|memory|base|server|wallet|bind)\b|메일", as_words(field.key)
    ):
        return 0
    if not field.enclosed:
        if not value.isascii() and compiled(rf"{_PLACE}{_LOT}").search(value):
            return 0  # Its form shows better where it ends.
        value = re.split(r" [|/] |\t|  |;|[.,] \w+:|\. [A-Z][a-z]+ [a-z]|\.\Z", value)[0]
    if re.search(r"[@=<>{}\[\]_*%$\\]|://|0x|\d\.\d+\.\d|\w\(|\w:", value):
        return 0
    has_words = re.search(r"[A-ZÀ-Þ][A-Za-zÀ-ɏ]{2}|[^\x00-\u024f]{2}", value)
    if field.kind in (Kind.STREET, Kind.LINE) and field.enclosed:
        is_label = re.search("(?i)address|^street|주소|^null|^none|^string", value)
        return len(value) * bool((has_words or re.search(r"\d", value)) and not is_label)
    has_number = re.search(r"(?<![A-Za-z.-])\d", value) and " " in value
    starts_well = field.enclosed or re.match(r"[^a-z(.`]", value)
    return len(value) * bool(has_words and has_number and starts_well and len(value.split()) < 16)


def _english(text: Text) -> Iterator[Span]:
    plain = text.plain
    number_then_word = r"\d(?<![\w$#/=-]\d)(?<!\d[.,:]\d)[\d/-]*+[A-Za-z]{0,3}+,? (?=\w)"
    for number in compiled(number_then_word).finditer(plain):
        if match := compiled(_ENGLISH).match(plain, number.start()):
            yield match.span()
    for word in compiled(r" (?:is|as|to|at|in|on) (?=[\dA-Z])").finditer(plain):
        start = word.end()
        is_announced = compiled(rf"{_ANNOUNCEMENT}\Z").search(plain, max(0, start - 30), start)
        if is_announced and (match := compiled(_ANNOUNCED).match(plain, start)):
            yield match.span()
    if text.mentions("rua ", "avenida ", "calle ", "carrer ", "via ", "viale ", "piazza "):
        yield from (street.span() for street in compiled(rf"\b{_NUMBER_LAST}").finditer(plain))
    if "box " in text.lowered:
        yield from (box.span() for box in compiled(rf"\b{_BOX}{_TOWN}").finditer(plain))
    if text.mentions("straße", "strasse", "str. ", "gasse ", "straat ", "gatan "):
        for street in compiled(rf"\b[A-ZÄÖÜ][a-zäöüß-]{{2,24}}{_GERMAN_END}").finditer(plain):
            yield street.span()


def _korean(text: Text) -> Iterator[Span]:
    plain, end = text.plain, 0
    for last in compiled(r"[로길동리가](?= ?(?:산 ?|지하 ?)?\d)").finditer(plain):
        rest = compiled(_KOREAN_REST).match(plain, last.end())
        if last.start() < end or not rest:
            continue
        window = max(end, last.start() - 50), last.end()
        head = compiled(rf"(?<![가-힣])({_REGION})?{_PLACE}\Z").search(plain, *window)
        if not head:
            continue
        is_plain = re.search(r"\d[번가-하]?길 ?\d|번지|\d호", head[0] + rest[0])
        if (
            head[1]
            or is_plain
            or text.follows(head.start(), r"(?:주소|배송지|거주지)\S{0,2}\W{1,5}\Z")
        ):
            end = rest.end()
            yield head.start(), end
            if postcode := compiled(_KOREAN_POSTCODE).search(plain, end, end + 40):
                yield postcode.span(1)
    if "호" in plain:
        building = r"(?:[가-힣\d]{1,14}(?:아파트|빌라|타운|오피스텔|맨션) ?)?"
        for flat in compiled(_FLAT).finditer(plain):
            named = compiled(rf"{building}\Z").search(
                plain, max(0, flat.start() - 20), flat.start()
            )
            assert named
            yield named.start(), flat.end()
