"""The sandbox, tried against files and a listener that each test sets up."""

import os
import shutil
import socket
import subprocess
from uuid import uuid4

import pytest

from langchain_middlewares.shell import BubblewrapExecutionPolicy, ShellStartError
from tests.shell.support import briefly, eventually


@pytest.fixture
def sandbox(terminal, need, home):
    need(shutil.which("bwrap"), "bubblewrap")
    probe = subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"])
    need(probe.returncode == 0, "permission to create namespaces")
    return lambda root=None, **options: terminal(
        root, execution_policy=BubblewrapExecutionPolicy(**options)
    )


def test_only_the_workspace_is_changed(sandbox, tmp_path, home):
    (shown := tmp_path / "shown").mkdir()
    (shown / "f").write_text("visible")
    sh = sandbox(tmp_path / "작업 폴더", read_only_paths=[shown])
    inside, read, write, _, system = sh.turn(
        "echo data > f",
        f"cat {shown}/f",
        f"echo changed > {shown}/f",
        f"touch ../outside {home}/new",
        "for d in / /usr /etc; do test -w $d && echo $d; done; grep CapEff /proc/self/status",
    )
    assert inside.status == "success" and (tmp_path / "작업 폴더" / "f").read_text() == "data\n"
    assert read.content == (shown / "f").read_text() == "visible"
    assert "Read-only" in write.content
    assert not (tmp_path / "outside").exists() and not (home / "new").exists()
    assert system.content.split() == ["CapEff:", "0" * 16]


@pytest.mark.parametrize("workspace", ["elsewhere", "home/project", "."])
def test_home_is_hidden_wherever_the_workspace_is(sandbox, home, workspace):
    result = sandbox(home.parent / workspace)("touch made; cat ~/.aws/credentials")
    assert "No such file" in result.content and (home.parent / workspace / "made").exists()


@pytest.mark.parametrize("enabled", [False, True])
def test_network_only_when_asked(sandbox, enabled):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = f"echo hi > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        result = sandbox(network_enabled=enabled)(command)
    assert result.status == ("success" if enabled else "error")


def test_session_lasts_across_turns_and_its_jobs_last_until_it_closes(sandbox):
    name = uuid4().hex

    def job_is_running():
        return name in subprocess.run(["ps", "-eo", "args"], capture_output=True, text=True).stdout

    sh = sandbox()
    started = sh(f"x=1; (echo up; exec -a {name} sleep 60) &")
    eventually(job_is_running)
    late, after = sh.turn(briefly("sleep 100; x=2"), "echo $x")
    assert "Stop it with" in started.content and late.artifact["timed_out"]
    assert after.content == "1\n" and job_is_running()
    sh.shell.close()
    assert not job_is_running()


@pytest.mark.parametrize("problem", ["missing", "refused"])
def test_an_unavailable_sandbox_is_an_error_and_nothing_runs(terminal, tmp_path, problem):
    binary = tmp_path / "bwrap"
    if problem == "refused":
        binary.write_text("#!/bin/sh\necho 'bwrap: no permission' >&2; exit 1\n")
        binary.chmod(0o755)
    policy = BubblewrapExecutionPolicy(binary=str(binary))
    sh = terminal(tmp_path / "w", execution_policy=policy, startup_commands="touch set-up")
    with pytest.raises(ShellStartError, match=r"not on PATH|no permission"):
        sh("touch ran")
    assert os.listdir(tmp_path / "w") == []


@pytest.mark.parametrize(
    "options",
    [{"read_only_paths": "/usr"}, {"read_only_paths": ["/no/such"]}, {"network_enabled": "no"}],
)
def test_wrong_options(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        BubblewrapExecutionPolicy(**options)
