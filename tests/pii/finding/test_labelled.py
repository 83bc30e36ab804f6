"""Numbers and secrets that only a label gives away."""

import pytest

from tests.pii.finding.marked import cases, remarked

NUMBERS = cases("""
환불은 신한은행 «bank_account|110-123-456789»로 부탁드립니다.
계좌번호: «bank_account|3333011234567» (카카오뱅크)
«bank_account|1002-123-456789» 우리은행으로 보내 주세요.
국민은행 «bank_account|110123456789-01»에서 출금됩니다.
농협 «bank_account|302 1234 5678 91»
{"account_number": "«bank_account|000123456789»", "order_number": "000123456780"}
계좌 잔액은 1234567890원이고, 국민은행 2027-01-05 입금입니다.
개인통관고유부호는 «kr_customs_code|P123456789012»입니다.
{"pccc": "«kr_customs_code|p123456789012»", "sku": "P123456789013"}
CVV «card_security_code|123», exp 04/29
{"cvc": "«card_security_code|0421»", "status_code": 404}
The security code on the back is «card_security_code|987».
카드 뒷면 CVC 번호는 «card_security_code|321»이에요.
My passport number is «passport|C01X00T47».
{"passport_no": "«passport|12AB34567»"}
운전면허번호 «kr_driver_license|11-20-45-123456-78», 면허 번호는 «kr_driver_license|11-20-451-23456»
My National Insurance number is «national_id|AB 12 34 56 C».
{"nino": "«national_id|AB123456C»", "ref": "AB123456D"}
NHS number: «national_id|9434765919», not NHS number: 9434765918
SIN: «national_id|130 692 544»
DNI «national_id|12345678Z», but not DNI 12345678A
codice fiscale: «national_id|RSSMRA85T10A562S»
PESEL «national_id|44051401458»
PAN card: «national_id|ABCPD1234E»
NRIC «national_id|S1234567D»
national_id,plan⏎«national_id|784-1990-1234567-1»,pro
x = sin(123456789) + fin[1234567]
""")
SECRETS = cases("""
DB_PASSWORD=«secret|s3cr3t-Value9»
export API_SECRET='«secret|correct horse battery»'
export STRIPE_KEY="«secret|a8Fk29dLq0Zx7Bv1»"
export DB_PASSWORD=«secret|ab(9x»⏎export API_TOKEN=«secret|abcdefgh»
PGPASSWORD=«secret|sunshine» psql -h db
POSTGRES_PASSWORD=«secret|postgres» POSTGRES_USER=app
docker run -e MYSQL_ROOT_PASSWORD=«secret|my-secret-pw» mysql
db:⏎  password: «secret|Tr0ub4dor&3»⏎  port: 5432
password: "«secret|hunter2»"  # rotate
client_secret: «secret|9f8e7d6c5b4a39281706»
{"apiKey": "«secret|a1b2c3d4e5f6a7b8»", "password": "«secret|pa ss w0rd!»"}
{"access_token": "«secret|2YotnFZFEjr1zCsicMWpAA»", "token_type": "bearer"}
{"password": "«secret|비밀번호123!»", "pwd": "«secret|pässwörd1»"}
{"api_key": "«secret|abcdefghijklmnop»"}
REDIS_PASSWORD=«secret|a.b.c9»
DB_PASSWORD="«secret|it\\"s-quoted9»"
- name: DB_PASSWORD⏎  value: «secret|s3cr3t-Value9»⏎- name: DB_HOST⏎  value: db-1
{"name": "API_TOKEN", "value": "«secret|a8Fk29dLq0»"}
ENV DB_PASSWORD «secret|s3cr3t-Value9»
define('DB_PASSWORD', '«secret|s3cr3t9»');
password: str = "«secret|s3cr3t-Value9»"⏎password := "«secret|s3cr3t9»"⏎token := lexer.Next()
spring.datasource.password=«secret|Sup3rS3cret»
Server=db;User Id=sa;Password=«secret|P@ssw0rd!»;Encrypt=true
<password>«secret|s3cr3t!»</password>
password = "«secret|s3cr3t-Value9»"
curl -H 'X-Api-Key: «secret|7c1e5b9a0d3f4e26»' localhost
mysql --password=«secret|s3cr3t9» shop
My password is «secret|Blue42!sky», and it fails.
비밀번호는 «secret|qwer1234!»입니다.
| Password | «secret|winter99» |
| user | password |⏎|---|---|⏎| ann | «secret|winter» |
user,password⏎ann,«secret|winter»⏎bo,«secret|Zx9!k2»
""")
CODE = cases("""
password = request.form["password"]
password = getpass()⏎token = os.environ["TOKEN"]⏎secret = settings.SECRET_KEY
connect(user=user, password=password, token=self.token)
def login(password: str, token: Optional[str] = None, secret: SecretStr = ...):
DB_PASSWORD=${DB_PASSWORD}⏎API_KEY=$API_KEY⏎TOKEN=<your-token>⏎SECRET=
password: ${{ secrets.DB_PASSWORD }}⏎api_key: "{{ vault_key }}"
{"max_tokens": 4096, "next_page_token": "CiAKGjBpNDd2Nmp2", "token": "hello"}
eos_token = "</s>"⏎PASSWORD_MIN_LENGTH = 8⏎PWD=/home/app
Password: must be at least 8 characters.
const password = req.body.password;
ERROR[ERROR["INVALID_HEADER_TOKEN"] = 10] = "INVALID_HEADER_TOKEN";
<protocol>://[<user>[:<password>]@]<hostname>
def tunnel(⏎    password: str | None = None,⏎    timeout: int = 60,⏎    server: str,⏎):
connect(⏎    password=password,⏎    timeout=timeout,⏎)
connect(⏎    password,⏎    timeout,⏎    retries,⏎)
login(⏎    username, password,⏎    timeout, retries,⏎)
body: {⏎  password: password,⏎  readonly: readonly,⏎}
keys = [⏎  '_password', // no config⏎  'certfile', // no config⏎]
HIDDEN = re.compile("API|TOKEN|SECRET|PASS|SIGNATURE")⏎echo 'password' | zxcvbn | jq
session[RESET_TOKEN] = token⏎headers = {"X-metadata-token": imdsv2_session_token}
from auth import name, password⏎from util import first, second
""")


