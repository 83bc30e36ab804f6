"""Timeouts, background jobs and strict modes, in a session that has to last."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from langchain_middlewares.shell import HostExecutionPolicy, RedactionRule, pipes
from tests.shell.support import Terminal, briefly, eventually, is_running, pid_in, written
from tests.support import Runner


def hints(result):
    """The commands that a result gives to read a job and to stop it."""
    return re.findall(r"`(.+?)`", result.content)


def test_the_model_chooses_a_timeout_up_to_the_cap(terminal):
    sh = terminal(limits={"command_timeout": 0.1})
    assert "up to 600" in sh.shell.tools[0].description
    assert sh({"command": "sleep 0.2; echo done", "timeout": 20}).content == "done\n"
    assert "after 0.1 seconds" in sh({"command": "sleep 60", "timeout": 0}).content
    capped = terminal(max_timeout=0.2).turn({"command": "sleep 60", "timeout": 9999}, "sleep 60")
    assert all("after 0.2 seconds" in result.content for result in capped)
    assert "up to 900" in terminal(limits={"command_timeout": 900}).shell.tools[0].description


@pytest.mark.parametrize("policy", [None, HostExecutionPolicy(create_process_group=False)])
def test_a_timeout_ends_that_command_only(terminal, policy):
    sh = terminal(execution_policy=policy, shell_command=["env", "bash"])
    server, late, after = sh.turn(
        "mkdir d; cd d; x=1; sleep 60 | sleep 60 & echo $!",
        briefly("echo progress; y=2; sh -c 'echo $$; exec sleep 100'"),
        "echo $x $y ${PWD##*/}",
    )
    assert late.content.startswith("Error: Command timed out after 0.3 seconds.\n\nprogress\n")
    assert (late.artifact["timed_out"], late.artifact["exit_code"]) == (True, None)
    assert late.status == "error" and not is_running(late.content.splitlines()[3])
    assert after.content == "1 2 d\n" and is_running(pid_in(server))


def test_no_later_step_of_a_command_runs_after_its_timeout(make_shell, tmp_path):
    commands = [
        "sleep 60; touch ran",
        "sleep 60 || touch ran\ntouch ran",
        "while :; do :; done; touch ran",
        "for n in 1 2; do sleep 60 | cat; touch ran; done",
        'touch "ran$(sleep 60)"',
        "f() { sleep 60; touch ran; }; g() { f; touch ran; }; g || (touch ran); touch ran",
        ". <(echo 'sleep 60; touch ran'); touch ran",
        "sh -c 'sleep 60; touch ran'",
        "(sleep 60; touch ran) & wait; touch ran",
        "sh -c 'trap \"\" TERM; sleep 60; touch ran'",
    ]
    sh = Terminal(Runner("invoke"), make_shell(tmp_path))
    sh("x=kept")
    for command in commands:
        late, after = sh.turn({"command": command, "timeout": 0.1}, "ls; echo $x")
        assert late.artifact["timed_out"] and after.content == "kept\n", command


@pytest.mark.parametrize(
    ("program", "command"), [("/bin/sh", "sleep"), ("/bin/bash", "exec sleep")]
)
def test_a_shell_that_cannot_be_interrupted_is_set_up_again(terminal, program, command):
    sh = terminal(shell_command=program, startup_commands="setup=yes")
    late, after = sh.turn(briefly(f"x=1; {command} 60; touch ran"), 'ls; echo "$setup[$x]"')
    assert "session ended" in late.content and after.content == "yes[]\n"


def test_a_job_is_started_read_and_stopped(terminal, tmp_path):
    sh = terminal(tmp_path, redaction_rules=[RedactionRule("email")])
    server = "cat go; echo kim@example.com; echo warning >&2; echo $$ > pid; exec sleep 60"
    read, stop = hints(sh(f"mkfifo go; cd . && sh -c '{server}' && true &"))
    other = sh("echo serving > go; until test -s pid; do sleep 0.01; done; echo mine")
    assert other.content == "mine\n"
    expected = ["[REDACTED_EMAIL]", "serving", "warning"]
    eventually(lambda: sorted(sh(read).content.split()) == expected)
    assert sh(stop).status == "success"
    eventually(lambda: not is_running(written(tmp_path / "pid")))
    assert sh("echo mine").content == "mine\n"


def test_commands_still_run_once_the_sessions_folder_is_gone(terminal, tmp_path):
    sh = terminal(tmp_path)
    shutil.rmtree(sh("x=kept; printf $LANGCHAIN_SHELL_FOLDER").content)
    assert sh("echo $x").content == "kept\n"


def test_a_noisy_daemon_neither_blocks_nor_fills_the_disk(terminal, tmp_path, monkeypatch):
    monkeypatch.setattr(pipes, "MAX_LOG_BYTES", 100_000)
    sh = terminal(tmp_path)
    (read,) = hints(sh("mkfifo go; ((cat go; seq 200000; echo > finished) &)"))
    sh("echo > go")
    written(tmp_path / "finished")
    eventually(lambda: sh(read).content.endswith("200000\n"))
    assert os.path.getsize(read.split()[1]) < 200_000


@pytest.mark.parametrize("program", ["/bin/bash", "/bin/sh"])
def test_strict_mode_lasts_for_one_command(terminal, program):
    _, failed, after = terminal(shell_command=program).turn(
        "set -eu; x=kept", "grep absent /dev/null", 'echo "$x$unset"'
    )
    assert failed.content == "<no output>\n\nExit code: 1" and after.content == "kept\n"


@pytest.fixture
def interruptible():
    """A shell inherits an ignored SIGINT, as from tests that were started in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_strict_mode_stops_a_command_and_not_the_session(interruptible, terminal):
    cases = {
        "false; echo on": 1,
        "f() { (exit 3); echo on; }; f; echo on": 3,
        "(false; echo on); echo on": 1,
        "false | true; echo on": 1,
        "false || true; if false; then :; fi": 0,
        "sh -c 'kill -INT $$'; echo on": 130,
    }
    strict = [f"set -euo pipefail; {command}" for command in cases]
    _, *results, after = terminal().turn("x=kept", *strict, "false; echo $x")
    assert [result.artifact["exit_code"] for result in results] == list(cases.values())
    assert not any("on\n" in result.content for result in results)
    assert after.content == "kept\n"


@pytest.mark.parametrize(
    "options", [{"startup_commands": "set -e"}, {"shell_command": ["/bin/bash", "-e"]}]
)
def test_strict_mode_that_the_app_chose_holds_for_every_command(terminal, options):
    results = terminal(**options).turn("false; echo on", "false; echo on")
    assert [result.content for result in results] == ["<no output>\n\nExit code: 1"] * 2


PROGRAM = r"""
import sys
from langchain_middlewares.shell import ShellToolMiddleware
from tests.shell.support import Terminal
from tests.support import Runner

assert sys.getfilesystemencoding() == "ascii"
sh = Terminal(Runner("invoke"), ShellToolMiddleware(env={"WHO": "\uae40"}))
result = sh("x=\ud55c\uae00; mkdir $x; cd $x; echo ${PWD##*/} ${#x} $WHO")
assert result.content == "\ud55c\uae00 2 \uae40\n", ascii(result.content)
"""


def test_korean_runs_whatever_the_locale_of_the_program(home):
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=Path(__file__).parents[2], env=env, check=True
    )
