import shutil

import pytest

from langchain_middlewares.shell import ConfinedExecutionPolicy, ShellToolMiddleware
from tests.shell.support import SECRET, Terminal


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    """A home folder with made-up credentials, in place of the real one."""
    home = tmp_path_factory.mktemp("user") / "home"
    (home / ".aws").mkdir(parents=True)
    (home / ".aws" / "credentials").write_text(SECRET)
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def make_shell(need, home):
    need(shutil.which("/bin/bash"), "bash")
    made = []

    def make(*arguments, kind=ShellToolMiddleware, limits=None, **options):
        if limits:
            options["execution_policy"] = ConfinedExecutionPolicy(**limits)
        made.append(kind(*arguments, **options))
        return made[-1]

    yield make
    for shell in made:
        shell.close()


@pytest.fixture
def terminal(run, make_shell):
    def make(*arguments, before=(), after=(), tools=(), checkpointer=True, **options):
        return Terminal(run, make_shell(*arguments, **options), before, after, tools, checkpointer)

    return make
