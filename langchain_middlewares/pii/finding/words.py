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
    beard bell berry best bill bird bishop black bloom blue bond booth brain branch bridges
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
# zxcvbn's given names are those of the United States in 1990, less those that it filed elsewhere.
_MORE_GIVEN_NAMES = word_set("""
    aarav abdullah aditya aiden akira alessandro alexander alexei alexis alfie amir amit ananya
    anders andrei anil arjun aryan astrid ayesha bjorn charlie chiara chloe daiki deepak dimitri
    divya dmitry ekaterina emeka farah fatma freya giulia hana hannah harper haruto henrik hiroshi
    hussein ibrahim igor imran irina isla jiho jin jisoo joao jordan justin kai karim katarina kenji
    khalid kwame lars layla li liam logan luca lucas lukas madison mahmoud maryam mason mateo matteo
    mehmet mei mikhail min minji minjun minsu mohammed morgan muhammad mustafa natasha neha nikita
    nikolai oleg oliver pooja priya rahul raj rajesh ravi rohan sakura samantha samir sanjay
    santiago seojun sergei sophie sunil sven svetlana takashi tariq taylor thiago vijay vikram
    vladimir wei xavier yara yuki yumi yuna yuri yusuf zainab zara zoe
""")
_MORE_SURNAMES = word_set("george henry james kim park scott thomas")
SOFTWARE = word_set("""
    ansible debian django docker elastic grafana jenkins kafka keycloak localhost mariadb minio
    minioadmin mongo mongodb mysql nginx oracle passwd postgres postgresql python rabbit rabbitmq
    redis sqlite staging tomcat ubuntu username vagrant wordpress
""")
KOREAN_WORDS = word_set("""
    가람 가을 가정 가치 강사 강의 강제 강화 거래 겨울 경기 경영 경우 경주 경찰 경호 고객 고급 고려
    고령 고용 고유 고은 고장 고정 고지 공개 공공 공급 공동 공사 공식 공유 공인 공장 공정 공지 광주
    구독 구매 구분 구성 구입 구조 구현 국가 국내 국민 국제 권고 권리 권장 권한 규정 금리 금액 금융
    금지 기간 기계 기관 기능 기록 기본 기사 기수 기술 기업 기여 기원 기재 기존 기준 기초 기타 기한
    기호 기획 김밥 김치 김포 나라 나이 남성 남은 남자 노동 노선 노인 누리 다운 단비 대기 대리 대상
    대신 대형 도구 도서 도시 도착 동기 동시 동안 동영 동의 동일 마음 명단 명시 명예 명의 명인 모두
    모든 모집 문서 문의 문자 문장 문제 문화 미래 미만 미소 미정 민간 민감 민원 바다 바람 박사 박스
    반영 반환 방문 방식 방안 방지 배경 배달 배상 배송 배우 배정 배치 백신 변경 변수 변화 보람 보상
    보수 보안 보유 보호 부모 부분 부서 사고 사랑 사업 사용 사유 사전 사진 사항 사회 상기 상담 상세
    상승 상용 상태 상호 새벽 서류 서면 서명 서버 서식 서울 선물 선배 선수 선정 선택 선호 설계 설명
    설정 설치 성공 성과 성능 성명 성별 성실 성인 성장 성적 세상 소개 소득 소리 소망 소비 소속 소식
    소원 소유 소재 소중 손님 손상 손실 손해 송금 송장 수리 수신 수정 수준 수행 승리 승인 시간 시기
    시민 시원 시작 신경 신고 신규 신분 신상 신속 신용 신원 신입 신청 신체 신호 심리 심사 아름 안내
    안심 안전 안정 양도 양식 양호 어제 여권 여름 여성 여유 여자 여행 연결 연구 연금 연기 연동 연락
    연수 연장 연체 영상 영어 영업 영역 영원 영화 예금 예비 예상 예약 예정 오늘 오래 오류 오전 오후
    용기 용도 우대 우리 우선 우수 우정 우주 우편 운영 원래 원본 원인 원하 위치 위험 유료 유리 유사
    유선 유의 유지 유형 유효 육아 윤리 은행 은혜 의사 이거 이건 이동 이런 이력 이름 이미 이번 이사
    이상 이수 이슬 이용 이유 이자 이전 이제 이체 이하 이해 이후 인기 인사 인상 인수 인원 인정 인증
    인하 일정 임대 임시 임신 임원 임의 임차 자연 자유 장기 장미 장비 장소 장애 장치 장학 재고 재미
    재정 재현 전국 전기 전달 전담 전문 전산 전세 전송 전용 전원 전자 전체 전화 정규 정기 정도 정렬
    정리 정밀 정보 정부 정산 정상 정성 정수 정식 정의 정지 정책 정확 제공 제안 제외 제출 제품 제한
    조건 조사 조언 조정 조제 조직 조치 조회 종료 주간 주거 주관 주말 주문 주민 주변 주소 주식 주요
    주의 주인 주제 주차 주치 주택 준비 준수 중요 지금 지급 지난 지도 지방 지수 지시 지식 지역 지연
    지원 지점 지정 지출 지혜 진단 진료 진술 진실 진심 진주 진행 차량 차이 창구 채무 채용 최고 최근
    최대 최소 최신 최우 최저 최종 최초 추가 추천 편의 평화 표시 표준 하기 하나 하늘 하루 한국 한글
    한도 한번 한정 해지 행복 허가 허용 현금 현대 현상 현장 현재 현지 현황 호수 홍보 황금 효과 희망
""")
"""Everyday words that are also given names, or that start like a surname."""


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
    everyday = _ALSO_WORDS.union(SOFTWARE, written[:_COMMONEST], spoken[:_COMMONEST])
    return English(
        everyday=everyday,
        known=everyday.union(written, spoken),
        given_names=_MORE_GIVEN_NAMES.union(lists["female_names"], lists["male_names"]),
        surnames=_MORE_SURNAMES.union(lists["surnames"]),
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
