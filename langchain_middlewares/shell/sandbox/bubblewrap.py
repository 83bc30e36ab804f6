"""A stricter Linux sandbox for the shell, which needs no daemon and no image."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from langchain.agents.middleware import HostExecutionPolicy
from langchain.agents.middleware.shell_tool import BaseExecutionPolicy  # type: ignore[attr-defined]

from langchain_middlewares.shell.errors import ShellStartError
from langchain_middlewares.shell.folder import FOLDER_VARIABLE, SessionFolder
from langchain_middlewares.shell.sandbox.paths import SYSTEM_SECRETS, read_paths

# Not all of `/`: a read-only mount still lets a command connect to the sockets in /run or /var.
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt")


@dataclass
class BubblewrapExecutionPolicy(BaseExecutionPolicy):
    """Run the shell under bubblewrap, where only the workspace can be changed.

    Commands see the system's programs read-only, an empty home and `/tmp` of their own, and none
    of the host's processes. If the sandbox cannot start, nothing runs.

    Args:
        network_enabled: Share the host's network, its loopback services included.
        read_only_paths: More files or folders to show, such as a virtual environment.
        binary: The name or path of the bubblewrap program.
    """

    network_enabled: bool = False
    read_only_paths: Sequence[str | Path] = ()
    binary: str = "bwrap"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.network_enabled, bool):
            raise TypeError(f"network_enabled must be True or False, got {self.network_enabled!r}")
        self.read_only_paths = read_paths("read_only_paths", self.read_only_paths)

    def spawn(
        self, *, workspace: Path, env: Mapping[str, str], command: Sequence[str]
    ) -> subprocess.Popen[str]:
        """Start `command` in the sandbox."""
        program = shutil.which(self.binary)
        if not program:
            raise ShellStartError(
                f"BubblewrapExecutionPolicy needs {self.binary!r}, which is not on PATH. "
                "Install the bubblewrap package (Linux only)."
            )
        workspace = workspace.resolve()
        # No --die-with-parent: it fires when the starting *thread* ends. The watchdog does its job.
        sandbox = [os.path.abspath(program), "--unshare-all", "--cap-drop", "ALL"]
        if self.network_enabled:
            sandbox.append("--share-net")
        writable = [workspace]
        if FOLDER_VARIABLE in env:
            writable.append(SessionFolder(Path(env[FOLDER_VARIABLE])).jobs)
        for mount in self._mounts(writable):
            sandbox += mount
        sandbox += ["--remount-ro", "/proc", "--remount-ro", "/", "--setenv", "TMPDIR", "/tmp"]
        sandbox += ["--chdir", str(workspace), "--", *command]
        return HostExecutionPolicy().spawn(workspace=workspace, env=env, command=sandbox)

    def _mounts(self, writable: list[Path]) -> list[tuple[str, ...]]:
        visible = [*_SYSTEM]
        if self.network_enabled:
            visible.append(os.path.realpath("/etc/resolv.conf"))  # Often a link into /run.
        homes = {str(Path.home()), str(Path.home().resolve())} - {"/"}
        hidden = {"/tmp", *homes, *filter(os.path.isdir, SYSTEM_SECRETS)}
        mounts: list[tuple[str, ...]] = [
            ("--proc", "/proc"),
            ("--dev", "/dev"),
            *(("--ro-bind-try", path, path) for path in visible),
            *(("--ro-bind", os.devnull, path) for path in filter(os.path.isfile, SYSTEM_SECRETS)),
            *(("--tmpfs", path) for path in hidden),
            *(("--bind", str(path), str(path)) for path in writable),
            *(("--ro-bind", str(path), str(path)) for path in self.read_only_paths),
        ]
        # Outer paths go first, so a workspace in the home shows and a home in the workspace hides.
        return sorted(mounts, key=lambda mount: len(Path(mount[-1]).parts))
