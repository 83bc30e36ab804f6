"""What a model reads and writes back is the same, byte for byte."""

import json
import random
import re

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from langchain_middlewares import PIIMiddleware, production_stack
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import EMAIL, VALUES, Office, all_sent, placeholders, pseudonyms, send_first
from tests.support import tool_results

READ = tool_call("read", path="a")
SPELLINGS = [
    *["010-7788-1020", "01077881020", "010 7788 1020", "０１０-７７８８-１０２０"],
    *["Bo@Example.NET", "bo@example.net", "bo&#64;example.net", "bo%40example.net"],
    *["bo\\u0040example.net", "ｂｏ＠ｅｘａｍｐｌｅ．ｎｅｔ", "b\u200bo@example.net"],
    *['{"card": 4111111111111111}', '{"phone":4155550132,"n":1}', '"phone": 4155550132.0'],
    *['"last_name": "O\'Neil"', "o'neil", "O'NEIL", '"name": "\\uae40\\ubbfc\\uc218"'],
    *["DB_PASSWORD=s3cr3t-Value9", "s3cr3t-Value9", "postgres://postgres:pass@db"],
    *["[EMAIL_00000000]", "[REDACTED_EMAIL]", "EMAIL_", "[", "]", '"', "\\"],
]
GAPS = [" ", " ", "\n", "\r\n", ", ", "", "_", "은 ", "\t", "x", "7", '", "']


def write_back(call):
    return tool_call("write", path="a", text=call.messages[-1].text)


def copied(run, text, *stack):
    office, model = Office(a=text), ScriptedModel([READ, write_back, "done"])
    result = run(office.agent(model, *(stack or [pseudonyms()])), "go")
    assert tool_results(result)[-1].text == "written", text
    return office.files["a"], model


@pytest.mark.parametrize("seed", range(3))
def test_any_file_comes_back_as_it_was(run, seed):
    rng, pii = random.Random(seed * 2 + run.is_async), pseudonyms()
    parts = SPELLINGS + [value for _, value in VALUES]
    for _ in range(12):
        text = "".join(rng.choice(parts) + rng.choice(GAPS) for _ in range(rng.randint(1, 14)))
        written, model = copied(run, text, pii)
        assert written == text
        read, call = model.calls[2].messages[2:4]
        assert call.tool_calls[0]["args"]["text"] == read.text, text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("536-22-1234+44 (0)20 7946 0958", "[US_SSN][PHONE_NUMBER]"),
        ("GB82 WEST 1234 5698 7654 32\t3782 822463 10005", "[IBAN]\t[CREDIT_CARD]"),
        ("bo@example.net536-22-1234", "[EMAIL][US_SSN]"),
        ("a4-5e-60-c2-11-0f010-1234-5678", "[MAC_ADDRESS][PHONE_NUMBER]"),
        ("(415) 555-0132M12345678, (415) 555-0132", "[PHONE_NUMBER][KR_PASSPORT], [PHONE_NUMBER]"),
        ("DB_PASSWORD=s3cr3t_서울 12-345678-90", "DB_PASSWORD=[SECRET][KR_DRIVER_LICENSE]"),
    ],
)
def test_values_that_touch_are_all_hidden_at_first_sight(run, text, shown):
    written, model = copied(run, text)
    first_sight = model.calls[1].messages[-1].text
    assert re.sub(r"_[0-9a-f]{8,12}]", "]", first_sight) == shown
    assert model.calls[2].messages[3].tool_calls[0]["args"]["text"] == first_sight
    assert written == text


def test_a_json_file_comes_back_as_it_was_under_the_whole_stack(run):
    rows = [{"email": f"u{n}@example.com", "phone": 4155550132 + n} for n in range(3)]
    text = json.dumps(rows, indent=2)
    written, model = copied(run, text, *production_stack(ScriptedModel([])))
    assert written == text
    assert "415555" not in all_sent(model)


@pytest.mark.parametrize(
    "text", ["010-7788-1020 or 01077881020", "Bo@Example.NET or bo@example.net"]
)
def test_a_second_spelling_adds_two_digits(run, text):
    written, model = copied(run, text)
    first, second = (name.strip("[]") for name in placeholders(model.calls[1]))
    assert written == text
    assert (len(first.rpartition("_")[2]), second[:-2]) == (8, first)


