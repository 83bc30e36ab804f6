import json
import logging
import random
import re
import unicodedata

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

import langchain_middlewares as ours
from langchain_middlewares import ToolOutputMiddleware, count_tokens
from langchain_middlewares.testing import ScriptedModel, tool_call
from langchain_middlewares.tool_output.compact_json import compact
from tests.long_runs import TASK, events, prefix_rewrites, prose, provider, read_by, summarizer
from tests.support import loop_nodes, tool_results

ORDERS = [{"id": n, "item": "사과", "price": {"net": 1.5, "tax": None}} for n in range(3)]
PRETTY = json.dumps(ORDERS, indent=2)
ROWS = (
    '{"$columns":["id","item","price.net","price.tax"],'
    '"$rows":[[0,"사과",1.5,null],[1,"사과",1.5,null],[2,"사과",1.5,null]]}'
)
LOG = "\n".join(f"line {n}: {prose(12, n)}" for n in range(1000))


class Setup:
    """An agent that calls one tool for each of `results`, and then follows `script`."""

    def __init__(self, results, script=(), name="fetch", stack=None, **options):
        def fetch(n: int):
            """Fetch."""
            return results[n]

        calls = [tool_call(name, n=n) for n in range(len(results))]
        self.model = provider([*calls, *script])
        self.agent = create_agent(
            self.model,
            [StructuredTool.from_function(fetch, name=name)],
            middleware=stack or [ToolOutputMiddleware(**options)],
            checkpointer=InMemorySaver(),
        )

    @property
    def shown(self):
        return [m.content for m in self.model.calls[-1].messages if m.type == "tool"]


def recall(**arguments):
    return lambda call: tool_call(
        "recall_tool_result", ref=re.search(r'ref="(\w+)"', call.text)[1], **arguments
    )


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 10},
        {"max_tokens": "4000"},
        {"preview_tokens": 5000},
        {"exact_tools": "git"},
        {"exclude_tools": [1]},
    ],
)
def test_a_wrong_option_fails_in_the_constructor(options):
    with pytest.raises((TypeError, ValueError)):
        ToolOutputMiddleware(**options)


def test_only_the_view_changes_and_only_once(run, caplog):
    caplog.set_level(logging.INFO, "langchain_middlewares")
    results = [PRETTY, LOG, LOG, "ok"]
    s = Setup(results)
    run(s.agent, TASK)
    assert [message.text for message in tool_results(run(s.agent, "And?"))] == results
    assert s.shown[0] == ROWS and s.shown[2].endswith('that of fetch({"n":1})]')
    assert prefix_rewrites(s.model) == 0 and not loop_nodes(s.agent)
    assert events(caplog) == ["previewed"] * 2


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        "배송이 늦었습니다. " * 3000,
        "뷁" * 9000,
        "🙂" * 9000,
        json.dumps(ORDERS * 900),
        " " * 10**6,
    ],
    ids=["log", "korean", "no spaces", "emoji", "json", "blank"],
)
def test_a_long_result_is_a_preview_of_at_most_2000_tokens(run, text):
    s = Setup([text])
    run(s.agent, TASK)
    [shown] = s.shown
    assert 100 < count_tokens(shown) <= 2000 and 'ref="' in shown
    assert shown[:9] == compact(text)[:9] and shown[-9:] == compact(text)[-9:]


def test_a_result_under_the_limit_is_whole(run):
    s = Setup([prose(3500)])
    run(s.agent, TASK)
    assert s.shown == [prose(3500)]


def test_the_model_reads_on_from_the_preview_to_the_end(run):
    def follow(call):
        hint = re.search(r'ref="(\w+)", offset=(\d+)', call.messages[-1].text)
        if hint is None:
            return "done"
        return tool_call("recall_tool_result", ref=hint[1], offset=int(hint[2]), length=30_000)

    s = Setup([LOG], [follow] * 4)
    run(s.agent, TASK)
    preview, *pages = s.shown
    assert preview.partition("\n[...")[0] + "".join(p.rpartition("\n")[0] for p in pages) == LOG


@pytest.mark.parametrize(
    ("written", "search"),
    [
        ("Needle (a.*b)", "needle (A.*B"),
        (unicodedata.normalize("NFD", "바늘"), "바늘"),
        (json.dumps("바늘"), "바늘"),
    ],
)
def test_search_is_for_plain_text_however_it_is_spelt(run, written, search):
    s = Setup([f"{LOG}\n{written} is 42\n{LOG}"], [recall(search=search), recall(search="a.*c")])
    run(s.agent, TASK)
    preview, found, missed = s.shown
    assert "is 42" in found and "is 42" not in preview and len(found) < 600
    assert missed.startswith("No match")


def test_many_matches_come_a_page_at_a_time(run):
    def more(call):
        return recall(search="line", offset=int(re.findall(r"offset=(\d+)", call.text)[-1]))

    s = Setup([LOG], [recall(search="line"), more])
    run(s.agent, TASK)
    numbers = {int(n) for page in s.shown[1:] for n in re.findall(r"line (\d+):", page)}
    assert numbers == set(range(len(numbers))) and 50 < len(numbers) < 200


@pytest.mark.parametrize(
    "name", ["shell", "bash", "read_page", "ReadFile", "fs__read_text", "execute", "git_show"]
)
def test_shell_and_file_output_is_never_reformatted(run, name):
    long = json.dumps(ORDERS * 900, indent=2)
    s = Setup([PRETTY, long], name=name, exact_tools=["git_*"])
    run(s.agent, TASK)
    assert s.shown[0] == PRETTY and long.startswith(s.shown[1].partition("[...")[0])


