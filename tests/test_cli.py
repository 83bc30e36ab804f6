import subprocess
import sys
from pathlib import Path

from langchain_middlewares.cli import main
from langchain_middlewares.demo.scenes import SCENES
from langchain_middlewares.testing import tool_call
from tests.providers.scripts import Fault

STORY = [
    "PIIMiddleware[email]:",
    "LLMToolSelectorMiddleware: selected tools",
    "ToolRetryMiddleware: retry",
    "delivered to kim@example.com",
    "HumanInTheLoopMiddleware: approve",
    "ToolCallLimitMiddleware[refund]: call blocked",
    "ModelRetryMiddleware: retry",
    "ModelFallbackMiddleware: fallback",
    "LoopDetectionMiddleware: nudge",
    "ModelCallLimitMiddleware: last call",
    "BudgetMiddleware: limit reached",
    "Updated todo list",
    "ContextEditingMiddleware:",
    "SummarizationMiddleware: summarized",
    "returns.txt:1:Returns are free",
    "LLMToolEmulator:",
    "1 returns.txt",
]


def missing(output):
    return [line for line in STORY if line not in output]


def demo_on(openai, monkeypatch, script, **options):
    openai.model(script, **options)
    monkeypatch.setenv("OPENAI_BASE_URL", openai.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    return main(["demo", "--model", "openai:test-model"])


def test_the_demo_finishes_with_no_terminal():
    command = [Path(sys.executable).with_name("langchain-middlewares"), "demo"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert missing(done.stdout) == []
    assert "This model did not" not in done.stdout


def test_the_demo_runs_through_chat_openai(openai, monkeypatch, capsys):
    assert demo_on(openai, monkeypatch, [r for scene in SCENES for r in scene.script]) == 0
    assert missing(capsys.readouterr().out) == []
    assert "kim@example.com" not in str(openai.requests)


def test_the_demo_runs_no_command_of_a_models_own_unattended(openai, monkeypatch, tmp_path):
    def reply(call):
        if "shell" in call.tool_names and call.messages[-1].type == "human":
            return tool_call("shell", command=f"touch {tmp_path}/ran")
        return "ok"

    assert demo_on(openai, monkeypatch, reply) == 0
    assert "User rejected" in str(openai.requests[-1])
    assert list(tmp_path.iterdir()) == []


def test_replies_are_capped_and_a_missed_bait_is_named(openai, monkeypatch, capsys):
    assert demo_on(openai, monkeypatch, ["No."], repeat_last=True) == 0
    assert {request["max_completion_tokens"] for request in openai.requests} == {1000}
    assert "This model did not repeat itself" in capsys.readouterr().out


def test_a_model_that_never_stops_plays_every_scene(openai, monkeypatch, capsys):
    assert demo_on(openai, monkeypatch, [tool_call("track", order=1)], repeat_last=True) == 0
    assert SCENES[-1].title in capsys.readouterr().out


def test_a_model_that_cannot_be_used_is_one_clear_line(openai, monkeypatch, capsys):
    assert demo_on(openai, monkeypatch, [Fault(401)], repeat_last=True) == 1
    assert "openai:test-model failed" in capsys.readouterr().err
    assert main(["demo", "--model", "nobody:nothing"]) == 1
    assert "cannot create" in capsys.readouterr().err
