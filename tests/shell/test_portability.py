"""Where there is no POSIX, the package still imports and searches files."""

import subprocess
import sys

# Libraries choose their own code by platform, so they load before anything is taken away.
PROGRAM = """
import os, selectors, signal, sys
import langchain_middlewares.testing

for name in [name for name in sys.modules if name.startswith("langchain_middlewares")]:
    del sys.modules[name]
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
del signal.SIGHUP, signal.SIGKILL, selectors.PollSelector
for name in "fork register_at_fork killpg setsid getuid waitid O_NOFOLLOW O_NONBLOCK".split():
    vars(os).pop(name, None)

import langchain_middlewares as ours

ours.ShellToolMiddleware().close()
search = ours.FilesystemFileSearchMiddleware(root_path=sys.argv[1], use_ripgrep=False)
print(search.grep_search.invoke("hit"))
"""


def test_the_package_imports_without_posix(tmp_path):
    (tmp_path / "a").write_text("hit")
    done = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], capture_output=True, text=True)
    assert done.stdout == "/a\n", done.stderr
