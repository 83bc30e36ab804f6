import shutil

import pytest

from langchain_middlewares.shell import HostExecutionPolicy, ShellToolMiddleware
from tests.shell.support import Terminal


@pytest.fixture
def make_shell(need):
    need(shutil.which("/bin/bash"), "bash")
    made = []

    def make(*arguments, kind=ShellToolMiddleware, limits=None, **options):
        if limits:
            options["execution_policy"] = HostExecutionPolicy(**limits)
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
