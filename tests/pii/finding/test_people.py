# ruff: noqa: E501
"""Names, addresses and birth dates: what gives one away, and what only looks like one."""

import pytest

from tests.pii.finding.marked import cases, remarked

NAMES = cases("""
{"first_name": "«person|Will»", "lastName": "«person|Okafor»", "plan": "Gold"}
{'FirstName': '«person|José»', 'SURNAME': '«person|García Márquez»'}
{"name": "«person|Thandiwe Nkosi»", "email": "«email|t@example.com»"}
{"passengers": [{"name": "«person|Hope Long»", "seat": "4A"}]}
{"customer": {"id": 7, "name": "«person|Oksana Hrytsenko»"}}
{"full_name": "«person|山田 太郎»", "given-name": "«person|Дмитрий»"}
{"name": {"first": "«person|Mia»", "last": "«person|Okafor»"}, "page": {"first": "Intro"}}
{"name": [{"family": "«person|Chalmers»", "given": ["«person|Peter»", "«person|James»"]}]}
{"recipient": "«person|Hannah Baker»", "passengers": ["«person|Ann Lee»", "«person|Omar Eze»"]}
<customer><lastName>«person|O'Brien»</lastName></customer>
Customer(first_name='«person|Ravi»', last_name='«person|Iyer»', tier=2)
first_name: «person|Ingrid»⏎last_name: «person|van der Berg»
Name: «person|Tunde Bakare»⏎Phone: «phone_number|415-555-0132»
**Cardholder:** «person|JANE Q DOE»
| Full name | «person|Amara Diallo» |
GET /signup?first_name=«person|Greta»&last_name=«person|Lindqvist»&plan=pro
Hi, my name is «person|Siobhán Gallagher» and my parcel is late.
my name is «person|priya raman» and i need help
MY NAME IS «person|JOHN SMITH» AND I WANT A REFUND
Hello, this is «person|Daniel Okoro» from Leeds.
I'm «person|Kwabena Mensah», and I ordered a lamp.
Hi, «person|Sarah Connor» here. Where is my order?
The booking is under «person|Marta Kowalska».
It is under the name «person|Feng».
Please add my wife «person|Noor Haddad» to the booking.
Please change the passenger to «person|Ethan Brooks».
Could you ask Dr. «person|Adeyemi» or Mrs «person|Lund»?
Dear «person|Tomasz»,⏎your order has shipped.
Best regards,⏎«person|Chidi Anagonye»
Thanks,⏎«person|Emily»
From: «person|Lena Vogt» <«email|lv@example.de»>
Send $40 to «person|Amelia» please.
I spoke with «person|Jennifer Walsh» yesterday.
The account belongs to «person|Robert Chen».
Can you remove «person|Margaret Thompson» from the reservation?
받는 분: «person|남궁민수»⏎연락처: «phone_number|010-1234-5678»
{"이름": "«person|한가을»", "전화": "«phone_number|010-1234-5678»"}
{"customerName": "«person|제갈윤»"}
성 명 : «person|오하늘»
«person|김도윤» 고객님, 주문하신 상품이 발송되었습니다.
«person|류다인»님께서 문의하신 내용입니다.
안녕하세요, «person|배수아»입니다. 환불하고 싶어요.
제 이름은 «person|송예린»이고 어제 주문했어요.
저는 «person|최준혁»이라고 합니다.
담당자 «person|문채원» 과장에게 전달했습니다.
저 «person|김민수»인데요, «person|이수진» 고객 주문 건이에요.
예금주는 «person|황보람»입니다.
받는 사람을 «person|정다은»으로 바꿔 주세요.
«person|허준» 고객님 안녕하세요.
«person|박서준» 드림
""")
NOT_NAMES = cases("""
{"name": "Mia Desk Lamp", "price": 40}
{"name": "Victoria Sponge", "sku": "A-1", "stock": 4}
{"name": "get_weather", "arguments": {"city": "Austin"}}
{"file_name": "Jane Eyre.pdf", "hostname": "Ada", "product_name": "Billy Bookcase"}
{"name": "San Francisco", "country": "US"}
{"name": "Golden Dragon", "phone": null, "cuisine": "Chinese"}
{"name": "Acme Corp", "email": null}
first_name = request.form["first_name"]
last_name: str = Field(max_length=40)
first_name = models.CharField(max_length=30)⏎last_name = row.last_name
{"first_name": "string", "last_name": null, "full_name": ""}
- name: Install Python⏎  uses: actions/setup-python@v5
Hi, I'm Looking for a flight to Charlotte from Austin.
I am Canadian, and this is Tuesday. Thanks, Team!
Dear Customer, thank you. Hello World.
The file name is Report and the column name is Total.
We flew from John Wayne Airport to Santa Barbara and stayed at the Martin Luther King Hotel.
Install Ruby Gems, then open Visual Studio and Ralph Lauren's site.
I want the Mark Levinson speakers in Royal Blue.
fname = "Called function"
대법원장이 지명하는 자와, 교육을 위하여 학생에게
정보화 담당자에게 이벤트 안내를 보냈습니다.
고객님, 배송비는 무료입니다. 선생님께 문의하세요.
이번 주 신제품입니다. 정상가입니다. 주문서입니다. 한정판입니다.
{"이름": "유기농 현미", "가격": 12000}
상품 이름: 김치찌개 밀키트
담당자 연락처와 고객 정보를 확인한 뒤 기사님께 전달합니다.
신청인 주소지 관할 구청장에게 제출합니다.
""")
ADDRESSES = cases("""
{"address1": "«address|12 Rue Cler»", "address2": "«address|Apt 4»", "city": "Paris", "zip": "«address|75007»"}
{"address": {"line1": "«address|510 Townsend»", "line2": "«address|Apt 2»", "postal_code": "«address|94103»"}}
{"shippingAddress": "«address|Keizersgracht 12, 1015 CS Amsterdam»"}
Ship it to «address|1600 Pennsylvania Ave NW, Washington, DC 20500» please.
I live at «address|221B Baker Street, London NW1 6XE».
we moved to «address|48 elm street» last week
My new address is «address|742 Evergreen Terrace, Apt 3B, Springfield, IL 62704».
my address is «address|401 alberto way #1»
my address is «address|19 maple ct apt 4, dayton, oh 45402» thanks
Send it to «address|350 5TH AVE, NEW YORK, NY 10118»
«address|77 Massachusetts Avenue⏎Cambridge, MA 02139»
Mail it to «address|P.O. Box 1142, Reno, NV 89504».
Ich wohne in der «address|Hauptstraße 5».
Address: «address|Flat 2, 14 Abbey Road, Leeds LS5 3HP»
They are located at «address|Rua Augusta, 90».
배송지를 «address|서울특별시 마포구 월드컵북로 396, 12층 1203호»로 바꿔 주세요.
«address|경기 성남시 분당구 정자동 178-1»번 건물
«address|부산 해운대구 센텀중앙로79»에 살아요.
주소는 «address|테헤란로 152»입니다.
«address|제주특별자치도 제주시 애월읍 하귀리 산 12-3»
«address|대전 유성구 대학로 99 한빛아파트 101동 1502호»로 보내 주세요.
«address|인천광역시 연수구 송도과학로16번길 13-18 (송도동)»
주소: «address|서울 종로구 세종대로 175» (우편번호: «address|03172»)
«address|서울 종로구 세종대로 175»이며, 우편번호는 «address|03172»입니다.
""")
NOT_ADDRESSES = cases("""
{"address": "0x7ffd5c3e9a10", "addr": "localhost:8080", "email_address": null}
<Node object at 0x7f3a2c1d9e50>, address: 0xDEADBEEF, bind address = db.internal
{"poem": {"line1": "Roses are 2 red"}, "city": "Reno", "zip": "89504"}
It is a 5 minute drive, 3 blocks down the road, in Seattle, WA.
We sold 2 Way Radios and 4 Hard Drive cases.
Added 1 Google Drive folder and a 2 TB Flash Drive.
서울특별시 강남구에서 행사가 열립니다. 추가로 3개를 무료로 2일 안에 보냅니다.
지하철 2호선으로 30분, 자동 3회 재시도
""")
BIRTH_DATES = cases("""
{"dob": "«birth_date|1987-04-12»", "created": "2024-04-12"}
{"dateOfBirth": "«birth_date|12/04/1987»", "BIRTH_DT": «birth_date|19870412»}
{"birthDate": "«birth_date|1987-04-12»T00:00:00Z"}
I was born on «birth_date|April 12th, 1987», and fly on May 3, 2027.
My birthday is «birth_date|12 April 1987».
D.O.B. «birth_date|12.04.87»
Date of birth (DD/MM/YYYY): «birth_date|12/04/1987»
The date of birth for my son is «birth_date|2015-06-01».
I was born in Ohio on «birth_date|3/4/1990».
생년월일은 «birth_date|1987년 4월 12일»입니다. 방문일은 2027년 1월 5일입니다.
생년월일 6자리: «birth_date|870412»
«birth_date|1987. 4. 12».생
 Birth: 2027-01-05 10:26:01.123456789 +0000
""")


@pytest.mark.parametrize("text", [*NAMES, *ADDRESSES, *BIRTH_DATES])
def test_exactly_the_marked_values_are_found(text):
    assert remarked(text) == text


@pytest.mark.parametrize("text", [*NOT_NAMES, *NOT_ADDRESSES])
def test_look_alikes_are_left(text):
    assert remarked(text) == text
