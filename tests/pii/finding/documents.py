"""Made-up, model-labelled documents. `«type|value»` marks a value; nothing else is one."""

# ruff: noqa: E501

DOCUMENTS = {
    "mail": """From: "«person|Doe, Jane»" <«email|jane.doe+billing@mail.example.org»>
To: «email|ops@corp.internal»;«email|j_smith@example.co.uk», mailto:«email|A.B@EXAMPLE.COM»?subject=x
Date: Tue, 14 Jan 2025 09:15:22 +0000
Subject: Invoice 2025-000481 (PO 4500012345), $1,204.50 due 02/14/2025

Please charge «credit_card|5555 5555 5555 4444» exp 12/27, not «credit_card|3714-496353-98431».
Or wire it to «iban|FR14 2004 1010 0505 0001 3M02 606» (BIC PSSTFRPP) or «iban|NL91ABNA0417164300».
Tracking: 1Z999AA10123456784, 9400 1000 0000 0000 0000 00. We met...«email|bob@example.com».
Write to «email|amy@example.com».Thanks a lot.

Jane Doe | «address|500 Market St, Suite 1200, San Francisco, CA 94105-1234»
T: «phone_number|415.555.0132» | M: «phone_number|+1 (415) 555-0199» | F: «phone_number|(415)555-0100»
London «phone_number|+44 20 7946 0958» / Berlin «phone_number|+49 (0)30 901820»
Paris «phone_number|+33 1 42 68 53 00» / Delhi «phone_number|+91 98765 43210»
From abroad «phone_number|0044 20 7946 0958» or «phone_number|011 44 20 7946 0958».
""",
    "chat": """[10:02] sam: my ssn is «us_ssn|536 22 1234», card «credit_card|4012.8888.8888.1881»
[10:03] sam: my phone number's «phone_number|4155550132» or text «phone_number|212 555 0187»
[10:03] sam: the cell I use for work is «phone_number|6465550143», my old number was «phone_number|555-0143»
[10:04] sam: SS# «us_ssn|536221234», social: «us_ssn|219 09 9999»
[10:05] kay: call «phone_number|415/555-0132», «phone_number|415 - 555 - 0132», «phone_number|(415) 555 - 0132»
[10:05] kay: or «phone_number|415-555-0132»/«phone_number|415-555-0133» or «phone_number|415-555 0134»
[10:06] kay: card is «credit_card|4111/1111/1111/1111» or «credit_card|4111_1111_1111_1111»
[10:06] kay: or «credit_card|4111   1111   1111   1111»
[10:07] kay: my phone died after 1000000 steps
[10:08] kay: scores were 100 200 3000, pages 1123-1145, +1 to that, up +250 000 since 2019-2023
[10:08] kay: for reference: «phone_number|415-555-0132», to order «phone_number|800-555-0199», ip.addr==«ip|10.1.2.3»
[10:09] kay: Ph: «phone_number|07700 900123», Mob. «phone_number|0412 345 678»
""",
    "log": """«ip|203.0.113.9» - - [14/Jan/2025:09:15:22 +0000] "GET /v1/items/4815162342 HTTP/1.1" 200 5120
Jan 14 09:15:23 gw sshd[2211]: Failed password from «ip|198.51.100.7» port 52144 ssh2
IN=eth0 SRC=«ip|10.0.0.5» DST=«ip|10.0.0.255» LEN=60 route 192.168.0.0/16
range «ip|10.0.0.1»-«ip|10.0.0.9», IP «ip|172.16.4.2».443 > «ip|172.16.4.9».51234: Flags [S]
link/ether «mac_address|02:42:ac:11:00:02» inet6 «ip|fe80::42:acff:fe11:2»%eth0
client=«ip|2001:db8:0:0:1:0:0:1» upstream=[«ip|2001:db8::7»]:8443 took 0.004512 s
trace=4bf92f3577b34da6a3ce929d0e0e4736 span=00f067aa0ba902b7 ts=1736846122123456789
git@github.com:acme/app.git at 9fceb02, lodash@4.17.21, npm i pkg@1.2.3-beta.rc, app@v2.0.x
kernel 5.15.0-1051-azure, OID 1.3.6.1.4.1, Version=4.0.0.0, java 1.8.0_392, snowflake 1234567890123456789
user=«email|svc-deploy@prod.example.io» redis://:«secret|s3cr3tpass»@cache:6379/0
postgres://app:«secret|hunter22»@db:5432/shop
""",
    "csv": """id,name,email,phone,ssn,card,order_id,joined
1,«person|Ann Lee»,«email|ann@example.com»,«phone_number|4155550132»,«us_ssn|536221234»,«credit_card|4111111111111111»,4155550177,2024-01-15
2,"«person|Ray, Jr.»",«email|ray@example.com»,"«phone_number|2125550187»",«us_ssn|219-09-9999»,«credit_card|6011111111111117»,1234567890,2024-02-01
3,No One,,,,,,
4,«person|Bo»,«email|bo@example.com»,«phone_number|020 7946 0958»,«us_ssn|457555462»,«credit_card|3530111333300000»,5551234567,2024-03-09
""",
    "json": """{"customerPhone": "«phone_number|4155550132»", "phone_home": "«phone_number|2125550187»",
 "mobileNo": "«phone_number|07700900123»", "contact_number": "«phone_number|6465550143»",
 "userSsn": "«us_ssn|536221234»", "orderId": "415-555-0177", "created": 1736846122,
 "lat": 37.5665123, "lng": -122.4194155, "ean": "4006381333931", "imei": "490154203237518",
 "url": "https:\\/\\/x.test\\/u\\/«email|kim@example.com»", "ip": "«ip|10.1.2.3»"}
""",
    "korean mail": """보낸사람: «person|김민수»<«email|minsu.kim@example.co.kr»>
안녕하세요. 2025.01.14. 주문(주문번호 20250114-0001234) 건으로 연락드립니다.
회신은«email|help_desk@example.kr»로, 급하시면«phone_number|010.9876.5432»나 «phone_number|02-123-4567»~8로 주세요.
휴대폰 «phone_number|010 9876 5432», 사무실 «phone_number|031)123-4567», «phone_number|(051)123-4567»
해외에서는 «phone_number|+82-10-9876-5432», «phone_number|+82 (0)2 123 4567», «phone_number|+821098765432», «phone_number|82-2-123-4567»
☎«phone_number|0212345678», H.P «phone_number|010 - 9876 - 5432», 안심번호 «phone_number|0504-1234-5678»
인터넷전화 «phone_number|070-1234-5678», 수신자부담 «phone_number|080-123-4567», 대표 «phone_number|1577-1234», «phone_number|1899 1234»번
«phone_number|010/9876/5432», «phone_number|010ㅡ9876ㅡ5432», «phone_number|010·9876·5432», «phone_number|010_9876_5432», «phone_number|010~9876~5432»
«phone_number|010-98765432», «phone_number|0109876-5432», «phone_number|010.98765432», 집 «phone_number|0311234567»
1.«phone_number|010-1111-2222» 2.«phone_number|010-3333-4444» 담당자-«phone_number|010-5555-6666» 09:30 «phone_number|010-7777-8888» 14:00
입금: 국민은행 «bank_account|123456-01-123456», 신한 «bank_account|110-123-456789», 농협 «bank_account|302-1234-5678-91», 우리 «bank_account|1002-123-456789»
기업은행 «bank_account|010-123456-01-011», 카카오뱅크 «bank_account|3333-01-1234567», 금액 1,250,000원, 우편번호 06236
주문번호, 전화 «phone_number|010-2222-3333», 예전 버전 서버 «ip|10.1.2.3»
""",
    "korean form": """성명: «person|이서연»  주민등록번호: «kr_rrn|920315-2345678»  (배우자 «kr_rrn|880101 - 1234567»)
자녀 «kr_rrn|210505-3456789», 뒷자리를 가린 «kr_rrn|920315-2******», «kr_rrn|920315-2●●●●●●»
주 민 등 록 번 호 : «kr_rrn|9203152345678»
생년월일과 뒷자리 «kr_rrn|920315 2345678»이고 주민번호는 «kr_rrn|920315.2345678»
외국인등록번호 «kr_frn|850707-6123456», 거소신고번호 «kr_frn|8507075123456», «kr_frn|850707-6******»
사업자등록번호 «kr_brn|123-45-67890», 사업자 «kr_brn|2208162517», «kr_brn|220 - 81 - 62517»
법인등록번호 110111-1234567, 법인번호: 110111-7654321, 바코드 8801011234560
여권번호 «kr_passport|M98765432», 여권 «kr_passport|m123a4567», 여 권 번 호 «kr_passport|S12345678», Passport No. «kr_passport|552901447»
운전면허 «kr_driver_license|13-19-123456-01», 면허번호 «kr_driver_license|131912345601», «kr_driver_license|경기 19-123456-01»
카드 «credit_card|5555-5555-5555-4444»(유효기간 12/27), 승인번호 30012345, 송장번호 6012-3456-7890
사건번호 2024가단123456, 차량 12가3456, 건강보험증 1-2345678901, 문서번호 2025-0114-0001
접속 IP «ip|211.234.10.5»에서 MAC «mac_address|A4-5E-60-C2-11-0F»로, 앱 버전 3.2.1.0, 제3.1.2.4조
""",
    "korean table": """| 이름 | 주민번호 | 여권 | 연락처 | 사업자번호 | 송장번호 |
|---|---|---|---|---|---|
| «person|박지훈» | «kr_rrn|9001011234567» | «kr_passport|E98765432» | «phone_number|1098765432» | «kr_brn|1234567890» | 1012340000 |
| «person|최유나» | «kr_rrn|0203044234567» | «kr_passport|S55512340» | «phone_number|021234567» | «kr_brn|2148637120» | 601234567890 |

이름\t금액\t휴대전화
«person|정우성»\t1,000\t«phone_number|1012345678»
""",
}
