"""Whether a word that is a known name is used as one here: `Ask Will`, but not `Will you`."""

import re

from langchain_middlewares.pii.finding import words
from langchain_middlewares.pii.finding.text import Span

REACH = 24
"""How many letters after a name can bear on the answer."""

_HONORIFIC = (
    "님|씨|고객|회원|선생|환자|학생|기사|대리|과장|차장|부장|팀장|대표|군(?![가-힣])|양(?![가-힣])"
)
_TO_A_PERSON = re.compile(rf" ?(?:{_HONORIFIC})|에게|한테|께|이[가는를랑도네]|[아야](?![가-힣])")
PARTICLE = (
    "(?:[이가은는을를의과와도만로랑요인]|에게|한테|께|으로|입니|이[가-힣]|예요|에요|였|라[고는]"
    "|하고|부터|까지|보다|처럼|밖에|마저|조차|에서?)"
)
_AFTER_A_NAME = re.compile(rf"{PARTICLE}|(?![가-힣])")
_MONTH = re.compile("April|May|June|August", re.IGNORECASE)
_BEFORE_A_MONTH = re.compile(r"(?:\b(?:in|of|since|until|last|next|early|late)|\d\w{0,2}) \Z")
_SENTENCE_START = re.compile(r"(?:\A|(?<!Mr)(?<!Ms)(?<!Mrs)(?<!Dr)[.!?]\s|\n)[\s*#>\"'(-]*\Z")
_SUBJECT_OF = re.compile(
    r"['’]s\b|[,\"]|\s*\Z| (?:is|was|has|had|and|will|would|can|said|says|wants|needs|here"
    r"|[a-z]{2,}ed)\b"
)


def is_in_identifier(text: str, span: Span) -> bool:
    """Whether a word is a part of something like `mia_li_3668`, `mia.li` or `Mia92`."""
    start, end = span
    if not text[start].isascii():
        return False
    glue = "_.@-" if text[start].islower() else "_"
    before = re.search(rf"[0-9A-Za-z][{glue}]\Z|\d\Z", text[max(0, start - 2) : start])
    return bool(before or re.match(rf"[{glue}][0-9A-Za-z]|\d", text[end : end + 2]))


def is_name(text: str, span: Span) -> bool:
    """Whether the known name at `span` means the person, going by the words around it."""
    start, end = span
    name, before = text[start:end], text[max(0, start - 12) : start]
    if re.search(r"\w{3}[.!?]\s|\n", name) and not name.istitle():  # `I will. Brown is here.`
        return False
    if "가" <= name[0] <= "힣":
        return _is_korean_name(name, before, text[end : end + 5])
    if not words.is_everyday(name):
        return len(name) > 2 or not name.islower()  # Not the `li` of `<li>`.
    if name == text.strip():
        return name[0].isupper()
    if not name.istitle():
        return False
    after = text[end : end + REACH]
    if _MONTH.fullmatch(name) and (_BEFORE_A_MONTH.search(before) or re.match(r",? \d", after)):
        return False
    return not _SENTENCE_START.search(before) or bool(_SUBJECT_OF.match(after))


def _is_korean_name(name: str, before: str, after: str) -> bool:
    starts_word = not "가" <= before[-1:] <= "힣"
    is_full_name = len(name) > 2 and name.isalpha()
    if _TO_A_PERSON.match(after):
        return starts_word or is_full_name
    if words.is_everyday(name):
        return not (before or after)
    ends_word = bool(_AFTER_A_NAME.match(after))
    if is_full_name:
        return starts_word or ends_word
    return len(name.replace(" ", "")) > 2 - name.isalpha() and starts_word and ends_word