@pytest.mark.parametrize("text", [*NUMBERS, *SECRETS])
def test_exactly_the_marked_values_are_found(text):
    assert remarked(text) == text


@pytest.mark.parametrize("frame", ['{{"token": "{}"}}', "API_KEY='{}'", "API_KEY={} x"])
def test_a_long_secret_is_found_whole(frame):
    text = frame.format(f"«secret|{'A1b2' * 500}»")
    assert remarked(text) == text


@pytest.mark.parametrize("text", CODE)
def test_code_that_handles_a_secret_is_left(text):
    assert remarked(text) == text


@pytest.mark.parametrize(
    ("kind", "start", "match", "end"),
    [
        ("email", "kim@", "example", ".com"),
        ("phone_number", "010-", "1234", "-5678"),
        ("credit_card", "4111 11", "11 1", "111 1111"),
        ("secret", "sk-", "abcdefgh", "ijklmnop12345678"),
    ],
)
@pytest.mark.parametrize("escape", ["\x1b", "\\u001b"])
def test_a_value_that_grep_has_coloured_is_found_whole(kind, start, match, end, escape):
    place = "\x1b[35m\x1b[Ka.txt\x1b[m\x1b[K\x1b[36m\x1b[K:\x1b[m\x1b[K"
    text = f"{place}«{kind}|{start}\x1b[01;31m\x1b[K{match}\x1b[m\x1b[K{end}» ok"
    text = text.replace("\x1b", escape)
    assert remarked(text) == text
