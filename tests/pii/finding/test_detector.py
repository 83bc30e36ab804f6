import base64
import json
import random
import re
import subprocess
import sys
import unicodedata

import pytest

from benchmarks.pii_accuracy import ours, score
from benchmarks.pii_conversations import conversations, recall
from langchain_middlewares.pii import PIIMiddleware, PIIScanError
from langchain_middlewares.pii.finding import presidio
from langchain_middlewares.pii.finding.detector import FORMATS
from tests.pii.finding.documents import DOCUMENTS
from tests.pii.finding.marked import unmarked
from tests.pii.samples import GLUED, VALUES

detect = PIIMiddleware(list(FORMATS)).detector


def found(text, detector=detect):
    return [(match["type"], match["value"]) for match in detector(text)]


@pytest.mark.parametrize(("kind", "value"), VALUES)
def test_exactly_the_value_is_found_in_any_surroundings(kind, value):
    frames = ["{}", "see {}.", "메일은{}입니다", "これは{}です", "是{}。", "คือ{}ครับ", "x={} y"]
    for frame in [*frames, "({})", "'{}',", "**{}**", "a\r\n{}\r\nb", "|{}|", "\x1b[32m{}\x1b[0m"]:
        assert found(frame.format(value)) == [(kind, value)], frame


@pytest.mark.parametrize(("kind", "value"), VALUES)
@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_serialised_json_stays_valid(kind, value, ensure_ascii):
    text = json.dumps({"a": f"first\n{value}\tx", "b": f"값은{value}로"}, ensure_ascii=ensure_ascii)
    marker = f"[REDACTED_{kind.upper()}]"
    clean = json.loads(PIIMiddleware(list(FORMATS)).clean_input(text))
    assert clean == {"a": f"first\n{marker}\tx", "b": f"값은{marker}로"}


