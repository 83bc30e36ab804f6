"""A value stays from models in any spelling, and from tools that may not have it."""

import base64
import codecs
import sqlite3
from dataclasses import dataclass

import pytest
from langchain.agents.middleware import PIIDetectionError, dynamic_prompt
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

import langchain_middlewares as lm
from langchain_middlewares import PIIMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.pii.samples import (
    CARD,
    EMAIL,
    Office,
    agent_with,
    all_sent,
    confirm,
    in_parent,
    placeholders,
    pseudonyms,
    send_first,
    tokens,
)
from tests.support import on_thread, tool_results

READ = tool_call("read", path="a")
KEY = "sk-" + "proj-" + "aB3_" * 10
STRATEGIES = ["pseudonymize", "redact", "mask", "hash"]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("keeper", ["checkpointer", "parent graph", "caller"])
def test_a_value_stays_hidden_in_any_spelling(run, strategy, keeper):
    office = Office(a="row 6175550143; 617.555.0143; +16175550143")
    model, saver = ScriptedModel(["Noted.", READ, "done"]), InMemorySaver()

    def worker():
        stored_by = saver if keeper == "checkpointer" else None
        return office.agent(model, PIIMiddleware(strategy=strategy), checkpointer=stored_by)

    first = in_parent(worker()) if keeper == "parent graph" else worker()
    history = run(first, "Call (617) 555-0143")["messages"]
    second = first if keeper == "parent graph" else worker()
    run(second, {"messages": [*(history if keeper == "caller" else []), "Read it"]})
    assert "row" in all_sent(model)
    assert "6175550143" not in all_sent(model)
    assert "617.555" not in all_sent(model)


@pytest.mark.parametrize("strategy", ["pseudonymize", "redact"])
def test_a_value_is_hidden_in_earlier_messages_once_it_is_known(run, strategy):
    model = ScriptedModel([READ, "done"])
    agent = Office(a="Phone: 780 6326").agent(model, PIIMiddleware(strategy=strategy))
    run(agent, "Whose is 7806326?")
    assert "7806326" in model.calls[0].text
    assert "7806326" not in model.calls[1].text


def test_a_one_way_strategy_remembers_no_value():
    database = sqlite3.connect(":memory:", check_same_thread=False)
    office = Office(a=f'{{"first_name": "Zoltan", "phone": "617-555-0143", "key": "{KEY}"}}')
    model, saver = ScriptedModel([READ, "done"]), SqliteSaver(database)
    agent = office.agent(model, PIIMiddleware(), checkpointer=saver)
    agent.invoke({"messages": "go"}, on_thread())
    assert len(agent.get_state(on_thread()).values["pii_memory"]) > 1
    stored = database.serialize().lower()
    assert not [v for v in ("zoltan", "555-0143", "5550143", "ab3_") if v.encode() in stored]


def test_the_memory_is_of_no_use_without_the_hash_key(run):
    model, saver = ScriptedModel(["ok"] * 3), InMemorySaver()
    for key, text in [("a", "Phone: 780 6326"), ("a", "so 7806326"), ("b", "so 7806326")]:
        run(agent_with(model, PIIMiddleware(hash_key=key), checkpointer=saver), text)
    last = [call.messages[-1].text for call in model.calls[1:]]
    assert last == ["so [REDACTED_PHONE_NUMBER]", "so 7806326"]


@pytest.mark.parametrize("strategy", ["pseudonymize", "redact"])
def test_a_name_from_a_field_stays_hidden_in_prose(run, strategy):
    @tool
    def customer() -> list:
        """Look the customer up."""
        return [{"type": "json", "json": {"name": "Mia Okafor", "email": EMAIL}}]

    model = ScriptedModel([tool_call("customer"), "Found.", "ok"])
    agent = agent_with(model, PIIMiddleware(strategy=strategy), tools=[customer])
    run(agent, "go")
    run(agent, "Tell OKAFOR that mia_okafor_3668 is closed")
    assert "Okafor" not in all_sent(model)
    assert "OKAFOR" not in all_sent(model)
    assert ("mia_okafor_3668" in all_sent(model)) is (strategy == "redact")


@dataclass
class Customer:
    name: str
    number: int


def of_customer(customer):
    return {"person": customer.name, "customer_id": [customer.number], "address": None}


