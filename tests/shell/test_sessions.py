"""Who gets which session, and when it ends."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langchain_middlewares.human_in_the_loop import HumanInTheLoopMiddleware
from langchain_middlewares.shell import DockerExecutionPolicy, ShellStartError
from langchain_middlewares.testing import ScriptedModel, check_middleware
from langchain_middlewares.tool_retry import ToolRetryMiddleware
from tests.shell.support import (
    FAIL,
    LOST,
    Terminal,
    ask,
    eventually,
    follow_orders,
    is_running,
    pid_in,
    written,
)
from tests.support import Runner, assert_valid_history, on_thread, tool_results

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
ROOT = Path(__file__).parents[2]


def test_state_lasts_across_turns_but_not_threads(terminal):
    sh = terminal()
    sh("mkdir d; cd d; echo data > f; x=1; hi() { echo hi; }")
    assert sh("cat f; echo $x; hi").content == "data\n1\nhi\n"
    assert sh('ls; echo "[$x]"', thread="other").content == "[]\n"
    sh.saver.delete_thread("main")
    assert sh('ls; echo "[$x]"').content == "[]\n"


def test_conforms(make_shell):
    report = check_middleware(make_shell)
    assert report.ok, str(report)


@pytest.mark.parametrize("side", ["before", "after"])
def test_tool_retry_repeats_neither_a_command_nor_a_failed_start(terminal, tmp_path, side):
    stack = {side: [ToolRetryMiddleware(initial_delay=0)]}
    sh = terminal(tmp_path, limits={"command_timeout": 0.2}, **stack)
    sh.turn("echo a >> ran; false", "echo b >> ran; sleep 9")
    with pytest.raises(ShellStartError):
        terminal(tmp_path, startup_commands="echo c >> ran; false", **stack)("true")
    assert (tmp_path / "ran").read_text() == "a\nb\nc\n"


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("kind", [HumanInTheLoopMiddleware, langchain.HumanInTheLoopMiddleware])
def test_state_lasts_across_approvals(terminal, run, kind, side):
    sh = terminal(**{side: [kind({"shell": True})]})
    run(sh.agent, ask("echo data > f.txt; x=1", "cat f.txt; echo $x"))
    run(sh.agent, APPROVE)
    assert tool_results(run(sh.agent, APPROVE))[-1].content == "data\n1\n"


def test_nothing_starts_until_the_tool_is_used(terminal, tmp_path):
    terminal(tmp_path / "new", startup_commands="touch a", shutdown_commands="touch b").turn()
    assert not (tmp_path / "new").exists()


def test_a_run_with_no_checkpointer_has_a_session_of_its_own(terminal, run, tmp_path):
    ending = f"echo $x >> {tmp_path}/ended"
    sh = terminal(
        checkpointer=None, shutdown_commands=ending, limits={"writable_paths": [tmp_path]}
    )
    _, seen = sh.turn("x=1; sleep 60 &", "echo $x $! $PWD")
    x, job, workspace = seen.content.split()
    assert x == "1" and not is_running(job) and not os.path.exists(workspace)
    assert (tmp_path / "ended").read_text() == "1\n"

    first = run(sh.agent, ask("x=1"), config={"configurable": {}})
    again = {"messages": first["messages"] + ask("x=2", 'echo "[$x]"')["messages"]}
    *_, told, after = tool_results(run(sh.agent, again, config={"configurable": {}}))
    assert LOST in told.content and after.content == "[]\n"


def test_runs_at_the_same_time_share_nothing(terminal):
    agent = terminal(checkpointer=None, max_idle_sessions=0).agent
    asked = [ask(f"x={n}", "sleep 0.05", "echo $x") for n in range(6)]
    results = agent.batch(asked, on_thread())
    assert [tool_results(r)[-1].content for r in results] == [f"{n}\n" for n in range(6)]


def test_a_run_that_raises_leaks_nothing(terminal, tmp_path):
    sh = terminal(tmp_path, checkpointer=None)
    with pytest.raises(ConnectionError):
        sh.turn("sleep 60 & echo $! > pid", FAIL)
    assert not is_running(written(tmp_path / "pid"))


def test_a_stream_that_is_dropped_leaks_nothing(make_shell, tmp_path):
    agent = Terminal(Runner("invoke"), make_shell(tmp_path), checkpointer=None).agent
    for update in agent.stream(ask("echo $$ > pid", "true"), stream_mode="updates"):
        if "tools" in update:
            break
    assert not is_running(written(tmp_path / "pid"))


def test_a_saved_thread_keeps_its_session_through_a_failed_run(terminal):
    sh = terminal()
    with pytest.raises(ConnectionError):
        sh.turn("x=1", FAIL)
    assert sh("echo $x").content == "1\n"


@pytest.mark.parametrize("checkpointer", [True, None])
def test_cancelling_kills_the_command_and_never_blocks_the_loop(make_shell, tmp_path, checkpointer):
    sh = Terminal(Runner("ainvoke"), make_shell(tmp_path), checkpointer=checkpointer)

    async def cancel():
        task = asyncio.create_task(
            sh.agent.ainvoke(ask("x=1", "sleep 60 & echo $! > pid; wait"), on_thread())
        )
        pid = await asyncio.to_thread(written, tmp_path / "pid")
        assert not task.done()
        task.cancel()
        await asyncio.wait([task])
        return pid

    pid = asyncio.run(cancel())
    eventually(lambda: not is_running(pid))
    assert sh('echo "[$x]"').content == ("[1]\n" if checkpointer else "[]\n")
    assert_valid_history(sh.model.calls[-1].messages)


def test_another_worker_tells_the_model_first_and_runs_nothing(terminal, tmp_path):
    a = terminal(tmp_path)
    b = terminal(tmp_path, checkpointer=a.saver)
    a("mkdir d; cd d; touch f; x=a")
    *told, after = b.turn(["touch ran$x", "rm f"], 'echo "[$x]" *; x=b')
    assert all(LOST in result.content and result.status == "error" for result in told)
    assert after.content == "[] f\n"
    for worker in (a, b):
        stale, after = worker.turn("touch ran", 'echo "[$x]" *; x=again')
        assert LOST in stale.content and after.content == "[] f\n"


def test_workers_that_take_turns_still_run_commands(terminal, tmp_path):
    a = terminal(tmp_path)
    b = terminal(tmp_path, checkpointer=a.saver)
    a("mkdir d; cd d; touch f")
    assert LOST in b("ls").content
    assert a("ls").content == "f\n"


def test_a_call_beside_one_that_ends_the_shell_is_not_run(terminal):
    results = terminal().turn(["exit 3", "exit 3"], "echo on")
    assert sorted(LOST in result.content for result in results[:2]) == [False, True]
    assert results[2].content == "on\n"


def test_a_loss_is_told_after_the_history_was_replaced(make_shell, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
        a, b = (Terminal(Runner("invoke"), make_shell(), checkpointer=saver) for _ in "ab")
        a("touch f")
        messages = a.agent.get_state(on_thread()).values["messages"]
        gone = [{"role": "remove", "id": message.id, "content": ""} for message in messages[1:3]]
        a.agent.update_state(on_thread(), {"messages": gone})
        assert "temporary workspace are gone" in b("ls").content


def test_the_longest_idle_session_is_closed(terminal, tmp_path):
    sh = terminal(tmp_path, max_idle_sessions=2, shutdown_commands="echo $x >> ended")
    jobs = {name: pid_in(sh(f"x={name}; sleep 60 & echo $!", thread=name)) for name in "abac"}
    assert (tmp_path / "ended").read_text() == "b\n"
    assert [is_running(jobs[name]) for name in "abc"] == [True, False, True]
    assert sh("echo $x", thread="a").content == "a\n"
    assert LOST in sh("echo $x", thread="b").content


def test_a_paused_run_counts_as_idle(terminal, run, tmp_path):
    approval = langchain.HumanInTheLoopMiddleware({"shell": True})
    sh = terminal(tmp_path, after=[approval], max_idle_sessions=0)
    run(sh.agent, ask("echo $$ > pid", "true"))
    run(sh.agent, APPROVE)
    assert not is_running(written(tmp_path / "pid"))
    assert LOST in tool_results(run(sh.agent, APPROVE))[-1].content


def test_close_ends_jobs_that_left_the_process_group(terminal, need):
    need(shutil.which("setsid"), "setsid")
    sh = terminal(limits={"termination_timeout": 0.1})
    escapes = [
        "sleep 60 & echo $!",
        "timeout 60 sleep 60 & echo $!",
        "(setsid sleep 60 & echo $!)",
        "sh -c 'env -i setsid sleep 60 & echo $!; wait' > pid & sleep 0.1; cat pid",
        "(trap '' TERM; sleep 60) & echo $!",
    ]
    jobs = [pid_in(result) for result in sh.turn(*escapes)]
    other = sh("echo $$", thread=7).content
    assert all(map(is_running, jobs))
    sh.shell.close("main")
    assert not any(map(is_running, jobs)) and is_running(other)
    sh.shell.close(7)
    assert not is_running(other)
    assert LOST in sh("true").content


def test_shutdown_commands_run_even_after_the_shell_exited(terminal, tmp_path):
    sh = terminal(tmp_path, shutdown_commands=["false", "touch ended"])
    sh("exit")
    sh.shell.close()
    assert (tmp_path / "ended").exists()


def test_subagents_on_one_thread_have_their_own_sessions(run, make_shell):
    shell = make_shell()
    helper = create_agent(ScriptedModel(follow_orders), middleware=[shell])

    @tool
    def delegate(name: str) -> str:
        """Run a subagent."""
        steps = ask(f"x={name}$x", "sleep 0.1", "echo $x $$")
        return tool_results(helper.invoke(steps))[-1].content

    sh = Terminal(run, shell, tools=[delegate])
    both = [{"tool": "delegate", "name": name} for name in "ab"]
    _, a, b, parent = sh.turn("x=parent", both, "echo $x")
    assert [r.content.split()[0] for r in (a, b, parent)] == ["a", "b", "parent"]
    assert not any(is_running(result.content.split()[1]) for result in (a, b))


def test_a_subagent_keeps_its_session_across_approvals(run, make_shell):
    stack = [make_shell(), langchain.HumanInTheLoopMiddleware({"shell": True})]
    helper = create_agent(ScriptedModel(follow_orders), middleware=stack)

    @tool
    def delegate() -> str:
        """Run a subagent."""
        return tool_results(helper.invoke(ask("x=1", "echo $x")))[-1].content

    agent = create_agent(ScriptedModel(follow_orders), [delegate], checkpointer=InMemorySaver())
    run(agent, ask({"tool": "delegate"}))
    run(agent, APPROVE)
    assert tool_results(run(agent, APPROVE))[-1].content == "1\n"


def test_an_agent_that_is_a_node_keeps_its_session_across_turns(run, make_shell):
    agent = create_agent(ScriptedModel(follow_orders), middleware=[make_shell()])
    graph = StateGraph(MessagesState).add_node("coder", agent).add_edge(START, "coder")
    graph = graph.compile(checkpointer=InMemorySaver())
    history = run(graph, ask("x=1"))["messages"]
    assert tool_results(run(graph, ask("echo $x")))[-1].content == "1\n"
    copied = {"messages": history + ask("true", 'echo "[$x]"')["messages"]}
    assert tool_results(run(graph, copied, "other"))[-1].content == "[]\n"


PROGRAM = """
import os, sys, time
from langchain_middlewares.shell import ConfinedExecutionPolicy, ShellToolMiddleware
from tests.shell.support import Terminal
from tests.support import Runner

