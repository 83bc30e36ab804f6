"""The story. Each scene has its middleware, what the user says, and a scripted model's replies."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

import langchain_middlewares as lm
from langchain_middlewares.demo.shop import Outage
from langchain_middlewares.testing import ModelCall, tool_call
from langchain_middlewares.testing.scripted_model import Reply

KNOWN_COMMAND = "wc -l returns.txt"


@dataclass
class Scene:
    """One conversation. `script` holds the replies to side calls too, in order.

    `baits` says what a model has to do for each event, by the start of the event's log line.
    """

    title: str
    middleware: Callable[[BaseChatModel, Path], list[Any]]
    user: list[str]
    script: list[Reply]
    baits: dict[str, str]


def _pick_tools(call: ModelCall) -> Reply:
    names = ["track", "send_email"]
    return (
        tool_call(call.tool_names[0], tools=names) if call.tools else json.dumps({"tools": names})
    )


def _send_update(call: ModelCall) -> Reply:
    address = re.findall(r"update to (\S+)", call.text)[0]
    return tool_call("send_email", to=address, text="It arrives on Friday.")


def _log(order: int) -> Reply:
    return tool_call("order_log", order=order)


SCENES = [
    Scene(
        "A late order: the model never sees the address, and the carrier's fault is retried",
        lambda model, _: [
            lm.PIIMiddleware("email", strategy="pseudonymize"),
            lm.LLMToolSelectorMiddleware(max_tools=2),
            lm.ToolRetryMiddleware(initial_delay=0.1),
        ],
        ["Where is order 7? Send an update to kim@example.com please."],
        [_pick_tools, tool_call("track", order=7), _send_update, "Friday. I have emailed you."],
        {"ToolRetryMiddleware: retry": "ask the carrier"},
    ),
    Scene(
        "Two refunds: a person approves one, and the limit blocks the other",
        lambda model, _: [
            lm.HumanInTheLoopMiddleware({"refund": True}),
            lm.ToolCallLimitMiddleware(tool_name="refund", run_limit=1),
        ],
        ["Refund $20 for order 7 and $35 for order 8."],
        [
            [tool_call("refund", order=7, dollars=20), tool_call("refund", order=8, dollars=35)],
            "I can make only one refund at a time. Ask me again for order 8.",
        ],
        {
            "HumanInTheLoopMiddleware": "call for a refund",
            "ToolCallLimitMiddleware[refund]: call blocked": "try a second refund",
        },
    ),
    Scene(
        "An outage: retry, then fall back",
        lambda model, _: [
            lm.ModelFallbackMiddleware(model.model_copy()),
            lm.ModelRetryMiddleware(max_retries=1, initial_delay=0.1),
            Outage(model),
        ],
        ["Are you still there?"],
        ["Yes, I am here."],
        {},
    ),
    Scene(
        "Going round in circles: a nudge, and then the last allowed call has to answer",
        lambda model, _: [
            lm.LoopDetectionMiddleware(repeats=2),
            lm.ModelCallLimitMiddleware(run_limit=4, exit_behavior="answer"),
        ],
        ["Keep reading order 9's log until it has shipped."],
        [_log(9), _log(9), _log(9), "Order 9 is still waiting for stock."],
        {
            "LoopDetectionMiddleware: nudge": "repeat itself",
            "ModelCallLimitMiddleware: last call": "use up its calls",
        },
    ),
    Scene(
        "An expensive request: the budget stops it",
        lambda model, _: [lm.BudgetMiddleware(run_tokens=300)],
        ["Read the logs of orders 1 to 500, one at a time."],
        [_log(1), _log(2)],
        {"BudgetMiddleware": "go on after its budget was spent"},
    ),
    Scene(
        "A long conversation: old results are cleared, then summarized, and the plan stays",
        lambda model, _: [
            lm.TodoListMiddleware(),
            lm.ContextEditingMiddleware(edits=[lm.ClearToolUsesEdit(trigger=300, keep=1)]),
            lm.SummarizationMiddleware(model, trigger=("messages", 9), keep=("messages", 2)),
        ],
        ["Write a plan, then read the logs of orders 7 and 8, one at a time.", "So what is wrong?"],
        [
            tool_call("write_todos", todos=[{"content": "Read logs", "status": "in_progress"}]),
            _log(7),
            _log(8),
            "I have read both.",
            "The logs of orders 7 and 8 say that both are waiting for stock.",
            "Both are waiting for stock.",
        ],
        {
            "ContextEditingMiddleware": "read enough for a result to be cleared",
            "SummarizationMiddleware: summarized": "go on long enough for a summary",
        },
    ),
    Scene(
        "A dry run: real files, and a refund that is only emulated",
        lambda model, folder: [
            lm.FilesystemFileSearchMiddleware(root_path=str(folder)),
            lm.LLMToolEmulator(tools=["refund"]),
        ],
        ["Search our files for the returns policy, then refund $5 for order 3."],
        [
            tool_call("grep_search", pattern="Returns", output_mode="content"),
            tool_call("refund", order=3, dollars=5),
            "Refund R-1 of $5 accepted.",
            "Returns are free for 30 days, and your refund is on its way.",
        ],
        {"LLMToolEmulator": "call for the refund"},
    ),
]

if os.name == "posix":
    SCENES.append(
        Scene(
            "A shell command, once a person has approved it",
            lambda model, folder: [
                lm.HumanInTheLoopMiddleware({"shell": True}),
                lm.ShellToolMiddleware(folder),
            ],
            [f"Run exactly this: {KNOWN_COMMAND}"],
            [tool_call("shell", command=KNOWN_COMMAND), "The policy is one line long."],
            {"HumanInTheLoopMiddleware": "call the shell"},
        )
    )
