"""Playing the scenes in a terminal."""

import logging
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_middlewares._core.log import logger
from langchain_middlewares.demo.scenes import KNOWN_COMMAND, SCENES, Scene
from langchain_middlewares.demo.shop import SYSTEM_PROMPT, shop_tools, write_policies
from langchain_middlewares.model_call_limit import ModelCallLimitMiddleware
from langchain_middlewares.testing import ScriptedModel
from langchain_middlewares.tool_retry import ToolRetryMiddleware

_MOST_CALLS = 8


class _Narrator(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())
        _say(">>", record.getMessage())


def play(model: BaseChatModel | None = None) -> None:
    """Play every scene, on `model` or else from its script."""
    print("Lines marked >> are the middlewares' own log records.")
    narrator, level = _Narrator(), logger.level
    logger.addHandler(narrator)
    logger.setLevel(logging.INFO)
    try:
        with tempfile.TemporaryDirectory() as folder:
            write_policies(Path(folder))
            for number, scene in enumerate(SCENES, 1):
                print(f"\n{number}. {scene.title}")
                narrator.lines.clear()
                _play_scene(scene, model or ScriptedModel(scene.script), Path(folder))
                _note_missed_baits(scene, narrator.lines)
    finally:
        logger.removeHandler(narrator)
        logger.setLevel(level)


def _note_missed_baits(scene: Scene, lines: list[str]) -> None:
    for event, bait in scene.baits.items():
        if not any(line.startswith(event) for line in lines):
            _say("note", f"This model did not {bait}, so {event.partition(':')[0]} stayed out.")


def _play_scene(scene: Scene, model: BaseChatModel, folder: Path) -> None:
    stack = scene.middleware(model, folder)
    if not any(isinstance(middleware, ModelCallLimitMiddleware) for middleware in stack):
        stack.append(ModelCallLimitMiddleware(run_limit=_MOST_CALLS))  # A real model may not stop.
    retries = any(isinstance(middleware, ToolRetryMiddleware) for middleware in stack)
    agent = create_agent(
        model,
        shop_tools(flaky_carrier=retries),
        system_prompt=SYSTEM_PROMPT,
        middleware=stack,
        checkpointer=InMemorySaver(),
    )
    config: Any = {"configurable": {"thread_id": "demo"}, "recursion_limit": 100}
    for text in scene.user:
        _say("user", text)
        step: Any = {"messages": [{"role": "user", "content": text}]}
        while step:
            states, step = agent.stream(step, config, stream_mode="values"), None
            shown = {message.id for message in agent.get_state(config).values.get("messages", ())}
            for state in states:
                for message in state["messages"]:
                    if message.id not in shown:
                        shown.add(message.id)
                        _show(message)
                for pause in state.get("__interrupt__", ()):
                    decisions = [_review(action) for action in pause.value["action_requests"]]
                    step = Command(resume={pause.id: {"decisions": decisions}})


def _show(message: BaseMessage) -> None:
    if isinstance(message, ToolMessage):
        _say("tool", message.text, lines=1)
    elif isinstance(message, AIMessage):
        _say("agent", message.text)
        for call in message.tool_calls:
            _say("agent", _signature(call), lines=1)


def _review(action: dict[str, Any]) -> dict[str, str]:
    # With nobody there, a real model's own idea of a command must not run.
    harmless = action["name"] != "shell" or action["args"].get("command") == KNOWN_COMMAND
    question = f"approve {_signature(action)}?"
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        reply = input(f"  {'you':>8}  {question} {'[Y/n]' if harmless else '[y/N]'} ").strip()
        approved = reply.lower().startswith("y") if reply else harmless
    else:
        approved = harmless
        _say("reviewer", f"{question} {'yes' if approved else 'no'} (no terminal to ask)")
    return {"type": "approve" if approved else "reject"}


def _signature(call: Any) -> str:
    return f"{call['name']}({', '.join(f'{k}={v!r}' for k, v in call['args'].items())})"


def _say(speaker: str, text: str, lines: int = 6) -> None:
    for line in textwrap.wrap(text, 86, max_lines=lines, placeholder=" ..."):
        print(f"  {speaker:>8}  {line}")
        speaker = ""