def test_an_excluded_tool_is_left_alone(run):
    s = Setup([PRETTY, LOG, LOG], exclude_tools=["fetch"])
    run(s.agent, TASK)
    assert s.shown == [PRETTY, LOG, LOG]


def test_blocks_are_shaped_and_media_stay(run):
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    s = Setup([[{"type": "text", "text": text}, image] for text in (PRETTY, LOG, LOG)])
    run(s.agent, TASK)
    assert s.shown[0][0]["text"] == ROWS and [blocks[1] for blocks in s.shown] == [image] * 3
    assert "omitted" in s.shown[2][0]["text"]


def test_an_error_is_no_repeat_of_a_success(run):
    calls = [{"name": "fetch", "args": {}, "id": status} for status in ("success", "error")]
    results = [ToolMessage(prose(200), tool_call_id=c["id"], status=c["id"]) for c in calls]
    s = Setup([])
    run(s.agent, {"messages": [TASK, {"role": "ai", "content": "", "tool_calls": calls}, *results]})
    assert s.shown == [prose(200)] * 2


@pytest.mark.parametrize(
    "other",
    [
        lambda: ours.ContextEditingMiddleware(
            edits=[ours.ClearToolUsesEdit(100, keep=1)], recall_tool=True
        ),
        lambda: langchain.ContextEditingMiddleware(
            edits=[langchain.ClearToolUsesEdit(100, keep=1)]
        ),
        lambda: ours.SummarizationMiddleware(
            summarizer(), trigger=("messages", 5), keep=("messages", 2), keep_history=True
        ),
    ],
)
def test_a_pointer_never_outlives_what_it_points_to(run, order, other):
    s = Setup([prose(200)] * 4, stack=order([ToolOutputMiddleware(), other()]))
    run(s.agent, TASK)
    assert all(prose(200) in call.text for call in s.model.calls[1:])
    assert s.model.calls[0].tool_names == ["recall_tool_result", "fetch"]


def test_summaries_and_clearing_measure_and_read_the_preview(run, order):
    writer = summarizer()
    stack = [
        ToolOutputMiddleware(),
        ours.ContextEditingMiddleware(edits=[ours.ClearToolUsesEdit(5000, keep=1)]),
        ours.SummarizationMiddleware(writer, trigger=("messages", 9), keep=("messages", 2)),
    ]
    s = Setup([f"{n}\n{LOG}" for n in range(4)], stack=order(stack))
    run(s.agent, TASK)
    assert ["[cleared]" in call.text for call in s.model.calls[2:4]] == [False, True]
    assert read_by(writer).count("characters omitted") == 3 and "line 500" not in read_by(writer)


def test_an_agent_with_no_tools_is_offered_none(run):
    model = ScriptedModel(["Hello."])
    run(create_agent(model, middleware=[ToolOutputMiddleware()]), "Hi")
    assert model.calls[0].tools == []


def test_overrides(run):
    class Mine(ToolOutputMiddleware):
        def is_exact(self, tool_name):
            return False

        def reformat(self, text):
            return super().reformat(text).replace("사과", "배")

    s = Setup([PRETTY], name="bash", stack=[Mine()])
    run(s.agent, TASK)
    assert s.shown == [ROWS.replace("사과", "배")]


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1, "a": 2}',
        '["\\ud83d"]',
        '{"$columns": ["a"], "$rows": [[1]]}',
        "[1, 2] and more",
        "[" * 100_000 + "]" * 100_000,
        ' "text" ',
    ],
    ids=range(6),
)
def test_what_could_lose_something_is_left_as_it_is(text):
    assert compact(text) == text


def test_numbers_stay_as_they_were_written():
    numbers = ["1.10", "1e400", "-0", "0.1234567890123456789012", "9" * 5000, "NaN"]
    assert compact(f"[{', '.join(numbers)}]") == f"[{','.join(numbers)}]"


def test_compact_json_can_always_be_turned_back():
    rng = random.Random(3)

    def maker(depth):
        kind = rng.choice(["plain", "object", "object", "list", "mixed"]) if depth else "plain"
        if kind == "plain":
            return lambda: rng.choice([0, 1.5, "", 'a "b"\n', "한", True, None, {}, []])
        parts = {key: maker(depth - 1) for key in rng.sample(["long_name", "a", "a.b", "b", ""], 2)}
        first, second = parts.values()
        if kind == "object":
            return lambda: {key: make() for key, make in parts.items()}
        if kind == "list":
            return lambda: [first() for _ in range(rng.randrange(5))]
        return lambda: rng.choice([first, second])()

    def expanded(fields):
        if "$columns" not in fields:
            return fields
        if "$groups" in fields:
            return [objects(fields["$columns"], rows) for rows in fields["$groups"]]
        return objects(fields["$columns"], fields["$rows"])

    def objects(columns, rows):
        items = [{} for _ in rows]
        for item, row in zip(items, rows, strict=True):
            for column, value in zip(columns, row, strict=True):
                *outer, key = column.split(".")
                place = item
                for name in outer:
                    place = place.setdefault(name, {})
                place[key] = value
        return items

    values = [[maker(4)()] for _ in range(500)]
    texts = [compact(json.dumps(value, indent=1)) for value in values]
    assert [json.loads(text, object_hook=expanded) for text in texts] == values
    assert sum("$rows" in text for text in texts) > 5
    assert sum("$groups" in text for text in texts) > 5
