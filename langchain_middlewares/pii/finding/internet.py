"""Email, IP, MAC and web addresses. Each search starts from a rare character, to stay linear."""

import ipaddress
import re
from collections.abc import Iterator
from itertools import chain

from langchain_middlewares.pii.finding.text import JOINER, Span, Text, compiled, word_start

# Latin, Greek and Cyrillic: scripts that put a space between an address and the next word.
_LETTER = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0300-\u052f\u1e00-\u1eff"
_LOCAL = rf"[{_LETTER}0-9._%+-]"
_DOMAIN = (
    rf"@(?:(?:[{_LETTER}0-9_-]{{1,63}}+\.|[가-힣]{{1,20}}+\.){{1,8}}"
    rf"(?:xn--[a-z0-9-]{{2,59}}|[A-Za-z]{{2,24}}+|рф|한국))"
)
_LOCAL_REVERSED = rf"(?:{_LOCAL}|'(?=[OoDd]))++|[가-힣]{{1,10}}"
_FILE_OR_VERSION = (
    r"(?i).*\.(?:png|jpe?g|gif|svg|webp|avif|service|socket|slice|timer)"  # Images, systemd units.
    r"|@v?\d+\.\d+\.\d+(?:-.*|\.tgz)"
)
_URL_PASSWORD = r"://[\w.%-]{0,64}:(?!\d+[?#,;|])[^\s/@\"']+\Z"
_NEXT_SENTENCE = r"(?<=\.com|\.net|\.org|\.edu|\.gov|.\.kr)\.[A-Z][a-z]{2,}\Z"
_USUAL_DOMAIN = (
    r"(?i)\.(?:(?!mt)[a-z]{2}|com|org|net|edu|gov|mil|int|info|biz|name|app|dev|xyz|cloud|tech|shop"
    r"|online|email|internal|local|localdomain|lan|corp|test|example|invalid|한국|xn--.*)(?:\.|\Z)"
)
_OPERAND = r"@(?:\w\d?|np|jnp|torch|tf)\.|.*\.(?:weight|bias|data|grad|values|real|mT)\Z"
EMAIL_SHAPE = (
    rf"(?:(?<!{_LOCAL})(?:{_LOCAL}|(?<=[OoDd])')+|[가-힣]{{1,10}})(?:@[{_LETTER}가-힣0-9._-]*)?"
)


def emails(text: Text) -> Iterator[Span]:
    """Find addresses under any top-level domain, private ones too."""
    plain = text.plain
    for domain in compiled(_DOMAIN).finditer(plain):
        at = domain.start()
        local = compiled(_LOCAL_REVERSED).match(plain[max(0, at - 128) : at][::-1])
        if not local or compiled(_FILE_OR_VERSION).fullmatch(domain[0]):
            continue
        if compiled(_URL_PASSWORD).search(plain, max(0, at - 128), at):
            continue  # It is a secret, which may have a stricter strategy.
        name = local[0][::-1].rpartition("...")[2].lstrip("._+-'")
        # `+@app.route` is a line of a diff, and `git` the account in every SSH remote.
        if name not in ("", "git") and not _is_matrix_product(name, domain):
            sentence = compiled(_NEXT_SENTENCE).search(plain, *domain.span())
            yield at - len(name), sentence.start() if sentence else domain.end()


def _is_matrix_product(left: str, domain: re.Match[str]) -> bool:
    """Whether this is code such as `x@self.weight`. No usual top-level domain is taken for it."""
    if compiled(r"@(?:self|cls)\.(?!(?:com|net|org)\Z)").match(domain[0]):
        return True
    if compiled(_USUAL_DOMAIN).search(domain[0]):
        return False
    is_called = domain.string.startswith(("(", "["), domain.end())
    return (
        is_called
        or bool(compiled(_OPERAND).match(domain[0]))
        or compiled(r"[A-Za-z]\d?|.*\.T").fullmatch(left) is not None
    )


