"""Cutting and reformatting a result must neither show a value nor hide it from detection."""

import json
import re

import pytest

import langchain_middlewares as ours
from langchain_middlewares import PIIMiddleware, ToolOutputMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.long_runs import TASK, prefix_rewrites, prose, read_by
from tests.support import tool_results
from tests.tool_output.test_middleware import Setup, recall

PEOPLE = [
    {"first_name": "Zorvath", "dob": "1961-03-09", "password": "quilted-heron7", "seat": "1A"},
    {"first_name": "Quenby", "dob": "1972-11-23", "password": "marbled-otter4", "seat": "2B"},
    {"first_name": "김철수", "dob": "1983-07-15", "password": "dappled-finch9", "seat": "3C"},
]
VALUES = [person[key] for person in PEOPLE for key in ("first_name", "dob", "password")]
CARD = "4012 8888 8888 1881"


@pytest.fixture(params=["pseudonymize", "redact"])
def stack(request, order):
    return order([PIIMiddleware(strategy=request.param), ToolOutputMiddleware(max_tokens=400)])


def leaked(text):
    return [value for value in VALUES if value in text or json.dumps(value)[1:-1] in text]


@pytest.mark.parametrize("copies", [1, 30], ids=["whole", "previewed"])
def test_rows_hide_what_only_their_keys_give_away(run, stack, copies):
    s = Setup([json.dumps(PEOPLE * copies, indent=2)], stack=stack)
    run(s.agent, TASK)
    run(s.agent, "And?")
    assert "$rows" in s.shown[0] and "2B" in s.shown[0]
    assert leaked(read_by(s.model)) == [] and prefix_rewrites(s.model) == 0


def test_no_cut_shows_a_part_of_a_value(run, stack):
    results = [f"{'x' * shift} " + f"{CARD}, " * 300 for shift in range(0, 21, 4)]
    pages = [recall(offset=offset, length=7) for offset in range(1, 30, 5)]
    s = Setup(results, [*pages, recall(search="8888 1881")], stack=stack)
    run(s.agent, TASK)
    assert "omitted" in s.shown[0] and s.shown[-1].startswith("No match")
    assert not re.search(r"\b(4012|8888|1881)\b", read_by(s.model))


def test_a_page_that_starts_after_a_key_still_hides_its_value(run, stack):
    text = json.dumps([{"log": prose(600)}, *PEOPLE, {"log": prose(600)}])
    start = text.index("Zorvath")
    pages = [recall(offset=start + shift, length=60) for shift in range(0, 300, 37)]
    s = Setup([text], [*pages, recall(search="2B")], stack=stack)
    run(s.agent, TASK)
    run(s.agent, "And?")
    assert "2B" in s.shown[-1] and leaked(read_by(s.model)) == []


def test_the_record_and_the_tools_get_the_real_values(run, order):
    def search_for_placeholder(call):
        return recall(search=re.search(r"\[EMAIL\w+\]", call.text)[0])

    text = f"{prose(600)} kim@example.com has seat 2B {prose(600)}"
    stack = order([PIIMiddleware(strategy="pseudonymize"), ToolOutputMiddleware(max_tokens=400)])
    s = Setup([text], [search_for_placeholder], stack=stack)
    whole, found = tool_results(run(s.agent, "Where does kim@example.com sit?"))
    assert whole.text == text and "kim@example.com has seat 2B" in found.text
    assert "has seat 2B" in s.shown[1] and "example.com" not in read_by(s.model)


def test_a_blocked_value_blocks_even_where_a_preview_would_leave_it_out(run, order):
    stack = [PIIMiddleware("credit_card", strategy="block"), ToolOutputMiddleware(max_tokens=400)]
    s = Setup([f"{prose(600)} {CARD} {prose(600)}"], stack=order(stack))
    with pytest.raises(ours.PIIDetectionError):
        run(s.agent, TASK)


@pytest.mark.parametrize("keep_history", [False, True])
def test_a_summary_of_rows_stays_concealed_in_later_turns(run, order, keep_history):
    writer = ScriptedModel(lambda call: " and ".join(re.findall(r"\[[A-Z]\w+\]", call.text)))
    stack = [
        PIIMiddleware(strategy="pseudonymize"),
        ours.SummarizationMiddleware(
            writer, trigger=("messages", 5), keep=("messages", 2), keep_history=keep_history
        ),
        ToolOutputMiddleware(),
    ]
    s = Setup([json.dumps(PEOPLE), "ok"], stack=order(stack))
    run(s.agent, TASK)
    run(s.agent, "And?")
    assert "$rows" in writer.calls[0].text and "] and [" in s.model.calls[-1].text
    assert leaked(read_by(s.model) + read_by(writer)) == []


def test_an_agent_inside_a_tool_keeps_the_outer_agents_rules(run, shop):
    inner = Setup([json.dumps(PEOPLE * 30)], [recall(offset=2000, length=300)], max_tokens=400)

    def delegate() -> str:
        """Hand the work on."""
        return inner.agent.invoke({"messages": TASK})["messages"][-1].text

    outer = ScriptedModel([tool_call("delegate"), "Done."])
    run(shop.agent(outer, PIIMiddleware(strategy="pseudonymize"), tools=[delegate]), TASK)
    assert "$rows" in inner.shown[0] and "seat" in inner.shown[1]
    assert leaked(read_by(inner.model)) == []


def test_a_pseudonym_for_a_number_does_not_keep_json_from_being_compact(run, order):
    rows = [{"phone": 6175550143 + n, "note": "NaN [A_00000000]"} for n in range(5)]
    stack = order([PIIMiddleware(strategy="pseudonymize"), ToolOutputMiddleware()])
    s = Setup([json.dumps([*rows, {"phone": float("inf"), "note": ""}], indent=2)], stack=stack)
    run(s.agent, TASK)
    row = r'\[(\[PHONE_NUMBER_\w{8}\]),"NaN \[A_00000000\]"\]'
    assert len(set(re.findall(row, s.shown[0]))) == 5
    assert s.shown[0].endswith('[Infinity,""]]}')
