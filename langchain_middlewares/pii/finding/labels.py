"""What a key, a label or a column heading says about its value, in any usual spelling."""

import re
from enum import Enum, auto
from functools import lru_cache

from langchain_middlewares._core.credentials import SECRET_LABEL


class Kind(Enum):
    """What a field holds."""

    PERSON = auto()
    """A person's name, or a part of one: `last_name`."""
    ROLE = auto()
    """Perhaps a name, or else an id or a company: `customer`."""
    NAME = auto()
    """The name of a person or of a thing. Its neighbours decide."""
    NAME_PART = auto()
    """A part of a name if a name holds it: `first`."""
    ADDRESS = auto()
    LINE = auto()
    """A part of an address if an address holds it: `line1`."""
    STREET = auto()
    """One line of an address, which need hold no number: `address2`."""
    POSTCODE = auto()
    SECRET = auto()


ROLES = (
    "customer|passenger|travell?er|patient|recipient|receiver|sender|holder|beneficiary|payee|payer"
    "|guest|applicant|candidate|employee|student|buyer|contact|member|tenant|guardian|spouse|person"
    "|attendee|subscriber|insured|caller"
)
KOREAN_ROLES = (
    "예금주|명의자|세대주|받는 ?(?:분|사람|이)|보[내낸]는? ?(?:분|사람|이)|환자|고객|회원|승객|학생"
    "|(?:신청|민원|수령|수취|수신|발신|송금|임대|임차|대리|청구|진술|신고|보증|매도|매수|의뢰)[인자]"
    "|(?:담당|주문|구매|예약|지원|보호|계약|보험|수익|가입|수검|대상|작성|대표|책임|입금|탑승|소유"
    "|배우|운전|근로|피해|참석|선정|투숙|채무|채권)자"
)
_ORDER = r"(?:first|last|middle|given|family|full|maiden|legal|real|sur|fore|nick|\b[fl])"
_KINDS = {
    Kind.SECRET: rf"(?:{SECRET_LABEL}|비밀 ?번호|비번|암호|패스워드)",
    Kind.PERSON: (
        rf"(?:{_ORDER}|(?:{ROLES}|mother|father|billing|shipping)(?: ?s)?) ?(?:names?|nm)"
        rf"|name on (?:the )?(?:card|account)|card ?holder|account holder|\bcust (?:name|nm)"
        rf"|성명|성함|실명|(?:{KOREAN_ROLES}) ?(?:명|이름)|예금주|받는 ?(?:분|사람)"
    ),
    Kind.ROLE: rf"(?:{ROLES}|attn|(?:bill|ship|sold) to|signed by)s?|{KOREAN_ROLES}|수신|담당",
    Kind.NAME: r"(?:^|\b(?:display|user|client|owner|my|your|and|the) )name|(?<![가-힣] )\b이름",
    Kind.NAME_PART: r"^(?:first|last|middle|given|family)",
    Kind.STREET: r"street(?: ?(?:address|name|line))?|addr(?:ess)? line|상세 ?주소",
    Kind.ADDRESS: r"addr(?:ess)?(?:es)?|residence|주소지?|거주지|배송지|소재지|수령지",
    Kind.POSTCODE: r"\bzip(?: ?code)?|post(?:al)? ?code|우편 ?번호",
}
STEMS = (
    f"name|nm|addr|street|residence|zip|post|pass|pw|secret|token|key|credential|attn|{ROLES}"
    "|(?:bill|ship|sold).to|signed.by|first|last|middle|given|family|line.?[123]"
    f"|성 *[명함]|실명|이 *름|주 *소|거주지|배송지|소재지|수령지"
    f"|우편|비밀|비번|암호|패스워드|수신|담당|{KOREAN_ROLES}"
)
"""Every key that has a kind holds one of these."""

_ANY_STEM = re.compile(STEMS)
_NEIGHBOURS = {
    "email": (
        r"e ?mail|phone|mobile|\btel\b|birth|\bdob\b|\bssn\b|\bage\b|gender|\bsex\b|passport|salary"
        r"|address|nationality|메일|전화|연락처|휴대폰|생년|생일|나이|성별|주민|주소"
    ),
    "price": (
        r"price|\bsku\b|\bstock\b|\bbrand\b|\bversion\b|\bcuisine\b|\brating\b|\bhours\b|\bparameters"
        r"|가격|단가|재고|평점|영업"
    ),
    "street": r"address|\baddr\b|street|\bline 1|주소|배송지",
}


def as_words(key: str) -> str:
    """Spell a key one way: `shipTo.last_name` as `ship to last name`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]+|(?<=[A-Za-z])(?=\d)", " ", key)
    joined = re.sub(r"(?<![가-힣])([가-힣]) +(?=[가-힣](?![가-힣]))", r"\1", spaced)  # `성 명`
    return " ".join(joined.lower().split())


def kind_of(key: str) -> Kind | None:
    """Return what the last words of a key name."""
    return _kind_of(key[-60:]) if _ANY_STEM.search(key[-24:].lower()) else None


@lru_cache(maxsize=1024)
def _kind_of(key: str) -> Kind | None:
    words = as_words(re.sub(r"\(.*\)|[*\"'`]|^.*[:{]", "", key))
    if re.search(r"\baddr(?:ess)? [123]\Z", words):
        return Kind.STREET
    if re.fullmatch("line [123]", words):
        return Kind.LINE
    if re.search(r"[A-Z](?<!PUBLIC)(?<!PUB)_KEY\Z", key):  # A setting such as `STRIPE_KEY`.
        return Kind.SECRET
    words = words.rstrip("0123456789 ")
    for kind, label in _KINDS.items():
        if re.search(rf"(?:{label})\Z", words):
            return kind
    return None


@lru_cache(maxsize=256)
def neighbours_among(keys: str) -> frozenset[str]:
    """Sort keys into those like `email`, which go with people, like `price`, and like `street`."""
    words = as_words(keys)
    return frozenset(name for name, like in _NEIGHBOURS.items() if re.search(like, words))