@pytest.mark.parametrize("strategy", [*STRATEGIES, "block"])
def test_known_values_are_hidden_from_the_first_message(run, strategy):
    model = ScriptedModel(["ok"] * 2)
    agent = agent_with(model, PIIMiddleware(strategy=strategy, known_values=of_customer))
    text = "Hi, Zoltan Okafor here, no. 48213077"
    run(agent, text, context=Customer("Zoltan Okafor", 48213077))
    run(agent, text, thread="other", context=Customer("Ann Lee", 1))
    assert not [value for value in ("Zoltan", "Okafor", "4821") if value in model.calls[0].text]
    assert "48213077" in model.calls[1].text


def test_a_known_value_is_restored_and_covers_the_prompt(run):
    prompt = dynamic_prompt(lambda request: f"You serve {request.runtime.context.name}.")
    office, model = Office(), ScriptedModel([send_first, confirm])
    agent = office.agent(model, pseudonyms("email", known_values=of_customer), prompt)
    run(agent, "Write to me", context=Customer("김민수", 48213077))
    assert office.sent == ["김민수"]
    assert "민수" not in all_sent(model)


def test_known_values_of_the_wrong_shape_name_the_fix(run):
    agent = agent_with(ScriptedModel([]), pseudonyms(known_values=lambda context: ["Ann"]))
    with pytest.raises(ValueError, match="dict from types to values"):
        run(agent, "go", context={"a": 1})


def test_an_allowed_value_is_not_hidden_as_a_part_of_another(run):
    model = ScriptedModel(["ok"])
    run(agent_with(model, PIIMiddleware(allow=["Okafor"])), "last_name: Mia Okafor\nAsk Okafor.")
    assert model.calls[0].text == "last_name: [REDACTED_PERSON]\nAsk Okafor."


def test_block_stops_at_a_name_only_if_it_is_asked_for(run):
    text, model = "My name is Mia Okafor, born 1990-04-05", ScriptedModel(["Hello."])
    run(agent_with(model, PIIMiddleware(strategy="block")), text)
    assert model.calls[0].text == text
    for asked in (PIIMiddleware("person", strategy="block"), PIIMiddleware({"person": "block"})):
        with pytest.raises(PIIDetectionError):
            run(agent_with(model, asked), text)


@pytest.mark.parametrize("streams", [False, True])
def test_a_secret_goes_only_back_to_its_source(run, streams):
    def write_to(path):
        return lambda call: tool_call("write", path=path, text=f"KEY={placeholders(call)[0]}\nA=1")

    office = Office(a=f"KEY={KEY}")
    script = [READ, send_first, send_first, write_to("b"), write_to("b"), write_to("a"), "done"]
    model = ScriptedModel(script)
    (run.stream if streams else run)(office.agent(model, pseudonyms()), "go")
    assert (office.sent, office.files) == ([], {"a": f"KEY={KEY}\nA=1"})
    assert "send may not receive [SECRET_" in model.calls[2].messages[-1].text
    assert KEY not in all_sent(model)


def test_an_argument_that_a_tool_does_not_declare_is_no_way_back(run):
    def send(call):
        return tool_call("send", to=placeholders(call)[0], path="a")

    office = Office(a=KEY)
    run(office.agent(ScriptedModel([READ, send, "done"]), pseudonyms()), "go")
    assert office.sent == []


@pytest.mark.parametrize(
    ("tool_types", "expected"),
    [
        (None, [EMAIL, CARD]),
        ({"send": ["secret", "email"]}, [KEY, EMAIL]),
        ({"send": []}, []),
        ({"*": "email", "write": ["secret"]}, [EMAIL]),
    ],
)
def test_each_tool_receives_the_types_that_it_is_given(run, tool_types, expected):
    sends = [lambda call, n=n: tool_call("send", to=placeholders(call)[n]) for n in range(3)]
    office, model = Office(), ScriptedModel([*sends, "done"])
    result = run(office.agent(model, pseudonyms(tool_types=tool_types)), f"{KEY} {EMAIL} {CARD}")
    assert office.sent == expected
    assert sum("may not receive" in r.text for r in tool_results(result)) == 3 - len(expected)


