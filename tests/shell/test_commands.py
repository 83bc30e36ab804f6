"""What one command does, and what the model is told of it."""

import logging
import random
import shutil

import pytest
from langchain.agents import middleware as langchain
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_middlewares import shell as ours
from langchain_middlewares.shell import (
    HostExecutionPolicy,
    RedactionRule,
    ShellStartError,
    ShellToolMiddleware,
)
from tests.shell.support import LOST, Terminal, eventually, is_running, pid_in
from tests.support import Runner, assert_takes_arguments_of, assert_valid_history, loop_nodes

SHELLS = ["/bin/bash", "/bin/sh"]


def test_is_a_drop_in(terminal):
    assert_takes_arguments_of(ShellToolMiddleware, langchain.ShellToolMiddleware)
    mine, theirs = terminal(), langchain.ShellToolMiddleware()
    assert mine.shell.name == theirs.name
    a, b = (convert_to_openai_tool(m.tools[0])["function"] for m in (mine.shell, theirs))
    assert a["parameters"]["properties"].pop("timeout")["default"] is None
    assert (a["name"], a["parameters"]) == (b["name"], b["parameters"])
    assert loop_nodes(mine.agent) == []
    for name in ("Host", "Docker", "CodexSandbox"):
        name += "ExecutionPolicy"
        assert getattr(ours, name) is getattr(langchain, name)


def test_results_match_the_built_in(terminal, run):
    steps = ["echo hi", "true", "echo no >&2; false", {"restart": True}]
    theirs = Terminal(run, langchain.ShellToolMiddleware(), checkpointer=None)
    for a, b in zip(terminal().turn(*steps), theirs.turn(*steps), strict=True):
        assert (a.content, a.status, a.name) == (b.content, b.status, b.name)
        assert a.artifact.keys() == b.artifact.keys()


@pytest.mark.parametrize("program", SHELLS)
def test_awkward_commands_answer_and_keep_the_session(terminal, program):
    cases = {
        "printf hi": (0, "hi"),
        "echo foo(bar)": (2, "yntax error"),
        "echo it's": (2, "[stderr]"),
        "echo $(": (2, "[stderr]"),
        "cat": (0, "<no output>"),
        "read answer": (1, "<no output>"),
        "cat <<END\nunclosed": (0, "unclosed"),
        "cat <<'END'\n$x '\\n' \"\nEND": (0, "$x '\\n' \"\n"),
        "echo a # comment": (0, "a\n"),
        "exec >/dev/null 2>&1 </dev/zero": (0, "<no output>"),
        "echo once >> n; cat n": (0, "once\n"),
        "wc -l < n": (0, "1"),
        "echo a \\": (0, "a"),
        "-x": (127, "not found"),
        "printf '\\036'": (0, "\x1e"),
        "set -x; set +x": (0, "set +x"),
        f": {'x' * 200_000}; echo long": (0, "long\n"),
    }
    _, *results, last = terminal(shell_command=program).turn("x=kept", *cases, "echo $x")
    for (command, (code, text)), result in zip(cases.items(), results, strict=True):
        assert result.artifact["exit_code"] == code, command
        assert result.status == ("error" if code else "success")
        assert text in result.content and "printf" not in result.content
    assert last.content == "kept\n"


@pytest.mark.parametrize("program", SHELLS)
def test_no_syntax_error_spoils_the_next_command(make_shell, program):
    rng = random.Random(6)
    parts = ["$(", "${", "((", "[[", "`", "'", '"', "{", "}", "(", ")", "if", "case a in", "\\"]
    parts += ["a=(", "<<E", "\n", ";", "|", "&&", "for", "echo", "$((", "f()", "<("]
    steps = []
    for _ in range(60):
        steps += [" ".join(rng.choices(parts, k=rng.randint(1, 4))), "echo fine"]
    shell = make_shell(shell_command=program, limits={"command_timeout": 5})
    results = Terminal(Runner("invoke"), shell, checkpointer=None).turn(*steps)
    assert not any(result.artifact["timed_out"] for result in results)
    assert all(result.content == "fine\n" for result in results[1::2])


@pytest.mark.parametrize("flags", [["-e"], ["-u"], ["--posix"], ["--norc", "-i"]])
def test_a_command_runs_once_whatever_the_flags_of_the_shell(terminal, tmp_path, flags):
    command = "echo once >> n; shopt -s extglob\nls !(other)"
    result = terminal(tmp_path, shell_command=["/bin/bash", *flags], env={"HISTFILE": ""})(command)
    assert "n" in result.content.splitlines() and (tmp_path / "n").read_text() == "once\n"


@pytest.mark.parametrize(
    ("command", "code"),
    [("exit 3", 3), ("kill -9 $$", 137), ("sleep 60 & exit 4", 4)],
)
def test_a_command_that_ends_the_shell(terminal, command, code):
    _, ended, after = terminal(startup_commands="setup=yes").turn(
        "mkdir d; cd d; touch f; x=1", f"echo bye; {command}", 'echo "$setup [$x]" *'
    )
    assert ended.content.startswith("bye\n\nNote: the shell session ended")
    assert ended.content.endswith(f"Exit code: {code}")
    assert after.content == "yes [] f\n"


