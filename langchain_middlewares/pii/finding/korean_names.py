"""Korean names. Many words start like a surname, so a name needs both a cue and a name's form."""

import re
from collections.abc import Iterator

from langchain_middlewares.pii.finding.labels import KOREAN_ROLES
from langchain_middlewares.pii.finding.mentions import PARTICLE
from langchain_middlewares.pii.finding.text import Span, compiled
from langchain_middlewares.pii.finding.words import KOREAN_WORDS, word_set

_SURNAMES = (
    "김이박최정강조윤장임한오서신권황안송전홍유류고문양손배백허남심노하곽성차주우구민나진지엄채원천"
    "방공현함변염여추도소석선설마길연위표명기반라왕금옥육인맹제모탁국어은편용예경봉사부"
)
_SYLLABLES = (
    "가갑강건걸겸경계고곤관광교구국권귀규균근금기길나난남내누늘다단달담대덕도돈동두라란람랑래려련렬령례"
    "로록룡륜률리린림마만명모목무묵문미민바배백범별병보복봄봉부비빈빛사산삼상새서석선설섭성세소솔송수"
    "숙순슬승시식신실심아안애양언엄여연열엽영예오옥온완요용우욱운웅원월위유윤율은을의이익인일임자장재"
    "전정제조종주준중지진찬창채천철청초춘충치태택필하학한해향헌혁현형혜호홍화환황회효후훈휘흠흥희"
)
_TITLES = (
    "[과차부팀실국계소원회사점센]장|센터장|본부장|대표|이사|상무|전무|대리|주임|사원|책임|선임|수석"
    "|매니저|주무관|사무관|서기관|연구원|교수|박사|선생|변호사|판사|검사|간호사|의사|약사|기사"
    "|설계사|상담[사원]|심사역|복지사|세무사|담당의|경[위사감]|순경|형사"
)
_OTHERS = (
    "원고|피고인?|남편|아내|아들|딸|자녀|어머니|아버지|친구|동생|본인|성명|성함|이름|담당|저는|전"
)
_NAME = f"(?:남궁|황보|제갈|선우|[{_SURNAMES}])[가-힣]{{1,2}}"
_HONORIFIC = r" ?(?:님|씨|고객님|회원님|환자분|귀하|학생|[군양](?![가-힣]))"
_DETAILS = (
    r" ?\((?:\d{6}|0\d{1,2}-|만 ?\d|\d\d세|[남여MF][/,)]|인\)|서명|주민|생년|(?:19|20)\d\d[.-])"
    r"|,? 01\d-|, \d{6}-"
)
_AFTER = (
    rf"{_HONORIFIC}|{_DETAILS}| ?(?:{_TITLES}|드림|올림|고객|환자)|에게|한테|께"
    "|입니다|이?라고 합|인데요|이에요|예요"
)
_BEFORE = (
    rf"(?:{KOREAN_ROLES}|{_TITLES}|{_OTHERS})"
    r"(?:[인은는이가을를]|\([가-힣]{1,5}\))?(?: ?: ?| +|\()"
)
_SURNAME = f"[{_SURNAMES}](?<![가-힣].)(?:(?<=[남황제선])[궁보갈우])?"
_BEFORE_A_CUE = f"{_SURNAME}[가-힣]{{1,2}}(?={_AFTER})"
_TYPICAL = f"{_SURNAME}(?:[{_SYLLABLES}]{{2}}|(?<=[김박])[가-힣]{{2}})(?={PARTICLE}|(?![가-힣]))"
SHAPE = rf"(?<![가-힣]){_NAME}(?:{_AFTER}|{PARTICLE})?.{{0,2}}"

_ENDS_NO_NAME = "을를는의에께님씨팀과와및들된할될적별청처증료값"
_NOT_NAMES = word_set("""
    고객사 고등학 공무원 공유기 관리자 구성원 구청장 기관장 김포시 김해시 노동자 도우미 마지막
    모바일 박람회 박물관 사무실 서비스 선생님 소비자 소상공 소중한 신도시 어린이 어머니 연락처
    오프라 우체국 위원장 위원회 위하여 이메일 이벤트 이미지 임산부 임원진 임직원 장애인 정규직
    이사진 정보화 제조사 조리사 차상위 최우수 하반기 한국인 홍보관 사무소
""")


def _is_plausible(name: str) -> bool:
    """Whether nothing says that this is another word."""
    if name in _NOT_NAMES or name in KOREAN_WORDS or name[-1] in _ENDS_NO_NAME:
        return False
    if compiled(f"{KOREAN_ROLES}|{_TITLES}|{_OTHERS}").fullmatch(name):
        return False
    is_derived = (
        name[:2] in KOREAN_WORDS and name[2:] in "한자인이가은도만로시서일명용중부실장원사금비지"
    )
    return not is_derived


def _is_typical(name: str) -> bool:
    """Whether it is spelled as names are. Hardly any other word starts with 김 or 박."""
    return len(name) > 2 and (all(s in _SYLLABLES for s in name[-2:]) or name[0] in "김박")


def in_field(value: str, is_sure: bool) -> int:
    """Return the length of the name that a field's value starts with, or 0."""
    whole = re.match(r"([가-힣]{2,5}?|[가-힣] [가-힣]{2})(?:님|씨)?(?![가-힣])", value)
    name = whole[1] if whole else ""
    if is_sure and len(value) <= 4 and name and name not in _NOT_NAMES:
        return len(name) * (not re.search("없음|미상|본인|이름|성명|필수|미입력|고객", name))
    match = compiled(rf"{_NAME}(?=님|씨|{PARTICLE}|(?![가-힣]))").match(value)
    if match and _is_plausible(match[0]) and (is_sure or _is_typical(match[0])):
        return match.end()
    return 0


def in_prose(text: str) -> Iterator[Span]:
    """Find names before an honorific, a title or personal details, or after a role."""
    for match in compiled(_BEFORE_A_CUE).finditer(text):
        if _is_plausible(match[0]) and _is_name_before_cue(match):
            yield match.span()
    for match in compiled(_TYPICAL).finditer(text):
        if _starts_no_word(match[0]) and _has_role(match) and _is_plausible(match[0]):
            yield match.span()


def _has_role(name: re.Match[str]) -> bool:
    before = name.string[max(0, name.start() - 16) : name.start()]
    return bool(compiled(rf"{_BEFORE}\Z").search(before))


def _is_name_before_cue(match: re.Match[str]) -> bool:
    name, text, end = match[0], match.string, match.end()
    if len(name) == 2:
        return text.startswith((" 님", " 씨", " 고객님"), end) and name[1] in _SYLLABLES
    if compiled(rf"{_HONORIFIC}|{_DETAILS}").match(text, end):
        return _is_typical(name) or _has_role(match)
    return _is_typical(name) and (_starts_no_word(name) or _has_role(match))


def _starts_no_word(name: str) -> bool:
    """Whether one weak cue is enough: the surname is common, and begins no word here."""
    if name[:2] in KOREAN_WORDS:  # As 이수진 does.
        return name[0] in "이정최" and name[-1] in "진민훈희영준호현빈숙철환"
    if name[-1] == "하" and name[0] not in "김박이최":  # The stem of a verb.
        return False
    is_common = name[0] in _SURNAMES[:45] or len(name) == 4
    return name[0] in "김박" or (is_common and name[-1] not in "이가도로자사부시")