def test_an_output_mask_covers_restored_values(run, order):
    masks = PIIMiddleware(
        "credit_card",
        strategy="mask",
        apply_to_input=False,
        apply_to_tool_results=False,
        apply_to_output=True,
    )
    office, model = Office(), ScriptedModel([send_first, confirm, "ok"])
    agent = office.agent(model, *order([pseudonyms(), masks]))
    pieces = tokens(run.stream(agent, f"Charge {CARD}"))
    answer = agent.get_state(on_thread()).values["messages"][-1]
    assert "".join(pieces) == answer.text == "Sent to ****-****-****-1111."
    assert office.sent == [CARD]
    assert CARD not in all_sent(model)


def test_pseudonyms_cover_prompts_unless_a_value_is_allowed(run, order):
    prompt = dynamic_prompt(lambda request: f"{request.system_prompt} The user is {EMAIL}.")
    office, model = Office(), ScriptedModel([send_first, confirm])
    stack = order([pseudonyms(allow=["help@shop.com"]), prompt])
    run(office.agent(model, *stack, system_prompt="Ask help@shop.com or boss@shop.com."), "go")
    assert office.sent == ["boss@shop.com"]
    assert all_sent(model).count("@") == all_sent(model).count("help@shop.com") == 2


TABLE = f"name,email\r\nJosé Núñez,{EMAIL}\r\n"


@pytest.mark.parametrize(
    "media_type", ["text/csv", "application/vnd.ms-excel", "application/octet-stream"]
)
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
@pytest.mark.parametrize(
    ("key", "pack", "unpack"),
    [
        ("base64", lambda data: base64.b64encode(data).decode(), base64.b64decode),
        ("base64", base64.b64encode, base64.b64decode),
        ("data", bytes, bytes),
    ],
)
def test_a_text_attachment_is_read_however_it_is_given(
    media_type, mark, encoding, key, pack, unpack
):
    block = {"type": "file", key: pack(mark + TABLE.encode(encoding)), "mime_type": media_type}
    [clean] = PIIMiddleware().clean_input([HumanMessage([block])])
    expected = "name,email\r\n[REDACTED_PERSON],[REDACTED_EMAIL]\r\n"
    assert unpack(clean.content[0][key]) == mark + expected.encode(encoding)


@pytest.mark.parametrize(("encoding", "row"), [("cp949", "성명,email"), ("latin-1", "full name,é")])
def test_an_attachment_in_a_code_page_keeps_it(encoding, row):
    name = "김민수" if encoding == "cp949" else "Ann Lee"
    data = f"{row}\n{name},{EMAIL}\n".encode(encoding)
    block = {"type": "file", "data": data, "mime_type": "text/csv"}
    [clean] = PIIMiddleware().clean_input([HumanMessage([block])])
    expected = f"{row}\n[REDACTED_PERSON],[REDACTED_EMAIL]\n"
    assert clean.content[0]["data"].decode(encoding) == expected


def test_an_attachment_gets_placeholders_and_a_workbook_is_left_whole(run):
    workbook = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0" + EMAIL.encode()
    blocks = [
        {"type": "file", "data": data, "mime_type": "application/vnd.ms-excel"}
        for data in (TABLE.encode("utf-16"), workbook)
    ]
    model = ScriptedModel(["ok"])
    result = run(agent_with(model, pseudonyms()), {"messages": [HumanMessage(blocks)]})
    table, binary = model.calls[0].messages[0].content
    assert ",[EMAIL_" in table["data"].decode("utf-16")
    assert (binary["data"], result["messages"][0].content) == (workbook, blocks)


@pytest.mark.parametrize("strategy", ["pseudonymize", "redact"])
def test_a_cut_result_and_its_pages_hold_no_value(run, strategy):
    rows = "".join(f"Ticket {n} is from user{n}@example.com today.\n" for n in range(400))
    recall = tool_call("recall_tool_result", ref="1", search="Ticket 200 ")
    office, model = Office(a=rows), ScriptedModel([{**READ, "id": "1"}, recall, "done"])
    stack = lm.ToolOutputMiddleware(max_tokens=1000), PIIMiddleware(strategy=strategy)
    run(office.agent(model, *stack), "go")
    assert "Ticket 200 is from [" in model.calls[2].text
    assert "example" not in all_sent(model)