folder, ending = sys.argv[1:]
policy = ConfinedExecutionPolicy(writable_paths=[folder])
shell = ShellToolMiddleware(execution_policy=policy, shutdown_commands=f"echo $x >> {folder}/ended")
sh = Terminal(Runner("invoke"), shell)
sh("x=1; sleep 60 &")
if not (child := os.fork()):
    time.sleep(60 if ending == "killed" else 0)
    sys.exit()
if ending != "killed":
    os.waitpid(child, 0)
sh(f"echo {child} $$ $! $PWD > {folder}/facts; " + ("sleep 60" if ending == "killed" else ":"))
"""


@pytest.mark.parametrize("ending", ["exits", "killed"])
def test_nothing_outlives_the_program_and_a_fork_changes_nothing(make_shell, tmp_path, ending):
    with subprocess.Popen([sys.executable, "-c", PROGRAM, tmp_path, ending], cwd=ROOT) as program:
        child, shell, job, workspace = written(tmp_path / "facts").split()
        if ending == "killed":
            program.kill()
    try:
        eventually(lambda: not (is_running(shell) or is_running(job) or os.path.exists(workspace)))
    finally:
        if ending == "killed":
            os.kill(int(child), signal.SIGKILL)
    if ending == "exits":
        assert (tmp_path / "ended").read_text() == "1\n"


def test_a_container_is_labelled_and_killed(terminal, tmp_path):
    fake = tmp_path / "docker"
    fake.write_text(
        f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n'
        "case $1 in run) exec /bin/sh;; ps) echo abc123;; esac\n"
    )
    fake.chmod(0o755)
    sh = terminal(execution_policy=DockerExecutionPolicy(binary=str(fake)))
    assert sh("echo hi").content == "hi\n"
    sh.shell.close()
    started, listed, killed = (tmp_path / "calls").read_text().splitlines()
    assert f"--label {listed.partition('label=')[2]} " in started
    assert "PATH=" not in started and " -v " not in started
    assert killed == "kill abc123"
