"""Which calls pause: glob patterns, and rules for shell commands."""

import random
import shutil
import subprocess

import pytest
from langchain.agents.middleware import ToolCallRequest

from langchain_middlewares import HumanInTheLoopMiddleware, production_stack, unless_command
from langchain_middlewares.testing import tool_call
from tests.human_in_the_loop.support import REFUND, answer, asked, calling, payload

EVERYTHING = [tool_call("lookup", order=1), REFUND, tool_call("delete_user", user="7")]


@pytest.mark.parametrize(
    ("interrupt_on", "names"),
    [
        ({"delete_*": True}, ["delete_user"]),
        ({"*": True, "lookup": False}, ["delete_user", "refund"]),
        ({"*": True, "look*": False}, ["delete_user", "refund"]),
        ({"*": False, "re?und": True}, ["refund"]),
        ({"*_user": False, "delete_*": True}, ["delete_user"]),
        ({"mcp_*": True}, []),
    ],
)
def test_patterns(run, shop, mode, interrupt_on, names):
    middleware = HumanInTheLoopMiddleware(interrupt_on, interrupt_mode=mode)
    result = run(shop.agent(calling(*EVERYTHING), middleware), "go")
    assert sorted(name for name, _ in asked(result)) == names
    assert not {name for name, _ in shop.ran}.intersection(names)


@pytest.mark.parametrize(
    ("approve", "allowed"),
    [(["*_user"], 4), ({"*_user": {"allowed_decisions": ["approve"]}, "refund": False}, 1)],
)
def test_production_stack_takes_patterns_and_configs(run, shop, approve, allowed):
    model = calling(*EVERYTHING)
    agent = shop.agent(model, *production_stack(model, approve=approve))
    paused = run(agent, "go")
    [config] = payload(paused)["review_configs"]
    assert (config["action_name"], len(config["allowed_decisions"])) == ("delete_user", allowed)
    run(agent, answer(paused))
    assert len(shop.ran) == 3


def pauses(command, *patterns):
    rule = unless_command(*patterns or ("pytest *", "git status"))
    return rule(ToolCallRequest(tool_call("shell", command=command), None, {}, None))


@pytest.mark.parametrize(
    "command",
    [
        "pytest",
        " git  status\n",
        "git status && pytest -x",
        "git status; pytest || pytest --lf",
        "pytest -k 'a and $b; rm x' tests/한글.py",
        'pytest -k "a or b" tests/*.py::test_a --maxfail=1 -n 2',
        "pytest 2>&1",
        "pytest > /dev/null",
    ],
)
def test_a_listed_command_skips_review(command):
    assert not pauses(command)


@pytest.mark.parametrize(
    "command",
    [
        *("pytest; rm x", "pytest | sh", "pytest & rm x", "pytest &", "(pytest)", "! pytest"),
        *("pytest\nrm x", "pytest\npytest", "pytest\rrm x", "pytest \\\n x", "pytest # x"),
        *("pytest $(rm x)", "pytest `rm x`", 'pytest "$(rm x)"', "pytest <(rm x)", "pytest $X"),
        *("pytest > x", "pytest >> x", "pytest < x", "pytest &> x", "> x pytest", "pytest >&x"),
        *("pytest <<< x", "pytest > /dev/null/../x", "git status 2>&1 --short"),
        *(
            "PATH=. pytest",
            "pytest() { rm x; }",
            "pytest 'x",
            "pytest &&",
            "pytest\x00",
            "\\ pytest",
        ),
        *("pytests", "./pytest", "git status -s", "git", "'git status'", "git\u00a0status"),
        *("", None, ["pytest"], pytest.param("pytest " + "x" * 20_000, id="long")),
    ],
)
def test_anything_else_pauses(command):
    assert pauses(command)


@pytest.mark.parametrize("patterns", [(), ("",), ("a; b",), (["pytest"],)])
def test_a_wrong_pattern_fails_at_once(patterns):
    with pytest.raises((TypeError, ValueError), match="unless_command"):
        unless_command(*patterns)


def test_bash_runs_only_the_listed_command_in_a_line_that_skips_review(tmp_path, need):
    bash = need(shutil.which("bash"), "bash")
    pieces = ["ok", " ok", "no", " no", " ", " ", *"';\"&|<>$`\\(){}#=!*\n", "&&", "2>&1", "''"]
    draw = random.Random(16)
    lines = {"ok" + "".join(draw.choices(pieces, k=draw.randint(1, 6))) for _ in range(6000)}
    passed = sorted(line for line in lines if not pauses(line, "ok *"))
    assert len(passed) > 100
    # With no PATH, any other command is reported as not found.
    script = 'PATH=; ok() { :; }; for line; do eval "$line"; done'
    done = subprocess.run([bash, "-c", script, "-", *passed], cwd=tmp_path, capture_output=True)
    assert (done.stderr, list(tmp_path.iterdir())) == (b"", [])
