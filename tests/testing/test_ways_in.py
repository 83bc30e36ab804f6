"""The function, the pytest suite and the command."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from langchain_middlewares import AgentMiddleware, before_model
from langchain_middlewares.cli import main
from langchain_middlewares.testing import MiddlewareConformance, check_middleware
from langchain_middlewares.testing.checks import CHECKS

GUARDS = '''
from langchain.tools import tool
from langchain_middlewares import AgentMiddleware, AgentState, before_model, wrap_tool_call
from langgraph.types import interrupt

class Sound(AgentMiddleware):
    def before_model(self, state, runtime):
        return None

class NeedsOptions(Sound):
    def __init__(self, limit):
        self.limit = limit

@before_model
def leaky(state, runtime):
    return {"user_id": "u1"}

@before_model
def stops(state, runtime):
    return {"jump_to": "end"}

class Shop(AgentState):
    branch: str

@tool
def pay(amount: int) -> str:
    """Pay."""
    return "paid"

USER, paid = "Mina", []

def agree(question):
    return "yes"

@wrap_tool_call
def picky(request, handler):
    assert (request.runtime.context, request.state["branch"]) == (USER, "부산")
    assert "환불" in str(request.state["messages"])
    result = handler(request) if interrupt("Sure?") == "yes" else None
    paid.append(getattr(result, "content", None) == "paid")
    return result
'''


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "guards.py").write_text(GUARDS, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("guards", None)


def test_a_report_is_a_table_with_a_row_for_each_check():
    report = check_middleware(before_model(lambda state, runtime: {"x": 1}, name="mine"))
    title, *rows = str(report).splitlines()
    assert (title, report.ok, bool(report)) == ("mine: 1 failed, 20 passed", False, False)
    assert [row.split()[1] for row in rows if row[2] != " "] == [c.__name__ for c in CHECKS]
    assert "returned 'x'" in rows[rows.index("  FAIL  returned_keys_are_declared") + 1]


@pytest.mark.parametrize(
    ("factory", "declarations", "message"),
    [
        (lambda: None, {}, "must be an AgentMiddleware instance"),
        (lambda limit: AgentMiddleware(), {}, "needs no arguments"),
        ("guards:Sound", {}, "did not make a middleware"),
        (AgentMiddleware, {"ends_run": True}, "ends_run"),
        (AgentMiddleware, {"resume": "yes"}, "resume must be a function"),
        (AgentMiddleware, {"tool_calls": ["search"]}, "tool_calls must be a list such as"),
    ],
)
def test_a_wrong_argument_is_named(factory, declarations, message):
    with pytest.raises(TypeError, match=message):
        check_middleware(factory, **declarations)


def test_it_works_inside_a_running_loop():
    async def notebook_cell():
        return check_middleware(AgentMiddleware)

    assert asyncio.run(notebook_cell()).ok


def test_a_suite_with_no_middleware_says_what_to_define():
    with pytest.raises(TypeError, match="TestEmpty must define create_middleware"):
        type("TestEmpty", (MiddlewareConformance,), {})().test_hook_order()


def test_pytest_collects_one_test_a_check_and_shows_the_fix(project):
    (project / "test_guards.py").write_text(
        "import guards\n"
        "from langchain_middlewares.testing import MiddlewareConformance\n"
        "TestLeaky = MiddlewareConformance.of(guards.leaky)\n"
        "class TestStops(MiddlewareConformance):\n"
        "    ends_runs = True\n"
        "    def create_middleware(self):\n"
        "        return guards.stops\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 failed, 39 passed, 2 skipped" in done.stdout, done.stdout
    assert "TestLeaky::test_returned_keys_are_declared" in done.stdout
    assert "set that as state_schema" in done.stdout


def test_the_installed_command_fails_with_the_table_and_needs_no_pytest(project):
    (project / "pytest.py").write_text("raise SystemExit('pytest was imported')")
    command = [Path(sys.executable).with_name("langchain-middlewares"), "check", "guards:leaky"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "FAIL  returned_keys_are_declared" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "code"),
    [("guards:Sound", 0), ("guards:stops", 1), ("guards:stops --ends-runs", 0)],
)
def test_the_command_exits_with_the_verdict(project, arguments, code):
    assert main(["check", *arguments.split()]) == code


def test_the_command_takes_each_declaration(project):
    flags = {
        "--prompt": "환불해 주세요",
        "--tool": "guards:pay",
        "--tool-call": 'pay={"amount": 5}',
        "--context": "guards:USER",
        "--state-schema": "guards:Shop",
        "--state": '{"branch": "부산"}',
        "--resume": "guards:agree",
    }
    assert main(["check", "guards:picky", *(part for pair in flags.items() for part in pair)]) == 0
    assert any(sys.modules["guards"].paid)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("guards", "expected package.module:name"),
        ("app/guards.py:Sound", "expected package.module:name"),
        ("nowhere:Sound", "No module named 'nowhere'"),
        ("guards:Missing", "no attribute 'Missing'"),
        ("guards:NeedsOptions", "needs no arguments"),
        ("guards:USER", "did not make a middleware"),
        ("guards:Sound --resume guards:USER", "resume must be a function"),
        ("guards:Sound --state [1]", "expected a JSON object"),
        ("guards:Sound --tool-call pay={", "is not JSON"),
    ],
)
def test_a_bad_target_or_flag_exits_with_2_and_its_cause(project, capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(["check", *arguments.split()]))
    assert message in capsys.readouterr().err
