"""The default policy, tried against files, processes and listeners that each test sets up."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import zipfile

import landlockpy
import pytest
from langchain.agents import middleware as langchain

from langchain_middlewares.shell import (
    ConfinedExecutionPolicy,
    HostExecutionPolicy,
    ShellStartError,
)
from langchain_middlewares.shell.sandbox import macos, paths
from tests.shell.support import SECRET, Terminal
from tests.support import Runner

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Landlock")

TOLD = "this shell is confined"
WAY_OUT = r"execution_policy=HostExecutionPolicy\(\)"


@pytest.fixture
def run():
    """A shell starts in the same way under `ainvoke`, which the other tests cover."""
    return Runner("invoke")


@pytest.fixture(params=[2, 6, None], ids=["linux-5.19", "linux-6.12", "this-linux"])
def kernel(request, monkeypatch):
    """Use only what an older Landlock knows."""
    if request.param:
        version = min(request.param, landlockpy.abi_version())
        monkeypatch.setattr(landlockpy._syscall, "abi_version", lambda: version)


def put(path, text=SECRET, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def add_to_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))


def python(code):
    return f'{sys.executable} -S -c "{code}"'


def assert_denied(results):
    for result in results:
        assert result.status == "error" and TOLD in result.content, result.content
        assert SECRET not in result.content


@pytest.mark.parametrize("workspace", ["작업 폴더", "home/project"])
def test_secrets_cannot_be_read(terminal, home, workspace):
    beside = put(home.parent / ".env")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": SECRET}) as other:
        results = terminal(home.parent / workspace).turn(
            "cat ~/.aws/credentials",
            f"cat {home}/.aws/credentials",
            f"ls {home}",
            f"cat {beside}",
            f"ln -s {beside} link; cat link",
            f"cat /proc/{other.pid}/environ",
            f"head -c 0 /proc/{other.pid}/mem",
            "head -c 0 /proc/$PPID/environ",
        )
    assert_denied(results)


def test_only_the_workspace_and_its_own_folders_are_written(terminal, tmp_path, kernel):
    outside = put(tmp_path / "outside")
    inside, *others = terminal(tmp_path / "w").turn(
        "mkdir a; echo data > ~/f; mv ~/f $TMPDIR; ln $TMPDIR/f a; cat $(mktemp) a/f",
        f"echo changed > {outside}",
        f"rm {outside}",
        f"mv {outside} .",
        f"touch {tmp_path}/new",
        python(f"import os; os.truncate('{outside}', 0)"),
    )
    assert inside.content == "data\n"
    assert_denied(others)
    assert outside.read_text() == SECRET and not (tmp_path / "new").exists()


def test_sessions_cannot_reach_each_other_and_the_program_is_not_confined(terminal, home):
    sh = terminal()
    folders = sh(f"echo {SECRET} | tee f ~/f > $TMPDIR/f; echo $PWD ~ $TMPDIR").content.split()
    assert_denied(sh.turn(*(f"cat {folder}/f" for folder in folders), thread="other"))
    assert (home / ".aws" / "credentials").read_text() == SECRET
    sh.shell.close()
    assert not any(map(os.path.exists, folders))


def test_root_keeps_only_its_rights_to_files(terminal, tmp_path, monkeypatch):
    system = put(tmp_path / "etc" / "shadow").parent
    put(system / "hosts", "public")
    monkeypatch.setattr(paths, "_SYSTEM", (*paths._SYSTEM, str(system)))
    monkeypatch.setattr(paths, "SYSTEM_SECRETS", [f"{system}/shadow"])
    held, hosts, shadow = terminal().turn(
        "grep CapPrm /proc/self/status", f"cat {system}/hosts", f"cat {system}/shadow"
    )
    assert int(held.content.split()[1], 16) & ~0b1011 == 0 and hosts.content == "public"
    assert_denied([shadow])


def test_a_home_or_an_app_in_a_system_folder_stays_hidden(terminal, home, monkeypatch):
    secret, tool = put(home.parent / "app" / ".env"), put(home.parent / "tool" / "data", "public")
    monkeypatch.setattr(paths, "_SYSTEM", (*paths._SYSTEM, str(home.parent)))
    monkeypatch.chdir(secret.parent)
    shown, *hidden = terminal().turn(f"cat {tool}", f"cat {secret}", f"cat {home}/.aws/credentials")
    assert shown.content == "public"
    assert_denied(hidden)


def test_toolchains_in_the_home_run_but_their_tokens_stay_hidden(terminal, home, monkeypatch):
    script = '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/data"\n'
    for prefix, name in ((".cargo", "direct"), (".local/share/pipx/tool", "linked")):
        put(home / prefix / "bin" / name, script, 0o755)
        put(home / prefix / "lib" / "data", f"{name}\n")
    put(home / "bin" / "own", "#!/bin/sh\necho own\n", 0o755)
    (home / ".local" / "bin").mkdir()
    (home / ".local/bin/linked").symlink_to("../share/pipx/tool/bin/linked")
    secrets = [".cargo/credentials.toml", ".local/share/keyrings/login", "lib/diary", "diary"]
    add_to_path(monkeypatch, home / ".cargo/bin", home / ".local/bin", home / "bin", home, "", "/")
    reads = [f"cat {put(home / name)}" for name in secrets]
    ran, *hidden = terminal().turn("direct; linked; own; ~/.cargo/bin/direct", *reads)
    assert ran.content == "direct\nlinked\nown\ndirect\n"
    assert_denied(hidden)


def test_a_link_left_in_the_workspace_opens_nothing_to_the_next_shell(
    terminal, home, tmp_path, monkeypatch
):
    (tmp_path / "w" / "cache").mkdir(parents=True)
    (tmp_path / "alias").symlink_to(tmp_path / "w")
    add_to_path(monkeypatch, tmp_path / "w/.venv/bin", tmp_path / "alias/tools")
    sh = terminal(tmp_path / "w", limits={"writable_paths": [tmp_path / "w" / "cache"]})
    links = f"for n in .venv/lib tools cache; do ln -s {home}/.aws $n; done"
    assert sh(f"mkdir -p .venv/bin; rmdir cache; {links}").status == "success"
    assert_denied(sh.turn({"restart": True}, f"cat {home}/.aws/credentials")[1:])


@pytest.mark.parametrize("name", ["/", "/no/such/home", "the workspace"])
def test_an_odd_home_is_no_obstacle(terminal, tmp_path, home, monkeypatch, name):
    monkeypatch.setenv("HOME", name if name.startswith("/") else str(tmp_path))
    wrote, read = terminal(tmp_path).turn("touch f ~/g", f"cat {home}/.aws/credentials")
    assert wrote.status == "success"
    assert_denied([read])


def test_options_allow_more_paths(terminal, home, tmp_path):
    put(home / "data" / "f", "shown\n")
    put(home / ".npmrc", "setting\n")
    sh = terminal(limits={"read_only_paths": ["~/data", "~/.npmrc"], "writable_paths": [tmp_path]})
    read, written, refused = sh.turn(
        f"cat ~/data/f {home}/data/f ~/.npmrc", f"touch {tmp_path}/f", "touch ~/data/g"
    )
    assert read.content == "shown\nshown\nsetting\n" and written.status == "success"
    assert_denied([refused])
    with pytest.raises(ShellStartError, match="read_only_paths"):
        terminal(tmp_path, limits={"read_only_paths": [tmp_path / "f"]})("true")


@pytest.mark.parametrize("enabled", [True, False])
def test_the_network_is_on_unless_it_is_cut(terminal, kernel, enabled):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        results = terminal(limits={} if enabled else {"network_enabled": False}).turn(
            f"echo hi > /dev/tcp/127.0.0.1/{tcp.getsockname()[1]}",
            f"echo hi > /dev/udp/127.0.0.1/{udp.getsockname()[1]}",
        )
    for result in results:
        assert (result.status == "success") == enabled
        assert ("network is off" in result.content) != enabled


@pytest.mark.parametrize("enabled", [True, False])
def test_the_sockets_of_other_programs_only_when_asked(terminal, kernel, enabled):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s")
        listener.listen()
        connect = python(f"from socket import *; socket(AF_UNIX).connect('{folder}/s')")
        result = terminal(limits={"host_sockets_enabled": enabled})(connect)
    assert (result.status == "success") == enabled and (TOLD in result.content) != enabled


def test_everyday_tools_just_work(make_shell, home, tmp_path, need, monkeypatch):
    need(all(map(shutil.which, ["git", "npm", "uv"])), "git, npm and uv")
    put(
        home / ".gitconfig",
        f'[user]\nname = 김 \\"K\\" A\nemail = k@example.com\n[x]\ny = {SECRET}\n',
    )
    put(home / ".npmrc", f"_authToken={SECRET}")
    put(home / ".config/uv/uv.toml", f"# {SECRET}")
    put(tmp_path / "part" / "package.json", '{"name": "part", "version": "1.0.0"}')
    put(tmp_path / "package.json", "{}")
    pool = "from multiprocessing import *\ndef test(): get_context('fork').Pool(1).map(abs, [1])"
    put(tmp_path / "test_pool.py", pool)
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    add_to_path(monkeypatch, os.path.dirname(sys.executable))
    offline = {"npm_config_offline": "true", "npm_config_update_notifier": "false", "UV_OFFLINE": 1}
    shell = make_shell(tmp_path, env=offline | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1})
    results = Terminal(Runner("invoke"), shell).turn(
        "git init -q && git add . && git commit -qm First && git log --format=%an && git config -l",
        {"command": "python -m venv a && a/bin/pip install --no-index *.whl", "timeout": 300},
        "uv venv -p a/bin/python b && uv pip install -p b *.whl && b/bin/python -c 'import tiny'",
        "npm install --no-audit --install-links ./part && test -f node_modules/part/package.json",
        "python -m pytest -q test_pool.py",
    )
    for result in results:
        assert result.status == "success" and TOLD not in result.content, result.content
    assert results[0].content.startswith('김 "K" A\n') and SECRET not in results[0].content


def test_the_host_is_the_explicit_choice(terminal):
    sh = terminal(execution_policy=HostExecutionPolicy())
    assert sh("cat ~/.aws/credentials").content == SECRET


def test_it_confines_the_built_in_middleware_too(run, home):
    shell = langchain.ShellToolMiddleware(execution_policy=ConfinedExecutionPolicy())
    result = Terminal(run, shell, checkpointer=None)(f"cat {home}/.aws/credentials 2>&1")
    assert "Permission denied" in result.content


def no_landlock():
    raise landlockpy.UnsupportedError(38, "Function not implemented")


@pytest.mark.parametrize(
    ("target", "name", "fault", "message"),
    [
        (landlockpy._syscall, "abi_version", no_landlock, "not implemented"),
        (landlockpy._syscall, "abi_version", lambda: 1, "Linux 5.19"),
        (landlockpy.Ruleset, "restrict", lambda self: None, "not confined"),
    ],
)
def test_nothing_runs_unless_it_is_confined(
    terminal, tmp_path, monkeypatch, target, name, fault, message
):
    monkeypatch.setattr(target, name, fault)
    with pytest.raises(ShellStartError, match=f"{message}.*{WAY_OUT}"):
        terminal(tmp_path, startup_commands="touch set-up")("touch ran")
    assert os.listdir(tmp_path) == []


def test_on_macos_the_probe_catches_a_sandbox_that_does_nothing(terminal, tmp_path, monkeypatch):
    workspace, fake = tmp_path / 'a") (allow default', tmp_path / "sandbox-exec"
    monkeypatch.setattr(macos, "SANDBOX_EXEC", str(fake))
    monkeypatch.setattr("langchain_middlewares.shell.sandbox.confined._IS_LINUX", False)
    with pytest.raises(ShellStartError, match=f"Nothing on this system.*{WAY_OUT}"):
        terminal(workspace)("touch ran")
    skip = 'while [ "$1" != /bin/sh ]; do shift; done'
    put(fake, f'#!/bin/sh\necho "$2" > ../profile; {skip}; exec "$@"\n', 0o755)
    with pytest.raises(ShellStartError, match="not confined"):
        terminal(workspace)("touch ran")
    profile = (tmp_path / "profile").read_text()
    assert "(deny default)" in profile and "allow default" not in profile
    assert os.listdir(workspace) == []


@pytest.mark.parametrize(
    "options",
    [
        {"writable_paths": "/usr"},
        {"read_only_paths": ["/no/such"]},
        {"network_enabled": "no"},
        {"host_sockets_enabled": 1},
    ],
)
def test_wrong_options(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        ConfinedExecutionPolicy(**options)
