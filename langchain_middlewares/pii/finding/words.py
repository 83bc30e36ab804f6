"""Which words are everyday words, and which are names. English comes from zxcvbn's lists."""

from functools import cache
from typing import NamedTuple

_COMMONEST = 5000


def word_set(words: str) -> frozenset[str]:
    """Split a list that is written as running text."""
    return frozenset(words.split())


# zxcvbn files each word in one list only, and these went to its names or passwords.
_ALSO_WORDS = word_set("""
    admin amber angel april archer art august autumn bacon baker ball banks barber bass beach bean
    beard bell berry best bill bird bishop black bloom blue bob bond booth brain branch bridges
    bright brooks brown buck bud burns bush butler candy carpenter case cash chance charity chase
    cherry chip christian chuck clay cliff cook cotton crane cross crystal daisy dale dawn dean demo
    don drew duke dusty earl earnest elder eve faith farmer fields fisher flowers ford forest foster
    fox frank frost fry gates gay gene ginger glass golden good grace grant gray green grey gross
    guy hale hall hardy hatch hazel herb hill holder holly honey hood hook hope horn house hunt
    hunter iris ivy jack jade jasmine jean jewel joy judge june key keys king knight lake lamb lance
    lane les lily link little lock long love lucky major manual mark marks marsh mason max may
    meadows merry miles mills min miner minor misty moody moon moss nick noble null olive page park
    parks pat patty pearl penny pierce pike pool pope porter post potter powers price prince queen
    ray read reed rice rich river rivers rob robin rock rocky rod roman root rose ruby rush rusty
    sage sandy savage sellers sharp shepherd shields short sky small snow sparks spring star steel
    sterling stone storm strong sue summer sun sunny swift test tiger user victor violet wade walker
    wall walls ward waters watts weeks wells west white will winter wise wolf wood woods worth young
""")
_SOFTWARE = word_set("""
    ansible debian django docker elastic grafana jenkins kafka keycloak localhost mariadb minio
    minioadmin mongo mongodb mysql nginx oracle passwd postgres postgresql python rabbit rabbitmq
    redis sqlite staging tomcat ubuntu username vagrant wordpress
""")
KOREAN_WORDS = word_set("""
    가람 가을 가정 가치 거래 겨울 경기 경영 경우 경주 경찰 경호 고유 고은 공유 공지 광주 구매 국민
    규정 기본 기수 기업 기여 기원 기준 기호 나라 누리 다운 단비 대기 대리 대상 대신 대형 도구 도시
    동기 동시 동안 동영 동의 동일 마음 명의 명시 명예 명인 모두 문서 문의 문자 문제 미래 미만 미소
    미정 민원 바다 바람 방문 배달 배상 배송 보람 보상 보수 보안 보유 보호 사랑 상기 상담 상세 상승
    상용 상태 상호 새벽 서명 서울 선정 선택 선호 성공 성명 성실 성인 성장 세상 소리 소망 소식 소원
    소유 수리 수신 수정 수준 수행 승리 승인 시간 시기 시민 시원 시작 신규 신용 신청 신호 아름 안내
    안전 여름 여유 연구 연기 연수 연장 영상 영어 영업 영역 영원 영화 예상 예정 오늘 오류 오전 오후
    용기 우리 우선 우수 우정 우주 운영 원인 유리 유선 유지 유형 은행 은혜 의사 이름 이상 이슬 이용
    이유 이전 이하 이해 이후 인기 인상 인수 인정 인증 인하 일정 임시 자연 자유 장미 장소 재고 재미
    재정 재현 전화 정기 정도 정리 정보 정상 정성 정수 정식 정의 정지 정확 제공 조건 조정 조회 종료
    주문 주소 주요 주의 주인 준비 준수 중요 지금 지급 지수 지시 지역 지연 지원 지정 지혜 진실 진심
    진주 진행 창구 최근 최대 최소 최신 최종 평화 하나 하늘 하루 한국 한도 해지 행복 현금 현장 현재
    호수 효과 희망
""")
"""Everyday words that are also given names, or that read as a surname and one more syllable."""


class English(NamedTuple):
    """Words in lower case."""

    everyday: frozenset[str]
    known: frozenset[str]
    given_names: frozenset[str]
    surnames: frozenset[str]
    passwords: frozenset[str]


@cache
def english() -> English:
    """Load the lists, which takes a few hundredths of a second."""
    from zxcvbn.frequency_lists import FREQUENCY_LISTS as lists  # type: ignore[import-untyped]

    written, spoken = lists["english_wikipedia"], lists["us_tv_and_film"]
    everyday = _ALSO_WORDS.union(_SOFTWARE, written[:_COMMONEST], spoken[:_COMMONEST])
    return English(
        everyday=everyday,
        known=everyday.union(written, spoken),
        given_names=frozenset(lists["female_names"] + lists["male_names"]),
        surnames=frozenset(lists["surnames"]),
        passwords=frozenset(lists["passwords"]),
    )


def is_everyday(word: str) -> bool:
    """Whether a word is likely to turn up in prose or code with its ordinary meaning."""
    return word in KOREAN_WORDS or word.lower() in english().everyday


def is_guessable(password: str) -> bool:
    """Whether a password is a mere word or a stock number, which other text may hold by chance."""
    word, lists = password.lower(), english()
    if len(word) < 4 or word in KOREAN_WORDS:
        return True
    if word.isdigit():
        return len(word) == 4 and (word in lists.passwords or word[:2] in ("19", "20"))
    return word.isalpha() and (word in lists.known or word in lists.passwords)
