"""API keys, tokens and passwords: by the forms that their issuers publish, and by their labels."""

import re
from collections.abc import Iterator

from langchain_middlewares._core.credentials import PRIVATE_KEY, SECRET_LABEL, TOKEN
from langchain_middlewares.pii.finding.fields import FIELD_SHAPE, REACH, Field, field_at
from langchain_middlewares.pii.finding.labels import Kind, as_words, kind_of
from langchain_middlewares.pii.finding.text import MARKER, Span, Text, compiled
from langchain_middlewares.pii.finding.words import SOFTWARE, english, word_set

# These have no form of their own, so only the group, after the words that announce it, is secret.
_ANNOUNCED = (
    r"[Bb]earer (?=[A-Za-z_.~+/-]{0,40}\d)([\w.~+/-]{20,}=*)",
    r"Authorization: Basic ([A-Za-z0-9+/]{8,}=*)",
    r"(?:secret_access_key|SECRET_ACCESS_KEY|SecretAccessKey)[\\\"' :=]{1,8}([A-Za-z0-9/+]{40})",
    r"AccountKey=([A-Za-z0-9/+]{40,}=*)",
)
_URL_PASSWORD = r"://[\w.%-]{0,64}:(?![$<{*\[])([^\s/@\"']{3,128})@"
_BY_FORM = rf"(?<![A-Za-z0-9])(?:{TOKEN}|{'|'.join(_ANNOUNCED)})|{PRIVATE_KEY}|{_URL_PASSWORD}"
_STATED = (
    r"(?:[Pp]assword (?:is|was|to)|--password|(?:비밀번호|비번|패스워드)[는은가]?) [\"'`]?"
    r"(?=[!-~]{0,40}[\d!@#$%^&*])([!#-&(-_a-~]{3,128}(?<![.,;)?]))(?![자개회번분])"
)
# Keys that stand apart from their values: in Kubernetes, a Dockerfile, PHP, Python and Go.
_KEY_APART = (
    r"""(?:\b([A-Z_]{3,60}) ?["']?,?\s{1,40}["']?value ?["']?:|\bENV (\w{3,60}) """
    r"""|define\(["'](\w{3,60})["'],|\b(\w{3,60})(?:: \w{1,20} | :)=)"""
)
SECRET_SHAPE = (
    rf"{_BY_FORM}|{_STATED.partition('(?=')[0]}[!-~]*|{FIELD_SHAPE}[!-~]*"
    rf"|(?:PASS|PWD|SECRET|TOKEN|KEY)[A-Z]{{0,6}}[\s\S]{{0,{REACH}}}[!-~]*"
)

_STAND_IN = (
    r"(?i)\$\{|\$\(|\$[A-Z_]+\Z|%[s(]|\{.*\}|<.*>|\[[A-Z_]+\w*\]|.*(?:\*{3}|x{4}|\.{3}|…)"
    r"|(?:.*[ _-])?your[ _-]|[./~]+/|/[a-z]+/|https?://|(?:true|false|none|null|nil|undefined)\Z"
)
_NOT_SECRET_KEY = (
    r"\b(?:page|next|continuation|cursor|sync|cancel\w*|idempotency|pad|[be]os|unk|has|is|use|show"
    r"|first|second|last|forward|backward|render|compiler|one|single|multi|low|high|boarding) "
)
_CALL = r"[\w.:*&!?>-]*[(\[{<]"
_REFERENCE = (
    r"[*&@$!]*[A-Za-z_]\w*(?:(?:\.|->|::|\?\.)[A-Za-z_]\w*)+[!?:]?|[*&@$][A-Za-z_]+"
    r"|(?:[a-z]+\.)+[A-Z][\w$]*@[0-9a-f]{6,8}"  # As Java prints an object.
)
_OPAQUE = r"[A-Za-z0-9+/=]{16,}"
_LABEL_WORDS = word_set("credential credentials key pass passwd password pw pwd secret token")
_TYPE_NAMES = word_set("any bool boolean bytes int number optional required str string text")


def secrets(text: Text) -> Iterator[Span]:
    """Find well-known keys and tokens, passwords in connection strings, and labelled secrets."""
    # Searching the long words alone is ten times as quick, and nearly always finds nothing.
    long_words = " ".join([word for word in text.plain.split() if len(word) > 14])
    announcements = ("://", "-----begin", "bearer ", ": basic ", "access", "accountkey")
    if text.mentions(*announcements) or compiled(TOKEN).search(long_words):
        for match in compiled(_BY_FORM).finditer(text.plain):
            yield match.span(match.lastindex or 0)
    if text.mentions("password ", "비밀번호", "비번", "패스워드"):
        for match in compiled(_STATED).finditer(text.plain):
            if not compiled(_STAND_IN).match(match[1]) and not re.fullmatch(
                r"\d+[-~]\d+", match[1]
            ):
                yield match.span(1)
    yield from _labelled(text)


