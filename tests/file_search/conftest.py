import shutil

import pytest
from langchain.agents import create_agent

from langchain_middlewares import FilesystemFileSearchMiddleware
from langchain_middlewares.file_search import grep
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import Runner, tool_results


class Workspace:
    """A root directory, and an agent that searches it once for each call."""

    def __init__(self, root, run):
        self.root, self._run = root, run
        self.kind, self.options = FilesystemFileSearchMiddleware, {}
        root.mkdir()

    def write(self, files):
        for name, content in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def call(self, tool, **args):
        search = self.kind(root_path=self.root, **self.options)
        agent = create_agent(ScriptedModel([tool_call(tool, **args), "done"]), middleware=[search])
        (result,) = tool_results(self._run(agent, "Search"))
        return result

    def answer(self, tool, **args):
        result = self.call(tool, **args)
        assert result.status == "success", result.content
        return result.content

    def error(self, tool, **args):
        result = self.call(tool, **args)
        assert result.status == "error", result.content
        return result.content

    def glob(self, pattern, **args):
        return sorted(self.answer("glob_search", pattern=pattern, **args).split("\n"))

    def grep(self, pattern, **args):
        return self.answer("grep_search", pattern=pattern, **args)


@pytest.fixture
def ripgrep(need, monkeypatch):
    """Has ripgrep run after the first file, as it would in a larger tree."""
    monkeypatch.setattr(grep, "_MISSES_AT_FIRST", 0)
    monkeypatch.setattr(grep, "_MISSES_A_HIT", 0)
    return need(shutil.which("rg"), "ripgrep")


@pytest.fixture
def files(tmp_path, run):
    return Workspace(tmp_path / "root", run)


@pytest.fixture(params=[("ripgrep", "invoke"), ("python", "ainvoke")], ids="-".join)
def texts(request, tmp_path):
    """The workspace, once with ripgrep and once without. The interface has no bearing on that."""
    engine, interface = request.param
    if engine == "ripgrep":
        request.getfixturevalue("ripgrep")
    workspace = Workspace(tmp_path / "root", Runner(interface))
    workspace.options["use_ripgrep"] = engine == "ripgrep"
    return workspace
