"""Ordinary programs give the same result on LangChain's classes and on ours."""

import pytest
from langchain.agents import middleware as builtin
from langchain_core.tools import tool
from langgraph.types import Command

import langchain_middlewares as ours
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import Shop, assert_takes_arguments_of, decide

LOOKUP = {**tool_call("lookup", order=1), "id": "a"}
REFUND = {**tool_call("refund", amount=5), "id": "b"}
AGAIN = {**tool_call("lookup", order=2), "id": "c"}
TODOS = [{"content": "Look it up", "status": "pending"}]


@tool
def broken() -> str:
    """Fail."""
    raise OSError("down")


def echo(call):
    """Reply with what the model was shown, so that the result holds it."""
    return f"{[m.text for m in call.messages if m.type != 'system']}"


def call(name, **args):
    return {**tool_call(name, **args), "id": name}


def selector():
    return ScriptedModel(lambda asked: tool_call(asked.tool_names[0], tools=["refund"]))


# Class name, its arguments (given the package and a folder), the model's script, the inputs.
SCENARIOS = [
    *(
        (
            "HumanInTheLoopMiddleware",
            lambda *_: {"interrupt_on": {"refund": True}},
            [[LOOKUP, REFUND], "ok"],
            ["go", decide(d)],
        )
        for d in (
            "approve",
            "reject",
            {"type": "reject", "message": "no"},
            {"type": "respond", "message": "paid"},
        )
    ),
    (
        "HumanInTheLoopMiddleware",
        lambda *_: {
            "interrupt_on": {"refund": True},
            "interrupt_mode": "per_call",
            "edit_notice": None,
        },
        [REFUND, echo],
        [
            "go",
            Command(
                resume={"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 1}}}
            ),
        ],
    ),
    (
        "ModelCallLimitMiddleware",
        lambda *_: {"run_limit": 1, "thread_limit": 2},
        [LOOKUP, AGAIN],
        ["a", "b", "c"],
    ),
    ("ToolCallLimitMiddleware", lambda *_: {"run_limit": 1}, [LOOKUP, AGAIN, echo], ["go"]),
    (
        "ToolCallLimitMiddleware",
        lambda *_: {"tool_name": "lookup", "thread_limit": 1, "exit_behavior": "end"},
        [LOOKUP, AGAIN],
        ["go"],
    ),
    ("ModelRetryMiddleware", lambda *_: {"initial_delay": 0}, [OSError(), OSError(), "ok"], ["go"]),
    (
        "ModelRetryMiddleware",
        lambda *_: {"max_retries": 0, "on_failure": "continue"},
        [OSError("down")],
        ["go"],
    ),
    ("ToolRetryMiddleware", lambda *_: {"initial_delay": 0}, [call("broken"), echo], ["go"]),
    (
        "ModelFallbackMiddleware",
        lambda *_: {"first_model": ScriptedModel([echo])},
        [OSError()],
        ["go"],
    ),
    *(
        (
            "PIIMiddleware",
            lambda *_, t=kind, s=strategy: {"pii_type": t, "strategy": s},
            [echo],
            ["kim@example.com paid with 4111-1111-1111-1111 from 10.1.2.3"],
        )
        for kind, strategy in [
            ("email", "redact"),
            ("email", "hash"),
            ("credit_card", "mask"),
            ("ip", "mask"),
        ]
    ),
    (
        "PIIMiddleware",
        lambda *_: {
            "pii_type": "order",
            "detector": r"order \d",
            "apply_to_output": True,
            "apply_to_tool_results": True,
        },
        [LOOKUP, "order 1 is late"],
        ["order 1?"],
    ),
    (
        "SummarizationMiddleware",
        lambda *_: {
            "model": ScriptedModel(["the gist"]),
            "trigger": ("messages", 5),
            "keep": ("messages", 1),
        },
        ["1", "2", echo],
        ["a", "b", "c"],
    ),
    (
        "ContextEditingMiddleware",
        lambda package, _: {"edits": [package.ClearToolUsesEdit(trigger=1, keep=1)]},
        [LOOKUP, AGAIN, echo],
        ["go"],
    ),
    ("TodoListMiddleware", lambda *_: {}, [call("write_todos", todos=TODOS), echo], ["go"]),
    (
        "LLMToolSelectorMiddleware",
        lambda *_: {"model": selector(), "max_tools": 1, "always_include": ["lookup"]},
        [lambda asked: str(sorted(set(asked.tool_names) - {"request_more_tools"}))],
        ["go"],
    ),
    (
        "LLMToolEmulator",
        lambda *_: {"tools": ["refund"], "model": ScriptedModel(["made up"])},
        [[LOOKUP, REFUND], echo],
        ["go"],
    ),
    (
        "ShellToolMiddleware",
        lambda _, folder: {"workspace_root": folder, "startup_commands": ["x=1"]},
        [call("shell", command="cat a.py; echo $x"), echo],
        ["go"],
    ),
    *(
        (
            "FilesystemFileSearchMiddleware",
            lambda _, folder: {"root_path": folder},
            [search, echo],
            ["go"],
        )
        for search in (
            call("glob_search", pattern="**/*.py"),
            call("grep_search", pattern="ret+urn", output_mode="content"),
            call("grep_search", pattern="return", output_mode="count"),
            call("grep_search", pattern="absent"),
        )
    ),
]
NAMES = sorted({name for name, *_ in SCENARIOS})


@pytest.mark.parametrize(
    ("name", "arguments", "script", "inputs"), SCENARIOS, ids=[s[0] for s in SCENARIOS]
)
def test_same_result(run, tmp_path, name, arguments, script, inputs):
    (tmp_path / "a.py").write_text("def f():\n    return 1\n")

    def outcome(package):
        shop = Shop()
        middleware = getattr(package, name)(**arguments(package, str(tmp_path)))
        agent = shop.agent(ScriptedModel(script), middleware, tools=[*shop.tools, broken])
        *_, result = [run(agent, step) for step in inputs]
        messages = [(m.type, m.text, getattr(m, "status", None)) for m in result.pop("messages")]
        return middleware.name, messages, result, sorted(shop.ran)

    assert outcome(ours) == outcome(builtin)


def test_all_fourteen_are_compared():
    assert set(builtin.__all__) <= set(ours.__all__)
    own = {name for name in builtin.__all__ if getattr(ours, name) is not getattr(builtin, name)}
    middlewares = {name for name in own if name.endswith(("Middleware", "Emulator"))}
    assert sorted(middlewares - {"AgentMiddleware"}) == NAMES
    assert len(NAMES) == 14


@pytest.mark.parametrize("name", NAMES)
def test_same_arguments(name):
    assert_takes_arguments_of(getattr(ours, name), getattr(builtin, name))


def guards():
    return [
        ours.HumanInTheLoopMiddleware({"refund": True}),
        ours.ModelCallLimitMiddleware(run_limit=5),
        ours.ToolCallLimitMiddleware(run_limit=5),
        ours.ToolCallLimitMiddleware(tool_name="lookup", run_limit=5),
        ours.BudgetMiddleware(run_tokens=10_000),
        ours.LoopDetectionMiddleware(),
        ours.ModelRetryMiddleware(),
        ours.ModelFallbackMiddleware(ScriptedModel([])),
        ours.PIIMiddleware("email", strategy="pseudonymize"),
        ours.PIIMiddleware("ip", strategy="pseudonymize"),
        ours.ContextEditingMiddleware(edits=[ours.ClearToolUsesEdit(trigger=1, keep=0)]),
    ]


def test_each_update_in_the_stream_is_one_dict(run, shop, order):
    agent = shop.agent(ScriptedModel([LOOKUP, AGAIN, "done"]), *order(guards()))
    chunks = run.stream(agent, "I am kim@example.com", stream_mode="updates")
    assert all(isinstance(update, dict | None) for chunk in chunks for update in chunk.values())
    assert [chunk["model"]["messages"][-1].type for chunk in chunks if "model" in chunk] == [
        "ai"
    ] * 3


@pytest.mark.parametrize("position", range(len(guards())))
def test_a_hook_may_add_messages_in_shorthand(run, shop, position):
    @ours.wrap_model_call
    def remind(request, handler):
        return handler(request.override(messages=[*request.messages, ("user", "Be brief.")]))

    model = ScriptedModel([LOOKUP, "done"])
    run(shop.agent(model, remind, guards()[position]), "go")
    assert [call.messages[-1].text for call in model.calls] == ["Be brief."] * 2
