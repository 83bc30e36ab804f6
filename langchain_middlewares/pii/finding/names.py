"""People's names in Latin script: in fields, and after or before words that announce one."""

import re
from collections.abc import Iterator

from langchain_middlewares.pii.finding import korean_names
from langchain_middlewares.pii.finding.fields import FIELD_SHAPE, Field, surroundings
from langchain_middlewares.pii.finding.labels import ROLES, Kind, as_words, neighbours_among
from langchain_middlewares.pii.finding.text import Span, Text, compiled
from langchain_middlewares.pii.finding.words import english, word_set

_UPPER = "A-Z\u00c0-\u00d6\u00d8-\u00de\u0100-\u017f\u0410-\u042f"
_LETTER = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0300-\u036f\u0400-\u04ff\u1e00-\u1eff"
_REST = rf"[{_LETTER}]{{0,24}}+(?:(?:-|['’](?![a-z]{{1,2}}\b))[{_LETTER}]{{1,24}}+){{0,2}}"
_WORD = rf"(?:[{_UPPER}]\.(?= [{_UPPER}])|[{_UPPER}]{_REST})"
_PARTICLE = "(?:(?:van|von|de[rln]?|d[aiu]|dos|la|bin|al) ){0,2}"
_NAME = rf"{_WORD}(?: {_PARTICLE}{_WORD}){{0,3}}"
_ANY_CASE = rf"[{_LETTER}]{_REST}(?: [{_LETTER}]{_REST}){{0,2}}"
_IS_CODE = r"[0-9_(\[@=]|[./][A-Za-z_]"
_WHOLE_VALUE = re.compile(r"[^\W\d_]+(?:[\u0300-\u036f\s.,'’·-]{1,3}[^\W\d_]+){0,5}\.?")
_AFTER_A_VALUE = r"(?: *[(<].*|[^!-~]*|\*+)\Z"  # A note, an emoji or the end of bold type.
_KINDS = (Kind.PERSON, Kind.ROLE, Kind.NAME, Kind.NAME_PART)

_NOT_NAMES = word_set("""
    a an and anonymous any at bool but false for from here i if in is it my n name names nan no none
    not null of on optional or please redacted required so str string tbd text thanks that the there
    this to todo true undefined unknown varchar was we what who with yes you your monday tuesday
    wednesday thursday friday saturday sunday january february july september october november
    december customer team support sir madam all everyone world
""") - {"an", "to"}
_ORGANISATIONS = word_set("""
    agency airlines airport apartments bank cafe center centre city clinic club co college company
    corp corporation department foundation gmbh grill group hospital hotel inc inn institute labs
    llc ltd market plc project restaurant salon school service services shop software store street
    studio systems team theater university
""")
_PLACES_AND_PRODUCTS = word_set("""
    ada adelaide alberta alexa alexandria asia aurora austin carolina chad charlotte chelsea china
    claude cleveland columbus dakota dallas denver devon eugene florence florida geneva georgia
    helena india irving israel jordan julia kenya lincoln madison marina maya mercedes milan montana
    orlando paris raleigh regina salvador san santa savannah sierra siri sydney trinidad virginia
""")

