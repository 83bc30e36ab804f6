"""The shell tool, confined, beside LangChain's, which is not.

Times are by the clock, as both spend most of a command waiting for another process.
"""

import asyncio
import time
from statistics import median

from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares.shell import ShellToolMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call

ROUNDS = 5
CASES = [  # name, command, steps, with a checkpointer
    ("`echo hi`, 20 steps", "echo hi", 20, False),
    ("the same, checkpointed", "echo hi", 20, True),
    ('`echo "$PWD"`, 20 steps', 'echo "$PWD"', 20, False),  # Its syntax is checked first.
    ("one step, start to end", "echo hi", 1, False),
    ("200,000 lines of output", "seq 200000", 1, False),
]


def milliseconds_a_step(kind, mode, command, steps, is_saved):
    shell = kind()
    model = ScriptedModel([*[tool_call("shell", command=command)] * steps, "done"])
    saver = InMemorySaver() if is_saved else None
    agent = create_agent(model, middleware=[shell], checkpointer=saver)
    arguments = {"messages": "go"}, {"configurable": {"thread_id": "1"}}
    started = time.perf_counter()
    result = (
        agent.invoke(*arguments) if mode == "invoke" else asyncio.run(agent.ainvoke(*arguments))
    )
    elapsed = time.perf_counter() - started
    assert [m.status for m in result["messages"] if m.type == "tool"] == ["success"] * steps
    if kind is ShellToolMiddleware:
        shell.close()
    return elapsed / steps * 1000


def main():
    print("| Command | Run | LangChain, ms a step | Ours | Ratio |\n|---|---|---|---|---|")
    kinds = (langchain.ShellToolMiddleware, ShellToolMiddleware)
    for name, *case in CASES:
        for mode in ("invoke", "ainvoke"):
            rounds = [[milliseconds_a_step(k, mode, *case) for k in kinds] for _ in range(ROUNDS)]
            theirs, ours = map(median, zip(*rounds, strict=True))
            print(f"| {name} | {mode} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.1f}x |")


if __name__ == "__main__":
    main()
