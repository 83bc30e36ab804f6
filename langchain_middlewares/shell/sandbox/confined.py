"""The default policy: the shell runs on this machine, but reaches little beyond its workspace."""

import os
import subprocess
import sys
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from langchain.agents.middleware import HostExecutionPolicy
from langchain.agents.middleware.shell_tool import BaseExecutionPolicy  # type: ignore[attr-defined]

from langchain_middlewares.shell.errors import ShellStartError
from langchain_middlewares.shell.folder import FOLDER_VARIABLE, SessionFolder
from langchain_middlewares.shell.reaper import remove_tree
from langchain_middlewares.shell.sandbox import linux, macos
from langchain_middlewares.shell.sandbox.home import make_home
from langchain_middlewares.shell.sandbox.paths import (
    is_within,
    leads_through,
    read_paths,
    readable_paths,
)
from langchain_middlewares.shell.sandbox.rules import WAY_OUT, Rules

_IS_LINUX = sys.platform == "linux"

# Tries each path before `--`, and becomes the shell only if all of them are denied.
_PROBE = f"""
while [ "$1" != -- ]; do
    if true 2>/dev/null <"$1"; then
        echo "The shell is not confined: it could open $1. {WAY_OUT}" >&2
        exit 126
    fi
    shift
done
shift
exec "$@"
"""


@dataclass
class ConfinedExecutionPolicy(BaseExecutionPolicy):
    """Run the shell where it can write only to the workspace and a temporary folder of its own.

    Commands can also read the system's folders and the toolchains that `PATH` and this Python
    point to. They cannot read the rest of the home folder, or other processes' memory or
    environment. It uses Landlock on Linux and `sandbox-exec` on macOS. If a probe shows that the
    confinement does not hold, nothing runs.

    Args:
        network_enabled: Let commands use the network.
        read_only_paths: More files or folders to read.
        writable_paths: More files or folders to read and change.
        host_sockets_enabled: Let commands reach other programs' Unix sockets, such as Docker's.
    """

    network_enabled: bool = True
    read_only_paths: Sequence[str | Path] = ()
    writable_paths: Sequence[str | Path] = ()
    host_sockets_enabled: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("network_enabled", "host_sockets_enabled"):
            if not isinstance(getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, got {getattr(self, name)!r}")
        self.read_only_paths = read_paths("read_only_paths", self.read_only_paths)
        self.writable_paths = read_paths("writable_paths", self.writable_paths)

    def spawn(
        self, *, workspace: Path, env: Mapping[str, str], command: Sequence[str]
    ) -> subprocess.Popen[str]:
        """Start `command`, confined."""
        if FOLDER_VARIABLE in env:
            return self._spawn(workspace, env, command, SessionFolder(Path(env[FOLDER_VARIABLE])))
        folder = SessionFolder.create()  # LangChain's middleware provides none.
        process = self._spawn(workspace, env, command, folder)
        weakref.finalize(process, remove_tree, str(folder.path))
        return process

    def _spawn(
        self, workspace: Path, env: Mapping[str, str], command: Sequence[str], folder: SessionFolder
    ) -> subprocess.Popen[str]:
        real_home = os.path.realpath(env.get("HOME") or Path.home())
        rules = self._rules(workspace, env, folder, real_home)
        allowed = rules.readable | rules.writable
        if not folder.home.exists():
            # As the user wrote them too: `~/.npmrc` may be a link to somewhere else.
            chosen = map(str, [*self.read_only_paths, *self.writable_paths])
            make_home(folder.home, real_home, allowed.union(chosen), str(workspace))
        folder.temporary.mkdir(exist_ok=True)

        env = dict(env)
        for name, own in (("HOME", folder.home), ("TMPDIR", folder.temporary)):
            if name not in env or not is_within(os.path.realpath(env[name]), rules.writable):
                env[name] = str(own)

        denied = [path for path in (str(folder.path), real_home) if not is_within(path, allowed)]
        denied.append(f"/proc/{os.getpid()}/environ")
        probed = ["/bin/sh", "-c", _PROBE, "sh", *denied, "--", *command]
        start = partial(HostExecutionPolicy().spawn, workspace=workspace, env=env)
        if _IS_LINUX:
            return linux.confined(rules, partial(start, command=probed))
        if os.path.exists(macos.SANDBOX_EXEC):
            return start(command=[*macos.sandbox_command(rules), *probed])
        raise ShellStartError(f"Nothing on this system can confine it. {WAY_OUT}")

    def _rules(
        self, workspace: Path, env: Mapping[str, str], folder: SessionFolder, real_home: str
    ) -> Rules:
        wanted = [workspace, *self.writable_paths, folder.home, folder.temporary, folder.jobs]
        writable: list[str] = []
        # One that lies in another needs no rule, and a command may have turned it into a link.
        for path in sorted(map(os.path.abspath, wanted), key=len):
            if not leads_through(path, writable):
                writable.append(os.path.realpath(path))

        lasting = [path for path in writable if not is_within(path, [str(folder.path)])]
        readable = readable_paths(env, real_home, lasting)
        for path in map(os.path.abspath, self.read_only_paths):
            if leads_through(path, writable):
                raise ShellStartError(
                    f"read_only_paths names {path!r}, which lies in a folder that commands can "
                    "change. Leave it out, or use BubblewrapExecutionPolicy to protect it."
                )
            readable.add(os.path.realpath(path))
        return Rules(readable, set(writable), self.network_enabled, self.host_sockets_enabled)