def test_parallel_commands_have_a_timeout_each(terminal):
    results = terminal(limits={"command_timeout": 1.1}).turn(["sleep 0.6; echo $$"] * 2)
    assert [result.status for result in results] == ["success"] * 2
    assert results[0].content == results[1].content


def test_a_command_is_not_run_in_the_wrong_directory(terminal, tmp_path):
    (tmp_path / "precious").touch()
    *_, refused, after = terminal(tmp_path).turn(
        "mkdir build; cd build", "rmdir ../build; exit 1", "rm -f ./*", "ls"
    )
    assert refused.status == "error" and "was not run" in refused.content
    assert after.content == "precious\n"


def test_a_shell_that_died_while_idle_is_reported(terminal):
    sh = terminal()
    pid = sh("(sleep 0.2; kill -9 $$) & echo $$")
    eventually(lambda: not is_running(pid_in(pid)))
    told, after = sh.turn("touch ran", "ls; echo hi")
    assert LOST in told.content and after.content == "hi\n"


def test_restart_keeps_only_files(terminal):
    job, restarted, after = terminal(startup_commands="s=1").turn(
        "touch f; x=1; cd /; sleep 60 & echo $!", {"restart": True}, 'echo "$s[$x]" *'
    )
    assert (restarted.content, after.content) == ("Shell session restarted.", "1[] f\n")
    assert not is_running(pid_in(job))


def test_bad_arguments_are_tool_errors(terminal):
    bad = [{}, {"command": ""}, {"command": "ls", "restart": True}, {"command": 5}, "echo \0"]
    bad += [{"command": "ls", "timeout": -1}, {"command": "ls", "timeout": "soon"}]
    *errors, last = terminal().turn(*bad, {"command": "echo ok", "self": 1, "runtime": 2})
    assert [error.status for error in errors] == ["error"] * len(bad)
    assert last.content == "ok\n"


def test_environment_is_an_allow_list(terminal, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("LANG", "LC_ALL", "LC_CTYPE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", "http://kim:sk-secret@127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "localhost")
    monkeypatch.setenv("LC_ALL", "C")
    sh = terminal(env={"PORT": 80}, execution_policy=HostExecutionPolicy())
    listed, length = sh.turn("env", "x=한글; echo ${#x}")
    found = dict(line.split("=", 1) for line in listed.content.splitlines())
    assert (found["HOME"], found["PORT"], found["LANG"]) == (str(tmp_path), "80", "C.UTF-8")
    assert found["NO_PROXY"] == "localhost"
    assert shutil.which("ls", path=found["PATH"])
    assert "sk-secret" not in listed.content
    assert length.content == "2\n"


def test_overrides_choose_workspace_and_environment(terminal, tmp_path):
    class PerThread(ShellToolMiddleware):
        def workspace_for(self, runtime):
            return tmp_path / runtime.config["configurable"]["thread_id"]

        def environment_for(self, runtime):
            return super().environment_for(runtime) | {"WHO": "김"}

    terminal(kind=PerThread)("echo $WHO > f", thread="가 나")
    assert (tmp_path / "가 나" / "f").read_text() == "김\n"


def test_a_failed_start_raises_and_the_thread_stays_usable(terminal, tmp_path):
    sh = terminal(tmp_path, startup_commands="cat needed")
    with pytest.raises(ShellStartError, match=r"(?s)'cat needed' failed with exit code 1.*No such"):
        sh("touch ran")
    (tmp_path / "needed").touch()
    assert sh("ls").content == "needed\n"
    assert_valid_history(sh.model.calls[-1].messages)
    _, broken = sh.turn("rm needed", {"restart": True})
    assert broken.status == "error" and "Failed to restart" in broken.content
    with pytest.raises(ShellStartError, match="no-such-shell"):
        terminal(shell_command="no-such-shell")("true")


def test_logs_hold_no_commands_or_output(terminal, caplog):
    caplog.set_level(logging.INFO, "langchain_middlewares")
    terminal(redaction_rules=[RedactionRule("email")])("echo kim@example.com; exit 1")
    assert [r.event for r in caplog.records] == ["output redacted", "shell exited"]
    assert "example" not in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"max_idle_sessions": -1},
        {"max_timeout": 0},
        {"max_timeout": "60"},
        {"shell_command": []},
        {"startup_commands": [1]},
        {"env": {1: "a"}},
        {"env": {"A=B": "c"}},
        {"workspace_root": __file__},
        {"execution_policy": HostExecutionPolicy},
        {"execution_policy": HostExecutionPolicy(max_output_bytes=0)},
        {"redaction_rules": ["email"]},
        {"redaction_rules": [RedactionRule("email", "hide")]},
    ],
)
def test_wrong_options_fail_in_the_constructor(options):
    with pytest.raises((TypeError, ValueError)):
        ShellToolMiddleware(**options)
