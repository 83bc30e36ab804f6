import json
import random
from collections.abc import Mapping

import pytest

from langchain_middlewares.pii.finding.memory import Memory, outline

KEY = b"thread key"


def match(pii_type, value):
    return {"type": pii_type, "value": value, "start": 0, "end": len(value)}


def knowing(*values):
    """A later step's memory, after a trip through a checkpoint."""
    earlier = Memory(KEY, {})
    earlier.learn(match(*value) for value in values)
    return Memory(KEY, json.loads(json.dumps(earlier.entries)))


def marked(memory, text, **options):
    for found in reversed(memory.find(text, **options)):
        text = f"{text[: found['start']]}«{found['value']}»{text[found['end'] :]}"
    return text


def unmarked(text):
    return text.replace("«", "").replace("»", "")


CASES = [
    ("phone_number", "(617) 555-0143", "«6175550143», «+1 617.555.0143», id=«617_555_0143»"),
    ("phone_number", "6175550143", '"«(617) 555-0143»", 96175550143, 0.6175550143'),
    (
        "phone_number",
        "+82 10-1234-5678",
        "«01012345678»로, «1012345678», «０１０ １２３４ ５６７８»",
    ),
    ("phone_number", "010-1234-5678", "«821012345678» 010-1234-5679"),
    ("phone_number", "6175550143", "7,1,«6175550143»\n8,1\n,,\n«6175550143»"),
    ("us_ssn", "536-22-1234", "ref «536221234» or «536 22 1234»"),
    ("iban", "GB82 WEST 1234 5698 7654 32", "«gb82west12345698765432»"),
    ("ip", "10.1.2.3", "ip-«10-1-2-3».internal, 10123, 10.12.3"),
    ("email", "Bo@Example.NET", "«bo&#64;example.net» «BO%40EXAMPLE.NET»"),
    ("birth_date", "1970-06-05", "«June 5th, 1970» or «5 Jun 1970» or «06/05/1970»"),
    ("birth_date", "1988년 5월 22일", "«1988-05-22», «880522», «88년 5월 22일»생, 5월 22일"),
    ("address", "901 Pine Lane", "to «901 PINE LANE», by the pine lane"),
    ("address", "77271", "order 77271"),
    ("card_security_code", "737", "a Boeing 737"),
    ("secret", "s3cr3t-Value9", "psql -W «s3cr3t-Value9» «S3CR3T_VALUE9»"),
    ("secret", "!hunter2$", 'tried "«!hunter2$»".'),
    ("secret", "pass", "pass the salt\nexcept OSError: pass"),
    ("secret", "postgres", "image: postgres"),
    ("secret", "my_secret", "it is my secret: «my_secret»"),
    ("person", "Omar Rossi", "«Omar Rossi», «ROSSI», «omar»'s bag, «OmarRossi», Omari, o mar"),
    ("person", "José Núñez", "«Jose» and «NUNEZ»"),
    ("person", "Dr. Mia Li", "«Li» wrote <li> to «mia» and Dr. Who about mia_li_3668"),
    ("person", "Will Brown", "Will you ask «Will»? I will. «Brown» is here. Brown bags, brown"),
    ("person", "Will Brown", "«will brown» and «Brown» «Will», Mr. «Brown» too"),
    ("person", "May Long", "May I fly on May 5, or in May? Ask «May». How long? Long flights"),
    (
        "person",
        "김민수",
        "«김민수»님, 저는«김민수»입니다. «민수»가, «민수» 씨, «김 민수», 국민수준",
    ),
    ("person", "박지원", "«지원» 님, «지원»이가 기술 지원을 받고 지원금을 «박지원»에게"),
    ("person", "이정도", "«이정도» 고객님"),
    ("badge", "Q-17", "«Q-17», q 17"),
]


