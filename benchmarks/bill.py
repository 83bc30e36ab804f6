"""The provider's bill on recorded runs, as a share of a bare agent's."""

import gzip
import json
import os
from functools import partial
from pathlib import Path

from langchain.agents import middleware as builtin

import langchain_middlewares as ours
from benchmarks.replay import replay
from benchmarks.tables import header, row


def summary(package, model, trigger=20_000, keep=4_000):
    return package.SummarizationMiddleware(
        model, trigger=("tokens", trigger), keep=("tokens", keep)
    )


def summary_and_clearing(package, model):
    return [
        package.SummarizationMiddleware(model, trigger=("tokens", 40_000)),
        package.ContextEditingMiddleware(edits=[package.ClearToolUsesEdit(trigger=20_000)]),
    ]


def tool_output(model):
    return [ours.ToolOutputMiddleware()]


STACKS = {
    "coding": {
        "Built-in summary at 40,000, clearing at 20,000": partial(summary_and_clearing, builtin),
        "Ours, same options": partial(summary_and_clearing, ours),
        "Built-in summary at 20,000": lambda m: [summary(builtin, m)],
        "Our summary at 20,000, tool output": lambda m: [
            summary(ours, m),
            ours.ToolOutputMiddleware(),
        ],
        "Our summary at 12,000, tool output": lambda m: [
            summary(ours, m, 12_000, 3_000),
            ours.ToolOutputMiddleware(),
        ],
        "Tool output": tool_output,
    },
    "support": {
        "Built-in selector of 8": lambda m: [builtin.LLMToolSelectorMiddleware(max_tools=8)],
        "Our selector of 8": lambda m: [ours.LLMToolSelectorMiddleware(max_tools=8)],
        "Tool output": tool_output,
    },
    "mcp": {
        "Built-in summary, clearing, selector of 40": lambda m: [
            *summary_and_clearing(builtin, m),
            builtin.LLMToolSelectorMiddleware(max_tools=40),
        ],
        "Our selector of 40, tool output": lambda m: [
            ours.LLMToolSelectorMiddleware(max_tools=40),
            ours.ToolOutputMiddleware(),
        ],
        "The same, `max_tokens=2000`": lambda m: [
            ours.LLMToolSelectorMiddleware(max_tools=40),
            ours.ToolOutputMiddleware(max_tokens=2_000),
        ],
        "Tool output": tool_output,
    },
}


def load(name):
    with gzip.open(Path(os.environ["TEST_DATA_DIR"], "runs", f"{name}.jsonl.gz"), "rt") as lines:
        return list(map(json.loads, lines))


def main():
    header("Runs", "Stack", "With a cache", "Without", "Fidelity", "Side calls")
    for name, stacks in STACKS.items():
        runs = load(name)
        bare = replay(runs, lambda model: [])
        for label, stack in stacks.items():
            totals = replay(runs, stack)
            shares = totals.cached / bare.cached, totals.uncached / bare.uncached
            row(name, label, *shares, f"{totals.seen / totals.needed:.3f}", totals.side_calls)


if __name__ == "__main__":
    main()
