"""Email, IP, MAC and web addresses. Each search starts from a rare character, to stay linear."""

import ipaddress
from collections.abc import Iterator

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
        name = local[0][::-1]
        name = name.rpartition("...")[2].lstrip("._+-'") or name
        if name != "git":  # The account in every SSH remote.
            sentence = compiled(_NEXT_SENTENCE).search(plain, *domain.span())
            yield at - len(name), sentence.start() if sentence else domain.end()


_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
_PORT = r"(?:22|53|80|443|\d{4,5})(?![\w.])"  # tcpdump and netstat put a dot before it.
_IPV4_END = rf"\.(?<=\d\.){_OCTET}\.{_OCTET}\.{_OCTET}(?![0-9A-Za-z]|\.(?!{_PORT})\d)"
_IPV4_START = rf"{word_start('ip addr address host server dns')}(?<!\d\.)(?!255){_OCTET}\Z"
_VERSION = (
    r"(?:(?<![a-z])(?:version|ver\.?|build|release|firmware|section|chapter|clause|article)"
    r"|버전|빌드|펌웨어|§)"
    rf"(?: is|[은는])?{JOINER}"
    r"|(?:[a-z](?<!ip)(?<!addr|host)(?<!src|dst)[=~<>]=|(?:chrome|safari|firefox|edge?|opr)/"
    r"|(?<![가-힣])제)\Z"
)
_IPV6_CORE = r":(?::|(?:[0-9A-Fa-f]{1,4}:){5})[0-9A-Fa-f:]*+(?:(?:\.\d{1,3}){3})?"
_IPV6_START = r"(?<![0-9A-Za-z])(?:[0-9A-Fa-f]{1,4}:){0,6}[0-9A-Fa-f]{0,4}\Z"
_SLICE = r"[\w\])]\[[\d:, -]{0,20}\Z"
HEX_SHAPE = rf"(?:{word_start('mac')}[0-9A-Fa-f]|[0-9:])[0-9A-Fa-f:.-]*"


def ip_addresses(text: Text) -> Iterator[Span]:
    """Find IPv4 and IPv6 addresses, but not versions, netmasks, `std::` names or slices."""
    plain = text.plain
    for rest in compiled(_IPV4_END).finditer(plain):
        first = compiled(_IPV4_START).search(plain, max(0, rest.start() - 3), rest.start())
        if first and not compiled(_VERSION).search(text.before(first.start())):
            yield first.start(), rest.end()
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
    return len(value) > 9 or any(map(str.isdigit, value))


_PAIR = "[0-9A-Fa-f]{2}"
_MAC_END = (
    rf"[:.-](?:(?<={_PAIR}[:-])(?<={word_start('mac')}...)(?<!\b{_PAIR}[:-]{_PAIR}[:-])"
    rf"(?:{_PAIR}[:-]){{4}}{_PAIR}(?![:-]{_PAIR}\b)"
    rf"|(?<=(?<![\w.]){_PAIR}{_PAIR}\.){_PAIR}{_PAIR}\.{_PAIR}{_PAIR}(?!\.{_PAIR}))(?![0-9A-Za-z])"
)


def mac_addresses(text: Text) -> Iterator[Span]:
    """Find addresses written with colons, hyphens or Cisco's dots."""
    for rest in compiled(_MAC_END).finditer(text.plain):
        start = rest.start() - (4 if rest[0][0] == "." else 2)
        value = text.plain[start : rest.end()]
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