@pytest.mark.parametrize(("pii_type", "value", "text"), CASES)
def test_a_value_is_found_again_and_nothing_else_is(pii_type, value, text):
    memory = knowing((pii_type, value))
    assert marked(memory, unmarked(text)) == text
    assert {found["type"] for found in memory.find(unmarked(text))} <= {pii_type}


def test_names_are_found_inside_ids_on_request():
    memory = knowing(*(("person", name) for name in ("Mia", "Li", "Mark", "Brown")))
    text = "«mia»_«li»_3668 «mark».«brown»7 «Mia»92 mark_read academia_1"
    assert marked(memory, unmarked(text), inside_ids=True) == text
    assert memory.find(unmarked(text)) == []


def test_entries_hold_no_value_and_mean_nothing_under_another_key():
    memory = Memory(KEY, {})
    memory.learn(match(pii_type, value) for pii_type, value, _ in CASES)
    assert set(memory.entries.values()) <= {"", *(pii_type for pii_type, _, _ in CASES)}
    assert all(set(entry) <= set("0123456789abcdef#") for entry in memory.entries)
    assert not any("6175550143" in entry for entry in memory.entries)
    assert Memory(b"another", memory.entries).find("Omar 6175550143") == []


def test_parallel_steps_merge_by_union():
    left, right = Memory(KEY, {}), Memory(KEY, {})
    left.learn([match("person", "Omar")])
    right.learn([match("person", "Omari"), match("us_ssn", "536-22-1234")])
    both = Memory(KEY, left.entries | right.entries)
    assert marked(both, "omar omari 536221234") == "«omar» «omari» «536221234»"
    assert both.learn([match("person", "OMAR")]) == set()


def test_a_value_is_found_as_soon_as_it_is_learnt():
    memory = knowing(("person", "Omar"))
    assert marked(memory, "Omar, Yumi") == "«Omar», Yumi"
    memory.learn([match("person", "Yumi")])
    assert marked(memory, "Omar, Yumi") == "«Omar», «Yumi»"


class Counted(Mapping):
    def __init__(self, entries):
        self.entries, self.reads = entries, 0

    def __getitem__(self, key):
        self.reads += 1
        return self.entries[key]

    def __len__(self):
        return len(self.entries)

    def __iter__(self):
        raise AssertionError("The whole memory was read.")


def test_the_work_does_not_follow_the_number_of_known_values():
    rng = random.Random(0)
    text = " ".join(f"order {rng.randrange(10**8)} ships in {n} days" for n in range(300))
    reads = []
    for count in (5, 5000):
        earlier = Memory(KEY, {})
        earlier.learn(match("phone_number", f"010{rng.randrange(10**8):08}") for _ in range(count))
        stored = Counted(earlier.entries)
        memory = Memory(KEY, stored)
        assert stored.reads <= 1024
        stored.reads = 0
        assert memory.find(text) == []
        reads.append(stored.reads)
    assert reads[1] < 1.5 * reads[0]


def test_old_texts_are_read_again_only_for_a_new_value_that_they_may_hold():
    read = outline("I am omar_rossi_1241") + outline("call 617.555.0143")
    for value, expected in [
        (match("person", "Yumi Tanaka"), False),
        (match("person", "Ivan Rossi"), True),
        (match("phone_number", "+1 (617) 555-0143"), True),
        (match("person", "Omar"), False),
    ]:
        memory = knowing(("person", "Omar"))
        assert any(letters in read for letters in memory.learn([value])) is expected


@pytest.mark.parametrize(("pii_type", "value", "text"), CASES)
def test_what_a_stream_may_release_never_changes(pii_type, value, text):
    memory, text = knowing((pii_type, value)), unmarked(text) + " and so on" * 8
    final, released = memory.find(text), 0
    for end in range(len(text)):
        released = memory.undecided_from(text[:end], released)
        so_far = memory.find(text[:end])
        assert [m for m in so_far if m["start"] < released] == [
            m for m in final if m["start"] < released
        ]
    assert released > len(text) - 12