FULL_WIDTH = str.maketrans("0123456789@", "０１２３４５６７８９＠")
SPELLINGS = {
    "as typed": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "full-width": lambda text: text.translate(FULL_WIDTH),
    "zero-width": lambda text: re.sub(r"(?<=\d)(?=\d)", "\u200b", text),
    "en dashes": lambda text: text.replace("-", "\u2013"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "HTML entities": lambda text: text.translate({64: "&#64;", 45: "&ndash;", 32: "&nbsp;"}),
    "escaped": lambda text: json.dumps(text)[1:-1],
}


@pytest.mark.parametrize("name", DOCUMENTS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_documents_give_exactly_their_values_however_they_are_saved(name, spelling):
    text, values = unmarked(DOCUMENTS[name])
    spell = SPELLINGS[spelling]
    assert found(spell(text), PIIMiddleware().detector) == [(k, spell(v)) for k, v in values]


@pytest.mark.parametrize(("label", "kind", "value"), GLUED)
def test_a_value_is_found_when_its_label_is_glued_to_it(label, kind, value):
    assert found(f"see {label}{value}.") == [(kind, value)]


def test_a_card_held_as_a_json_number_becomes_a_string():
    clean = PIIMiddleware().clean_input('{"pan": 4111111111111111, "n": 1}')
    assert json.loads(clean) == {"pan": "[REDACTED_CREDIT_CARD]", "n": 1}


@pytest.mark.parametrize(
    ("frame", "kind", "value"),
    [
        ("order 2024 {}", "credit_card", "4111 1111 1111 1111"),
        ("{} 12 27 123", "credit_card", "4111 1111 1111 1111"),
        ("7,{},x", "credit_card", "4111111111111111"),
        ("카드번호: {}", "credit_card", "9410-1234-5678-9012"),
        ("{}", "credit_card", "４１１１－１１１１－１１１１－１１１１"),
        ("{}", "credit_card", "4111\u00a01111\u00a01111\u00a01111"),
        ("\u202d{}\u202c", "phone_number", "010\u20111234\u20115678"),
        ("{}", "phone_number", "٠١٠-١٢٣٤-٥٦٧٨"),
        ("Phone: {}", "phone_number", "0490 39 07 81"),
        ("call me on {} today", "phone_number", "01.84.17.61.18"),
        ('{{"phone": "{}"}}', "phone_number", "4155550132"),
        ("{}", "phone_number", "02)555-1212"),
        ("Tel.{}", "phone_number", "02-555-1212"),
        ("{} 2024", "phone_number", "+1 415 555 0132"),
        ("{}", "email", "ｋｉｍ＠ｅｘａｍｐｌｅ．ｃｏｍ"),
        ("{}", "email", "kim\u200b@example.com"),
        ("/find?to={}&x=1", "email", "kim%40example.com"),
        ("{}", "email", "kim\\_a@example.com"),
        ("Cell-{}", "phone_number", "415-555-0132"),
        ("b'{}'", "email", "kim@example.com"),
        ("메일 {}", "email", "홍길동@example.com"),
        ("{}:8080", "ip", "10.1.2.3"),
        ("[{}]:443", "ip", "2001:db8::1"),
        ("addr:{}: refused", "ip", "fe80::1"),
        ("mac:{}", "mac_address", "00:1A:2B:3C:4D:5E"),
        ("SSN {}", "us_ssn", "536221234"),
        ("주민번호 {}", "kr_rrn", "9001011234567"),
        ("여권번호: {}", "kr_passport", "S12345678"),
        ("{} to me", "iban", "BE68 5390 0754 7034"),
        ("postgres://app:{}@db/x", "secret", "hunter2!"),
        ("postgres://app:{}@db.internal:5432/x", "secret", "hunter2"),
        ("&lt;{}&gt;", "email", "&#x6b;im&commat;example&period;co&#109;"),
        ("txt me {}", "phone_number", "4085550172"),
        ("Authorization: Bearer {}", "secret", "a1b2c3d4e5f6a7b8c9d0e1f2"),
    ],
)
def test_forms_that_need_care(frame, kind, value):
    assert found(frame.format(value)) == [(kind, value)]


@pytest.mark.parametrize(
    "text",
    [
        "main.py user.name os.path.join logo@2x.png react@18.2.0 @decorator.name",
        "v1.2.3 1.2.3.4.5 version 10.0.19041.1, version 1.2.3.4, pkg==4.9.0.80 Chrome/120.0.0.0",
        "2024-01-15 10:30:45.123456 2024-01-15T10:30:45+09:00 20240115103045 24-01-15-10-30-45",
        "1705314645 1705314645123 1705314645123456 1701011234567",
        "550e8400-e29b-41d4-a716-446655440000 12345678-4111-1111-1111-111111111111",
        "order 1234567890, order #112-1234567-1234567, ORD-2024-000123, order no. 415-555-0132",
        "주문번호 240115-1234567, 1588-1592년, 12,345,678원",
        "0.4111111111111111 +37.5665123 +12345678 3.14159265358979",
        "std::vector a[::2] b[1::2] c[:, 1::2] Face::add 12:30:45",
        "2019 2020 2021 2022 ISBN 978-3-16-148410-0 94103-1234",
        "task-management-system-for-large-teams Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
        "phone: 2024-01-15, call me at 10.30, commit d12345678",
        "user@1000.service getty@tty1.service mask 255.255.255.0, clause 4.2.1.3, 펌웨어 3.0.1.12",
        "v1.2.3.4 jdk1.8.0.25 ORD260103-1234567 INV536-22-1234 SKU415-555-0132 AT&T &#0; &#1;",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert found(text) == []


def test_random_identifiers_are_untouched():
    rng = random.Random(0)
    for _ in range(2000):
        h = rng.randbytes(20).hex()
        uuid = f"{h[:8]}-{h[8:12]}-{h[12:16]}-{h[16:20]}-{h[20:32]}"
        stamp = rng.randrange(1_500_000_000_000, 1_900_000_000_000)
        assert found(f"id {uuid} sha {h} at {stamp} or {stamp}123, mean {rng.random()}") == []


def test_regions_and_the_allow_list():
    text = "020 7946 0958, 010-1234-5678, +82 10-1234-5678"
    british = PIIMiddleware("phone_number", phone_regions=["gb"]).detector
    assert [value for _, value in found(text, british)] == ["020 7946 0958", "+82 10-1234-5678"]
    allowing = PIIMiddleware(allow=["help@example.com", "1588-0000"]).detector
    assert found("Help@Example.com 1588-0000 a@b.co", allowing) == [("email", "a@b.co")]


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "@a",
        "1",
        "1 ",
        "1.",
        "+1",
        "a:",
        "::",
        "-eyJ",
        "%40",
        "://a",
        "가@",
        "sk-",
        "password=a",
        "pw:",
        "name,\n",
        "김",
    ],
)
def test_a_value_is_found_beside_a_long_run(unit):
    # A quadratic pattern would take minutes here.
    assert ("email", "kim@example.com") in found(unit * (60_000 // len(unit)) + " kim@example.com")


def test_a_value_is_found_beside_base64():
    blob = base64.b64encode(random.Random(1).randbytes(300_000)).decode()
    assert found(f"{blob} kim@example.com") == [("email", "kim@example.com")]


def test_a_pattern_that_times_out_refuses(monkeypatch):
    monkeypatch.setattr("langchain_middlewares.pii.finding.detector._PATTERN_SECONDS", 0.05)
    with pytest.raises(PIIScanError, match="timed out"):
        PIIMiddleware("code", detector=r"(a|aa)+$").detector("a" * 60 + "!")


def test_the_checks_that_spare_an_import_agree_with_presidio():
    rng = random.Random(0)
    for _ in range(300):
        card = f"4{rng.randrange(10**15):015}"
        ssn = "{}{}{}-{}{}-{}{}{}{}".format(*rng.choices("0066", k=9))
        assert bool(found(card)) == presidio.is_valid("CreditCard", card), card
        assert bool(found(ssn)) != presidio.recognizer("UsSsn").invalidate_result(ssn), ssn


def test_other_presidio_entities_and_recognizers():
    from presidio_analyzer import Pattern, PatternRecognizer

    wallet = "16Yeky6GMjeNkAiNcBY7ZhrLoMSgg1BoyZ"
    crypto = PIIMiddleware("CRYPTO").detector
    for padding in (0, 3990, 4000):  # Across the edge of a window too.
        assert found(f"{' ' * padding}지갑{wallet}으로", crypto) == [("CRYPTO", wallet)]
    weak = PatternRecognizer(
        "BADGE", patterns=[Pattern("b", r"\bB\d{4}\b", 0.1)], context=["badge"]
    )
    both = PIIMiddleware(recognizers=[weak]).detector
    assert found("B1111, badge B2222, a@b.co", both) == [("badge", "B2222"), ("email", "a@b.co")]


def test_a_supplied_analyzer():
    from presidio_analyzer import AnalyzerEngine, PatternRecognizer, RecognizerRegistry
    from presidio_analyzer.nlp_engine import NoOpNlpEngine

    analyzer = AnalyzerEngine(
        RecognizerRegistry([PatternRecognizer("PERSON", deny_list=["Ada"])]),
        NoOpNlpEngine([{"lang_code": "en", "model_name": ""}]),
    )
    assert found("Hi Ada", PIIMiddleware("person", analyzer=analyzer).detector) == [
        ("person", "Ada")
    ]


def test_person_through_spacy(spacy_model):
    detector = PIIMiddleware("person", spacy_model=spacy_model).detector
    assert found("I met Sarah Johnson in Paris.", detector) == [("person", "Sarah Johnson")]


def test_a_missing_model_gives_the_install_command():
    with pytest.raises(ValueError, match="python -m spacy download xx_missing_sm"):
        PIIMiddleware("person", spacy_model="xx_missing_sm")


def test_presidio_loads_late_off_the_loop_and_opens_no_connection():
    program = """
import asyncio, sys, threading
from langchain.agents import create_agent
from langchain_middlewares.pii import PIIMiddleware
from langchain_middlewares.testing import ScriptedModel

events = []
def watch(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        events.append(event)
    if event == "import" and args[0] == "presidio_analyzer":
        events.append(threading.current_thread() is threading.main_thread())
sys.addaudithook(watch)
agent = create_agent(ScriptedModel(["ok"] * 2), middleware=[PIIMiddleware()])
async def stream(text):
    return [part async for part in agent.astream({"messages": text}, stream_mode="messages")]
asyncio.run(stream("4111111111111111, 536-22-1234, 900101-1234567, commit ab12cd34ef567890"))
assert "presidio_analyzer" not in sys.modules
result = asyncio.run(agent.ainvoke({"messages": "a@b.co DE89370400440532013000"}))
assert result["messages"][0].text == "[REDACTED_EMAIL] [REDACTED_IBAN]"
assert events == [False], events
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(("name", "least_recall"), [("english", 0.88), ("korean", 0.97)])
def test_accuracy_on_labelled_texts(data_dir, name, least_recall):
    scores = score(data_dir / "pii" / f"{name}.jsonl", ours)
    _, share, precision = scores.pop("all")
    assert share >= least_recall
    assert precision >= 0.93
    assert {kind: row for kind, row in scores.items() if row[1] < 0.85 or row[2] < 0.93} == {}


@pytest.mark.parametrize(
    ("name", "step", "least"),
    [
        ("airline", 5, {"names": 0.97, "birth dates": 0.97, "addresses": 0.9}),
        ("korean-support", 4, {"names": 0.88, "addresses": 0.92, "accounts": 0.85}),
        ("dialogues", 4, {"names": 0.5, "addresses": 0.9}),
    ],
)
def test_recall_through_an_agent(data_dir, name, step, least):
    scores = recall(conversations(data_dir, name)[::step], PIIMiddleware(strategy="pseudonymize"))
    assert {kind: scores[kind] for kind in least if scores[kind][1] < least[kind]} == {}