@pytest.mark.parametrize("spelling", ["bo&#64;example.net", "bo%40example.net"])
@pytest.mark.parametrize("streams", [False, True])
def test_a_whole_argument_is_usable_unless_it_goes_back(run, spelling, streams):
    def use(call):
        [name] = placeholders(call)
        writes = [tool_call("write", path=path, text=name) for path in "ab"]
        return [tool_call("send", to=name), *writes]

    office = Office(a=f"to {spelling} now")
    agent = office.agent(ScriptedModel([READ, use, "done"]), pseudonyms())
    (run.stream if streams else run)(agent, "go")
    assert office.sent == ["bo@example.net"]
    assert office.files == {"a": spelling, "b": "bo@example.net"}


@pytest.mark.parametrize("strategy", ["pseudonymize", "redact"])
def test_what_the_model_writes_itself_reaches_the_tool(run, strategy):
    text = 'assert send("TEST@Example.org", "010 1234 5678") == "bo%40example.net"'
    office = Office(a="test@example.org bo@example.net")
    model = ScriptedModel([READ, tool_call("write", path="b", text=text), "done"])
    run(office.agent(model, PIIMiddleware(strategy=strategy, apply_to_output=True)), "go")
    assert office.files["b"] == text


@pytest.mark.parametrize("strategy", ["redact", "mask", "hash"])
@pytest.mark.parametrize("in_next_turn", [False, True])
def test_a_marker_is_not_written_over_a_real_value(run, strategy, in_next_turn):
    def edit(call):
        [read] = [message for message in call.messages if message.type == "tool"]
        return tool_call("write", path="a", text=f"{read.text}\nport = 80")

    office = Office(a="host = 10.1.2.3")
    model = ScriptedModel([READ, *["Read."] * in_next_turn, edit, "done"])
    agent = office.agent(model, PIIMiddleware(strategy=strategy), checkpointer=None)
    result = run(agent, "go")
    if in_next_turn:
        result = run(agent, {"messages": [*result["messages"], "Add the port."]})
    assert office.files["a"] == "host = 10.1.2.3"
    assert "was removed from a tool's result" in model.calls[-1].messages[-1].text


def test_a_marker_that_we_did_not_put_there_is_just_text(run):
    text = 'assert clean(x) == "[REDACTED_IP]"'
    assert copied(run, text, PIIMiddleware())[0] == text


def test_a_marker_in_a_handed_over_result_is_ours_once_it_is_cleaned(run):
    office, model = Office(a="host = 10.1.2.3"), ScriptedModel([write_back, "done"])
    asked = AIMessage("", tool_calls=[{**READ, "id": "1"}])
    history = ["go", asked, ToolMessage(office.files["a"], tool_call_id="1")]
    run(office.agent(model, PIIMiddleware()), {"messages": history})
    assert office.files["a"] == "host = 10.1.2.3"


@pytest.mark.parametrize("strategy", ["pseudonymize", "redact"])
def test_a_common_word_is_hidden_only_as_a_password(run, strategy):
    prose = "Tests pass.\ndef f():\n    pass"
    office = Office(a="postgres://postgres:pass@db", b=prose)
    model = ScriptedModel([READ, tool_call("read", path="b"), "done"])
    run(office.agent(model, PIIMiddleware(strategy=strategy)), "go")
    assert ":pass@" not in all_sent(model)
    assert model.calls[2].messages[-1].text == prose


@pytest.mark.parametrize("streams", [False, True])
def test_a_bracket_that_the_model_moves_to_the_end_of_an_id_is_dropped(run, streams):
    def use(call):
        name = re.search(r"\[(\w+)]_3668", call.text)[1]
        return tool_call("send", to=f"[{name}_3668]")

    office, model = Office(), ScriptedModel([use, "done"])
    agent = office.agent(model, pseudonyms())
    (run.stream if streams else run)(agent, "I am Mia Li, and my id is mia_li_3668.")
    assert office.sent == ["mia_li_3668"]
    assert "mia" not in all_sent(model)


@pytest.mark.parametrize(("dropped", "sent"), [(1, [EMAIL]), (2, [])])
def test_a_placeholder_that_lost_digits_is_mended_or_not_run(run, dropped, sent):
    def use(call):
        [name] = placeholders(call)
        return tool_call("send", to=f"{name[: -1 - dropped]}]")

    office = Office()
    run(office.agent(ScriptedModel([use, "done"]), pseudonyms()), EMAIL)
    assert office.sent == sent


def test_a_placeholder_that_the_model_made_up_is_not_run(run):
    office = Office()
    model = ScriptedModel([tool_call("send", to="[EMAIL_12345678]")] * 2 + [send_first, "ok"])
    run(office.agent(model, pseudonyms()), EMAIL)
    assert office.sent == [EMAIL]