_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
_PORT = r"(?:22|53|80|443|\d{4,5})(?![\w.])"  # tcpdump and netstat put a dot before it.
_IPV4_END = rf"\.(?<=\d\.){_OCTET}\.{_OCTET}\.{_OCTET}(?![0-9A-Za-z]|\.(?!{_PORT})\d)"
_IPV4_START = rf"{word_start('ip addr address host server dns')}(?<!\d\.)(?!255){_OCTET}\Z"
_VERSION = (
    r"(?:(?<![a-z])(?:version|ver\.?|build|release|firmware|section|chapter|clause|article"
    r"|versions?(?:_|__| )?(?:string|number)?|oid|rfc ?\d+,?|sec\.|table|figure)"
    r"|버전|빌드|펌웨어|§)"
    rf"(?: is|[은는])?{JOINER}"
    r"|(?:[a-z\]](?<!ip)(?<!addr|host)(?<!src|dst)(?<!address)[=~<>!]=|cu\d\d(?:==|-)|~~|(?:chrome|safari|firefox|edge?|opr)/"
    r"|(?<![가-힣])제)\Z"
)
_OID = r"2\.5\.(?:4|6|29)\.|1\.3\.(?:6\.1\Z|14\.3\Z|101\.1|132\.[01]\Z)|2\.23\.140\."
_PACKAGE = (
    r"(?:[a-z][a-z0-9]*[_.+-][\w.+-]*[a-z0-9]|lib\w+|py\w+|\w+(?:js|py))(?::[a-z]\w+)?"
    r"""(?: +\(?|": "[~^]?|@|[<>=~]=)(?:\d:)?\Z|[a-z]\d?-\Z|[^ ] \(\Z"""
    r"""|[<>~^]=? ?\Z(?<!> )(?<![-=]>)"""
)
_HOST = (
    r"(?<![a-z])(?:ip|dns|ns|db|gw|lb|vm|web|api|app|src|dst|eth|inet|to|from|via|by|at|peer|prod)"
    r"(?![a-z])|host|serv|addr|gate|node|proxy|rout|client|remote|forward|\.(?:com|net|org|io)\b"
)
_PACKAGE_SUFFIX = (
    r"(?:-(?:\d{1,3}(?![\d.])|cp\d|py\d)|[+~][a-z]"
    r"|\.(?:jar|tar|zip|whl|dist|post|dev|Final))"
)
_IPV6_CORE = r":(?::|(?:[0-9A-Fa-f]{1,4}:){5})[0-9A-Fa-f:]*+(?:(?:\.\d{1,3}){3})?"
_IPV6_START = r"(?<![0-9A-Za-z])(?:[0-9A-Fa-f]{1,4}:){0,6}[0-9A-Fa-f]{0,4}\Z"
_LOOPBACK = r"(?:::ffff:)?(?:127(?:\.\d+){3}|0\.0\.0\.0)|[0:]+:0*1?"
_MULTICAST = r"2(?:2[4-9]|3\d)\..*|(?i:ff0[1-5]):.*"
_NETWORK = r"[\d.]+\.0/(?:1?\d|2[0-4])(?!\d)|[0-9A-Fa-f:]+::/(?:[12]?\d|3[0-2])(?!\d)"
_ELAPSED_TIME = r"0\..*|\d(?:\.\d+)*\.0\d.*"  # No host is `2.10.187.088`.
_HEX_DUMP = r"(?:\w\w:){7}\w\w"
_SLICE = r"[\w\])]\[[\d:,. -]{0,20}\Z"
_STEP = r"(?!::1\Z)\d{0,3}::\d{0,3}"  # As in `x[batch, 1::2]`.
HEX_SHAPE = rf"(?:{word_start('mac')}[0-9A-Fa-f]|[0-9:])[0-9A-Fa-f:./-]*(?:{_PACKAGE_SUFFIX}.)?"


def ip_addresses(text: Text, impersonal: bool) -> Iterator[Span]:
    """Find IPv4 and IPv6 addresses. `impersonal` adds those of no one machine, such as `::1`."""
    for start, end in chain(_ipv4_addresses(text), _ipv6_addresses(text)):
        if impersonal or not _is_impersonal(text.plain, start, end):
            yield start, end


def _is_impersonal(text: str, start: int, end: int) -> bool:
    special = compiled(f"{_LOOPBACK}|{_MULTICAST}|{_HEX_DUMP}|{_ELAPSED_TIME}")
    is_special = special.fullmatch(text, start, end)
    return bool(is_special or compiled(_NETWORK).match(text, start))


def _ipv4_addresses(text: Text) -> Iterator[Span]:
    plain = text.plain
    for rest in compiled(_IPV4_END).finditer(plain):
        first = compiled(_IPV4_START).search(plain, max(0, rest.start() - 3), rest.start())
        if first and not _is_version(text, first.start(), rest.end()):
            yield first.start(), rest.end()