_TITLE = r"(?:Mrs?|Ms|Miss|Mx|Dr|Prof)\.? "
_STATED = (
    r"(?:\b(?:my|his|her|their|\w+['’]s) (?:\w+ )?(?:sur)?name(?: is| was|['’]s|\? it['’]s)"
    r"|\b(?:first|last|full|maiden) name(?: is|\?)|under the name(?: of)?|\bmy name,) "
)
_RELATIVES = (
    "wife|husband|partner|son|daughter|kid|child|mother|mom|father|dad|brother|sister|friend"
    "|colleague|boss|cousin|aunt|uncle|grand[a-z]{2,8}|fianc[eé]e?"
)
_INTRODUCED = (
    rf"\b(?:i am|i['’]m|call me|myself,|(?:my|his|her|our) (?:{_RELATIVES})(?: is| was called)?,?"
    rf"|(?:{ROLES}|\w+[^l]ist|doctor|someone|man|woman) (?:named|called)) "
)
_GREETED = r"\bdear \Z"
_SIGNED = r"\b(?:regards|sincerely|cheers|best|wishes|thanks),[ \r]*\n\s{0,4}\Z"
# A full name after these need not be in any list.
_OWNED = (
    rf"\b(?:(?:booking|reservation|account|order|card|it)(?: is| was|['’]s) under|belongs to"
    rf"|(?:{ROLES}|name) to) \Z"
)
_MONEY = r"\$ ?\d|\b(?:dollars|bucks|money|funds|pay|paid|transfer|transaction|request|send|sent)"
_MENTIONED = (
    rf"\b(?:this is|it['’]s|hi|hello|hey|thanks|thank you|{ROLES}|pay|paying|send|sending|ask|tell"
    r"|remove|user|behalf of|(?:speak|spoke|talk|chat)\w* (?:to|with)"
    r"|(?:booked|reserv\w+|booking) (?:for|under)"
    r"),? \Z|\b(?:regards|sincerely|thanks|cheers|best),\s{1,4}\Z"
    rf"|(?:{_MONEY}|appointment|meeting)[^.?!\n]{{0,60}} (?:to|from|with) \Z"
)
_TRAVEL = r"\b(?:fl[iy]|train|bus|trip|travel|ticket|ship|deliver)[^.?!\n]*\Z"
_PROFESSION = (
    r" an? (?i:(?:\w+ )?(?:[a-z]+(?:ologist|iatrist|apist)|dentist|doctor|physician|nurse"
    r"|counsell?or|lawyer|patient))\b"
)
_IS = r",?(?: (?:who |s?he )?is)?"
_EMAIL = r"[<(][\w.+-]{1,40}@"
_SPEAKS_FOR_US = r", (?:your|an?|the) [\w -]{0,24}(?:assistant|agent|bot|AI)\b"
NAME_SHAPE = (
    rf"(?<![{_LETTER}]){_NAME}(?:{_IS}{_PROFESSION}"
    rf'|(?:, {_NAME})?(?: ?")? {_EMAIL}|{_SPEAKS_FOR_US}|\S)?'
    rf"|(?i:{_STATED}){_ANY_CASE}..|{korean_names.SHAPE}|{FIELD_SHAPE}"
)
_ENDS_A_CUE = word_set(f"""
    is was s name of am m me myself named called dear hi hello hey thanks you pay paying send
    sending ask tell to with for under from regards sincerely cheers best mr mrs ms miss mx dr prof
    traveler traveller grandson granddaughter grandmother grandfather fiance fiancee wishes remove
    user {ROLES.replace("|", " ")} {_RELATIVES.replace("|", " ")}
""")


def names(text: Text) -> Iterator[Span]:
    """Find names that something marks as a person's. A name with no cue is left alone."""
    for field in text.fields:
        if field.kind in _KINDS and (length := _in_field(text, field)):
            yield field.start, field.start + length
    yield from _in_prose(text)
    if not text.plain.isascii():
        yield from korean_names.in_prose(text.plain)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\s,.]+", name.lower())


def _is_known_name(name: str, *, surnames: bool = False) -> bool:
    """Whether the lists of names vouch for it: `Emma` and `Mark Jones`, but not `Mark` alone."""
    parts, lists = _words(name), english()
    if not parts or not _ORGANISATIONS.isdisjoint(parts) or parts[0] in ("san", "santa"):
        return False
    if len(parts) == 1:
        is_listed = parts[0] in lists.given_names or (surnames and parts[0] in lists.surnames)
        return is_listed and parts[0] not in lists.everyday and parts[0] not in _PLACES_AND_PRODUCTS
    if parts[0] in lists.given_names:
        is_only_a_name = parts[0] not in lists.everyday and parts[0] not in _PLACES_AND_PRODUCTS
        return (
            is_only_a_name or parts[-1] in lists.surnames or not lists.known.issuperset(parts[1:])
        )
    is_reversed = parts[1] in lists.given_names and parts[1] not in lists.everyday
    return is_reversed and (parts[0] in lists.surnames or parts[0] not in lists.known)