def _labelled(text: Text) -> Iterator[Span]:
    fields = [field for field in text.fields if field.kind is Kind.SECRET]
    if text.mentions("pass", "pwd", "secret", "token", "key"):
        fields += _set_apart(text.plain)
    read_to = 0  # A long run of `key=key=…` is read once.
    for field in sorted(fields, key=lambda field: field.start):
        if not field.enclosed and field.start < read_to:
            continue
        if compiled(MARKER).match(text.plain, field.start - 1):  # Its bracket opens no list.
            continue
        value = field.value if field.enclosed else _bare_value(text.plain, field)
        if len(value) > REACH:
            read_to = field.start + len(value)
        if text.plain[field.start - 1] == "=" and _is_in_capitals(field):
            field = _without_command(field, value)
        if _is_secret(value, field):
            yield field.start, field.start + len(value)


def _without_command(field: Field, value: str) -> Field:
    """Drop the words after a shell's `PGPASSWORD=sunshine psql`, which are no sentence."""
    return field._replace(value=value) if field.value.startswith(f"{value} ") else field


def _set_apart(text: str) -> Iterator[Field]:
    for match in compiled(_KEY_APART).finditer(text):
        key = match[match.lastindex or 0]
        if kind_of(key) is Kind.SECRET and (field := field_at(text, Kind.SECRET, key, match.end())):
            yield field


def _is_secret(value: str, field: Field) -> bool:
    """Whether the value of a secret's key is one, and not a stand-in, a name or code."""
    key = as_words(field.key)
    is_password = bool(re.search(r"(?:pass\w*|pwd?|[가-힣])[ \d]*\Z", key))
    may_be_words = is_password or key.endswith("secret")
    if len(value) < 3 or compiled(_STAND_IN).match(value):
        return False
    if re.search(rf"{_NOT_SECRET_KEY}(?:token|pass|password)\Z", key):
        return False
    if key.endswith(" key") and not re.search(rf"{SECRET_LABEL}\Z", key):  # It may be a cache's.
        return _looks_random(value) and bool(re.fullmatch(_OPAQUE, value))
    is_setting = _is_in_capitals(field) and key != "token"
    is_long_key = key.endswith("api key") and len(value) > 15 and value.isalnum()
    if not (may_be_words or is_setting or is_long_key or _looks_random(value)):
        return False
    if not field.enclosed:
        return not _is_code(value, field)
    if is_password and " " not in value and re.search(r"\d", value):
        return True
    if " " in value or not value.isascii():  # Perhaps a message or a translation.
        is_phrase = may_be_words and value.isascii() and value[0].islower()
        return is_phrase and "password" not in value and len(value.split()) < 7
    is_a_name = not re.search(r"\d", value) and key.split()[-1] in as_words(value).split()
    return not is_a_name and value.lower() not in _TYPE_NAMES


def _bare_value(text: str, field: Field) -> str:
    """Read an unquoted value, which ends at a space, or at the next pair of a query or a DSN."""
    word = compiled(r"(?:(?![&;,][A-Za-z_ ]{1,40}=|\)\]\()[!#-&(-_a-~])*").match(text, field.start)
    assert word
    value = word[0]
    if re.match(r"\d+\]", value):  # It closes a bracket round the key.
        return ""
    if value in _LABEL_WORDS and text.endswith(" = ", 0, field.start):
        return ""
    return value if _is_in_capitals(field) and "(" in value else value.rstrip(",;.)}")


def _is_in_capitals(field: Field) -> bool:
    """Whether the key is spelled as a setting, whatever comes before: `export DB_PASSWORD`."""
    return field.key.rpartition(" ")[2].isupper()


def _looks_random(value: str) -> bool:
    has_digit = re.search(r"\d", value) and re.search("[A-Za-z]", value)
    is_mixed = len(re.findall("[a-z][A-Z]", value)) > 3 and len(value) > 19
    return len(value) > 7 and " " not in value and bool(has_digit or is_mixed)


def _is_code(value: str, field: Field) -> bool:
    """Whether an unquoted value is a variable, a call or a type, or the start of a sentence."""
    is_setting = _is_in_capitals(field) and field.separator == "=" and not value.isupper()
    if re.match(_CALL, value):
        return not (_is_in_capitals(field) and value[-1] not in ")](")
    if re.fullmatch(_REFERENCE, value):
        return not (is_setting and value[-1].isdigit())
    if not re.fullmatch(r"[A-Za-z_]\w*[:?]?", value):
        is_mixed = re.search(r"\d|[A-Za-z][!@#$%^&*+]|\w-\w+-", value)
        return not is_mixed or bool(re.fullmatch(r"\d{3}|0x\w+", value))
    words, rest = as_words(value).split(), field.value[len(value) :]
    if re.search(r"\d", value):
        is_numbered = not _LABEL_WORDS.isdisjoint(words) and len(words[-1]) == 1
        is_variable = is_numbered or ("_" in value and words[-1] in _LABEL_WORDS)
        return (is_variable and not is_setting) or bool(
            re.fullmatch(r"[a-z]\d|[a-z]*(?:8|32|64|256)", value)
        )
    if rest.strip() and not re.match(r"\s+(?:#|\w+=)|[&;]\w|[\"']", rest):
        return True
    if value.lower() in _TYPE_NAMES or value[-1] in ":?" or value.isupper():
        return True
    if is_setting or (_is_in_capitals(field) and field.separator == ":" and value.islower()):
        return "_" in value and not _LABEL_WORDS.isdisjoint(words)
    if len(words) > 1 or value in field.key.lower():
        return not _looks_random(value)
    if value in SOFTWARE or value in english().passwords:
        return False
    return value.lower() in english().known or field.separator != ":"
