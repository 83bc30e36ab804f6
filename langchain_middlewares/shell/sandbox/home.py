"""Give a confined shell a home of its own, where tools keep their caches and settings."""

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from langchain_middlewares.shell.sandbox.paths import is_within, outermost, period

# What a commit needs. The rest of the user's settings can hold tokens.
_GIT_SETTINGS = r"^(user\.(name|email)|init\.defaultbranch|core\.autocrlf|safe\.directory)$"


def make_home(home: Path, real_home: str, allowed: Iterable[str], workspace: str) -> None:
    """Create `home`, with a link to each part of the real one that is allowed."""
    home.mkdir()
    in_home = [path for path in allowed if path != real_home and is_within(path, [real_home])]
    for path in outermost(in_home):
        link = home / os.path.relpath(path, real_home)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path)
    # The user's name may depend on where the repository is, though not on a temporary one.
    directory = "/" if is_within(workspace, [str(home.parent)]) else workspace
    with suppress(FileExistsError), open(home / ".gitconfig", "xb") as file:
        file.write(_git_settings(real_home, directory, period()))


@lru_cache(maxsize=64)
def _git_settings(real_home: str, directory: str, _period: int) -> bytes:
    command = ["git", "config", "--global", "--includes", "--null", "--get-regexp", _GIT_SETTINGS]
    env = os.environ | {"HOME": real_home}
    try:
        listed = subprocess.run(command, cwd=directory, env=env, capture_output=True, timeout=5)
    except OSError, subprocess.TimeoutExpired:
        return b""
    settings = b""
    for setting in listed.stdout.split(b"\0")[:-1]:
        key, _, value = setting.partition(b"\n")
        section, name = key.split(b".")
        escaped = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
        settings += b'[%s]\n\t%s = "%s"\n' % (section, name, escaped)
    return settings