def _could_be_name(name: str) -> bool:
    """Whether it is more than dictionary words: `Yumi Sato`, but not `Golden Dragon`."""
    parts, lists = _words(name), english()
    if not _ORGANISATIONS.isdisjoint(parts):
        return False
    is_listed = parts[0] in lists.given_names or lists.surnames.issuperset(parts)
    return is_listed or not lists.known.issuperset(parts)


def _trimmed(name: str) -> str:
    """Cut a run of words at the first that is no part of a name."""
    kept: list[str] = []
    for word in name.split(" "):
        is_initial = bool(kept) and word in ("A", "N")
        if (word.lower() in _NOT_NAMES and not is_initial) or word.lower() in ("to", "i'm"):
            break
        kept.append(word)
    return " ".join(kept)


def _leading_name(text: str, start: int) -> str:
    """Return the capitalised words here. In text of one case, the word lists say where they end."""
    match = compiled(_NAME).match(text, start) or compiled(_ANY_CASE).match(text, start)
    if not match or compiled(_IS_CODE).match(text, match.end()):
        return ""
    name = _trimmed(match[0])
    if not name[:1].islower() and not text[max(0, start - 8) : match.end()].isupper():
        return name
    lists = english()
    kept: list[str] = []
    for word in name.split(" "):
        is_listed = word.lower() in lists.given_names or word.lower() in lists.surnames
        if not is_listed and word.lower() in (lists.everyday if kept else lists.known):
            break
        kept.append(word)
    return " ".join(kept)


def _in_field(text: Text, field: Field) -> int:
    """Return the length of the name that a field's value starts with, or 0."""
    is_sure = field.kind is Kind.PERSON
    has_personal_neighbours = False
    if field.kind is Kind.NAME_PART:
        is_sure = bool(re.search(r"(?i)name\W*\Z", surroundings(text.plain, field)[1]))
        if not is_sure:
            return 0
    if field.kind is Kind.NAME:
        keys, parent = surroundings(text.plain, field)
        neighbours = neighbours_among(keys)
        is_sure = bool(re.search(rf"(?:{ROLES}|people)s?\W*\Z", as_words(parent)))
        if "price" in neighbours and not is_sure:
            return 0
        has_personal_neighbours = "email" in neighbours
    if "가" <= field.value[0] <= "힣":
        return korean_names.in_field(field.value, is_sure or has_personal_neighbours)
    name = _name_in(field)
    if not name or name.lower() in _NOT_NAMES or "name" in _words(name):
        return 0
    if " " in name and not name.istitle() and not _could_be_name(name):  # A phrase.
        return 0
    if re.fullmatch(r"[a-z]+(?:\.\w+)+", name) and not _is_dotted_name(name):  # `os.unlink`
        return 0
    if is_sure and (field.enclosed or name[0].isupper()):
        return len(name) * _ORGANISATIONS.isdisjoint(_words(name)[1:])
    if has_personal_neighbours and (not name.islower() or _is_known_name(name)):
        return len(name) * _could_be_name(name)
    if field.kind is Kind.NAME and " " not in name:  # An agent, a tool or a package may be `Ada`.
        return len(name) * (field.key.istitle() and _is_known_name(name))
    return len(name) * _is_known_name(name, surnames=is_sure)


def _is_dotted_name(name: str) -> bool:
    """Whether a part of something like `j.rossi` is a name, and no part a class."""
    lists = english()
    parts = set(name.split(".")) - lists.everyday
    return name.islower() and bool(parts & lists.given_names or parts & lists.surnames)