def _is_version(text: Text, start: int, end: int) -> bool:
    """Whether four numbers are a version, a section or an object identifier."""
    before, value = text.before(start), text.plain[start:end]
    if compiled(_VERSION).search(before):
        return True
    major, minor = map(int, value.split(".")[:2])
    if major > 30 or minor > 50:
        return False
    if major == 10:  # Far more often a private network.
        return bool(compiled(r"(?:nvidia|python|\blib)[\w.-]*(?: +|-)\Z").search(before))
    if compiled(_OID).match(value) or compiled(_PACKAGE_SUFFIX).match(text.plain, end):
        return True
    has_port = compiled(r"[:/]\d").match(text.plain, end)
    is_host = has_port or compiled(_HOST).search(" ".join(before.split()[-2:]))
    return (
        not is_host and len(set(value.split("."))) > 1 and bool(compiled(_PACKAGE).search(before))
    )


def _ipv6_addresses(text: Text) -> Iterator[Span]:
    """Leave out `std::` names and slices."""
    plain = text.plain
    for core in compiled(_IPV6_CORE).finditer(plain):
        head = compiled(_IPV6_START).search(plain, max(0, core.start() - 35), core.start())
        if not head or compiled(r"\w").match(plain, core.end()):
            continue
        value = head[0] + core[0]
        # A colon or a port may follow the address.
        for address in (value, value.rpartition(":")[0]):
            if _is_ipv6(address) and not compiled(_SLICE).search(text.before(head.start())):
                yield head.start(), head.start() + len(address)
                break


def _is_ipv6(value: str) -> bool:
    try:
        ipaddress.IPv6Address(value)
    except ValueError:
        return False
    if compiled(_STEP).fullmatch(value):
        return False
    return len(value) > 9 or any(map(str.isdigit, value))


_PAIR = "[0-9A-Fa-f]{2}"
_MAC_END = (
    rf"[:.-](?:(?<={_PAIR}[:-])(?<={word_start('mac')}...)(?<!\b{_PAIR}[:-]{_PAIR}[:-])"
    rf"(?:{_PAIR}[:-]){{4}}{_PAIR}(?![:-]{_PAIR}\b)"
    rf"|(?<=(?<![\w.]){_PAIR}{_PAIR}\.){_PAIR}{_PAIR}\.{_PAIR}{_PAIR}(?!\.{_PAIR}))(?![0-9A-Za-z])"
)


def mac_addresses(text: Text, impersonal: bool) -> Iterator[Span]:
    """Find addresses with colons, hyphens or Cisco's dots. `impersonal` adds all zeros or ones."""
    for rest in compiled(_MAC_END).finditer(text.plain):
        start = rest.start() - (4 if rest[0][0] == "." else 2)
        value = text.plain[start : rest.end()]
        if not impersonal and compiled(r"[0:.-]+|[Ff:.-]+").fullmatch(value):
            continue
        could_be_a_date = compiled(r"(?!00)[\d.]+|\d\d-(?:0[1-9]|1[0-2])-[0-3][\d-]+")
        if not could_be_a_date.fullmatch(value) or text.has_label(start, r"\bmac\b"):
            yield start, rest.end()


# Other scripts belong to a path only as a whole segment: elsewhere they are the next word.
_PATH = r"(?:[!#-&(-;=?-Z_a-z~]|(?<=[/=_-])[^\x00-\x7f]++)"
_TOP_LEVEL = r"(?:com|org|net|edu|gov|info|biz|app|dev|xyz|(?!py|js|ts|md|sh|rs|rb|go)[a-z]{2})"
_URL = (
    rf"(?i)(?:(?:https?|ftp|wss?)://(?:\[[0-9a-f:]+\]{_PATH}*+|{_PATH}++)"
    rf"|(?<![\w@.-])(?:www\.[a-z0-9]|(?:[a-z0-9-]{{1,63}}+\.){{1,8}}{_TOP_LEVEL}(?::\d+)?/){_PATH}*+)"
)
URL_SHAPE = r"(?<![A-Za-z0-9])[A-Za-z0-9](?:[!-~]|(?<=[/=_-])[^\x00-\x7f]+)*"


def urls(text: Text) -> Iterator[Span]:
    """Find URLs with a scheme, a `www.` or a path, without the punctuation after them."""
    for match in compiled(_URL).finditer(text.plain):
        url = match[0].rstrip(".,;:!?*)")
        closing = match[0].startswith(")", len(url)) and url.count("(") > url.count(")")
        yield match.start(), match.start() + len(url) + closing
