"""CPU time that `production_stack` adds: on recorded runs, and on very large threads."""

import asyncio
import gc
import gzip
import json
import os
import random
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool

import langchain_middlewares as ours
from benchmarks.tables import header, row
from benchmarks.workload import page, reported_tokens, side_model
from langchain_middlewares.testing import ScriptedModel

MODES = ("invoke", "ainvoke", "stream")
CONFIG = {"recursion_limit": 100_000}
WINDOW = 100_000_000  # Nothing is summarized, so every message is sent.
RUNS_OF_EACH = 10


def nearest_builtins():
    """They look for five types of PII, by their format alone."""
    kinds = ("email", "credit_card", "ip", "mac_address", "url")
    return [
        *(builtin.PIIMiddleware(kind, apply_to_tool_results=True) for kind in kinds),
        builtin.SummarizationMiddleware(side_model(), trigger=("tokens", WINDOW)),
        builtin.ModelCallLimitMiddleware(run_limit=1000),
        builtin.ModelRetryMiddleware(),
    ]


STACKS = (list, nearest_builtins, lambda: ours.production_stack(side_model(), run_limit=1000))


def play(stack, mode, turns, replies, results):
    """Return the CPU clock at the start, at each model call and at the end."""
    clocks, script = [], iter(replies)

    def reply(call):
        clocks.append(time.process_time())
        return next(script)

    def tool(name):
        return StructuredTool(
            name=name, description=name, args_schema={}, func=lambda **_: results[name].pop(0)
        )

    async def one_turn(messages):
        if mode == "ainvoke":
            return await agent.ainvoke({"messages": messages}, CONFIG)
        if mode == "invoke":
            return agent.invoke({"messages": messages}, CONFIG)
        *_, (_, state) = agent.stream(
            {"messages": messages}, CONFIG, stream_mode=["messages", "values"]
        )
        return state

    async def all_turns():
        history = []
        for turn in turns:
            history = (await one_turn(history + turn))["messages"]

    profile = {"max_input_tokens": WINDOW}
    model = ScriptedModel(reply, count_tokens=reported_tokens, profile=profile)
    agent = create_agent(model, list(map(tool, results)), middleware=stack())
    gc.collect()
    clocks.append(time.process_time())
    asyncio.run(all_turns())
    assert next(script, None) is None, "a run ended early"
    return [*clocks, time.process_time()]


def recorded(run):
    turns, replies, results = [], [], {}
    for message in run["messages"]:
        if message["role"] == "user":
            turns.append([HumanMessage(message["content"])])
            continue
        calls = [{key: call[key] for key in ("id", "name", "args")} for call in message["calls"]]
        replies.append(AIMessage(message["content"], tool_calls=calls))
        for call in message["calls"]:
            results.setdefault(call["name"], []).append(call["result"])
    return turns, replies, results


def fetch_call(number):
    return AIMessage("", tool_calls=[{"name": "fetch", "args": {}, "id": f"call_{number}"}])


def after(history, new_pages):
    replies = [*(fetch_call(-1 - number) for number in range(len(new_pages))), AIMessage("Done.")]
    return [[*history, HumanMessage("Go on.")]], replies, {"fetch": new_pages}


def thread_of(results):
    history = [HumanMessage("Check the old orders.")]
    for number, text in enumerate(results):
        history += [fetch_call(number), ToolMessage(text, tool_call_id=f"call_{number}")]
    return [*history, AIMessage("Done.")]


def pages(count):
    return [page(random, "English") for _ in range(count)]


def addresses(count):
    return "\n".join(f"buyer{random.randrange(10**9)}@example.com" for _ in range(count))


def milliseconds_a_call(stack, mode, runs):
    clocks = [play(stack, mode, *recorded(run)) for run in runs]
    return 1000 * sum(c[-1] - c[0] for c in clocks) / sum(len(c) - 2 for c in clocks)


def milliseconds_a_round(stack, mode, earlier_results):
    clocks = play(stack, mode, *after(thread_of(earlier_results()), pages(30)))
    return 1000 * median(end - start for start, end in pairwise(clocks[1:-1]))


def milliseconds_in_all(stack, mode, count):
    clocks = play(stack, mode, *after([], ["\n".join(pages(count))]))
    return 1000 * (clocks[-1] - clocks[0])


def report(name, measure, work):
    """`work` is a list, so that no interface is given text that another has left in a cache."""
    cells = []
    for mode, inputs in zip(MODES, work, strict=True):
        bare, *stacked = (measure(stack, mode, inputs) for stack in STACKS)
        cells.append(" / ".join(f"{total - bare:,.1f}" for total in stacked))
    row(name, *cells)


def main():
    milliseconds_in_all(STACKS[-1], "invoke", 10)  # Load what is loaded on first use.
    header("ms added: built-ins / ours", *(f"`{mode}`" for mode in MODES))
    for name in ("coding", "support", "mcp"):
        with gzip.open(Path(os.environ["TEST_DATA_DIR"], "runs", f"{name}.jsonl.gz")) as lines:
            runs = list(map(json.loads, lines))
        shares = [runs[start :: len(MODES)][:RUNS_OF_EACH] for start in range(len(MODES))]
        report(f"A call, {name} runs", milliseconds_a_call, shares)
    for name, earlier in {
        "200 messages": lambda: pages(100),
        "2,000 messages": lambda: pages(1000),
        "50 values": lambda: [addresses(50)],
        "5,000 values": lambda: [addresses(5000)],
    }.items():
        report(f"A round, after {name}", milliseconds_a_round, [earlier] * len(MODES))
    for name, count in {"1 MB": 500, "10 MB": 5000}.items():
        report(f"A {name} result", milliseconds_in_all, [count] * len(MODES))


if __name__ == "__main__":
    main()