def _name_in(field: Field) -> str:
    if field.enclosed:
        whole = _WHOLE_VALUE.match(field.value)
        is_whole = whole and re.match(_AFTER_A_VALUE, field.value[whole.end() :])
        return whole[0] if whole and is_whole else ""
    name = _leading_name(field.value, 0)
    if re.match(r"\w*:", field.value[len(name) :]):  # The last word is the next label.
        return name.rpartition(" ")[0]
    is_identifier = " " not in name and re.search("[a-z][A-Z]|^[A-Z]+$", name)
    return "" if is_identifier and not field.key.istitle() else name


def _in_prose(text: Text) -> Iterator[Span]:
    plain = text.plain
    for capital in compiled(rf"[{_UPPER}](?<=[a-z,.?\s]\s.)").finditer(plain):
        start = capital.start()
        backwards = plain[max(0, start - 20) : start].lower()[::-1]
        word = compiled(r"[\s,.?]{1,5}([a-z]+)").match(backwards)
        if word and word[1][::-1] in _ENDS_A_CUE and (name := _after_cue(plain, start)):
            yield start, start + len(name)
    for sign, joiner in ((_PROFESSION, _IS), (_EMAIL, ' ?"? +')):
        name_before = compiled(rf'(?<![{_LETTER}])(?:(?<="){_NAME}, )?{_NAME}(?={joiner}\Z)')
        for match in compiled(sign).finditer(plain):
            if words := name_before.search(plain, max(0, match.start() - 70), match.start()):
                yield from _before_cue(words)
    if text.mentions("name is", "name was", "name's", "name’s", "name?", "name,", "the name"):
        for cue in compiled(rf"(?i:{_STATED})(?=[a-z]|[A-Z]{{2}})").finditer(plain):
            if name := _leading_name(plain, cue.end()):
                yield cue.end(), cue.end() + len(name)


def _after_cue(text: str, start: int) -> str:
    name, before = _leading_name(text, start), text[max(0, start - 90) : start]
    if len(name) < 2 or compiled(_TITLE).match(text, start):
        return ""
    if compiled(_SPEAKS_FOR_US).match(text, start + len(name)):
        return ""
    if compiled(rf"(?<![A-Za-z] [A-Z][a-z] )\b{_TITLE}\Z").search(before[-12:]):
        is_street = re.search(r"\d+ [A-Z][\w ]+ Dr\.? \Z", before)
        return "" if is_street else name
    before = before.lower()
    if compiled(rf"{_STATED}\Z").search(before[-45:]):
        return name
    return name if _fits_its_cue(name, before) else ""


def _fits_its_cue(name: str, before: str) -> bool:
    """The weaker the cue, the more the lists of words must vouch for the name."""
    lists, nearby = english(), before[-45:]
    is_uncommon = name.lower() not in lists.everyday and not name.isupper()
    if compiled(_GREETED).search(nearby) and " " not in name and is_uncommon:
        return True
    if compiled(rf"{_INTRODUCED}\Z|{_GREETED}|{_SIGNED}").search(nearby):
        return (is_uncommon and _could_be_name(name)) or name.lower() in lists.given_names
    if compiled(_OWNED).search(nearby):
        return " " in name and _could_be_name(name)
    if not (_is_known_name(name) or _is_known_name(name, surnames="transaction" in before)):
        return False
    return bool(compiled(_MENTIONED).search(before)) and not compiled(_TRAVEL).search(before[-30:])


def _before_cue(words: re.Match[str]) -> Iterator[Span]:
    """Take the name at the end of some capitalised words, such as `Contact Jane Doe`."""
    name, lists = words[0], english()
    while " " in name and _words(name)[0] in lists.known and not _is_known_name(name):
        name = name.partition(" ")[2]
    if _is_known_name(name) or (" " in name and _could_be_name(name)):
        yield words.end() - len(name), words.end()
