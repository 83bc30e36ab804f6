"""The reaper signals nothing but its own session. Every process here is the test's own."""

import os
import signal
import subprocess
import sys

import pytest

from langchain_middlewares.shell import reaper
from langchain_middlewares.shell.reaper import TAG_NAME, Process, end_processes, identify
from tests.shell.support import eventually, is_running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@pytest.fixture
def start():
    """Start a script in a session of its own. `cat` waits until the test ends."""
    started = []

    def start(script="exec cat", **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        env["PATH"] = os.environ["PATH"]
        command = ["/bin/sh", "-c", script]
        started.append(subprocess.Popen(command, env=env, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.communicate()


@pytest.fixture
def signals(monkeypatch):
    """Record signals in place of sending them."""
    sent = []
    monkeypatch.setattr(reaper, "SHORT_GRACE", 0)
    for name in ("kill", "killpg"):
        monkeypatch.setattr(os, name, lambda pid, number: sent.append(pid))
    return sent


def earlier_holder_of(pid):
    return Process(pid, identify(pid).started - 1)


@pytest.mark.parametrize("pid", [-1, 0, 1])
def test_an_id_that_no_shell_can_have_is_refused(signals, pid):
    with pytest.raises(ValueError, match="not the id of a shell"):
        end_processes("tag", Process(pid, 0), 0, "")
    assert signals == []


def test_a_stranger_that_took_the_shells_id_is_left_alone(start, signals):
    stranger = start()
    end_processes("tag", earlier_holder_of(stranger.pid), 0, "")
    assert signals == []
    end_processes("tag", identify(stranger.pid), 0, "")
    assert set(signals) == {stranger.pid}


def test_a_daemon_whose_session_took_the_shells_id_is_left_alone(start, signals):
    launcher = start("exec 3<&0; cat <&3 & echo $!")
    shell, daemon = earlier_holder_of(launcher.pid), int(launcher.stdout.readline())
    launcher.wait()
    assert os.getsid(daemon) == shell.pid
    end_processes("tag", shell, 0, "")
    assert signals == []


def test_only_the_whole_tag_counts(start, signals):
    tag = os.urandom(8).hex()
    shell = start()
    environments = [{TAG_NAME: tag}, {TAG_NAME: f"{tag}2"}, {"NOTE": f"{TAG_NAME}={tag}"}]
    jobs = [start("echo; read line", **env) for env in environments]
    for job in jobs:
        job.stdout.readline()
    end_processes(tag, identify(shell.pid), 0, "")
    assert set(signals) == {shell.pid, jobs[0].pid}


def test_with_no_proc_the_session_is_ended(start, monkeypatch):
    shell, bystander = start(), start()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(reaper, "SHORT_GRACE", 0)
        end_processes("tag", identify(shell.pid), 0, "")
    assert shell.wait(20) in (-signal.SIGHUP, -signal.SIGTERM) and bystander.poll() is None


def test_a_job_with_no_tag_ends_with_a_shell_that_exited(terminal):
    result = terminal()("env -i sleep 60 & echo $!; sleep 0.1; exit")
    eventually(lambda: not is_running(result.content.split()[0]))
