"""One agent instance under load: how long hooks hold the event loop, and whether memory grows."""

import asyncio
import gc
import sys
import time
from unittest.mock import patch

from langchain.agents import create_agent

from benchmarks.tables import header, row
from tests.stacks.test_load import busy_agent, refund
from tests.support import arguments

THREADS, TURNS = 500, 10_000


def request(number):
    return arguments(f"Refund user{number}@example.com", str(number))


def longest_hold(agent):
    """The most CPU milliseconds that one callback keeps the loop, with all threads under way."""
    holds, run = [], asyncio.Handle._run

    def timed(handle):
        started = time.thread_time()
        run(handle)
        holds.append(time.thread_time() - started)

    async def serve():
        await agent.ainvoke(*request(-1))
        holds.clear()
        await asyncio.gather(*(agent.ainvoke(*request(n)) for n in range(THREADS)))

    gc.disable()  # Its pauses follow the size of the heap, whoever happens to be running.
    with patch.object(asyncio.Handle, "_run", timed):
        asyncio.run(serve())
    gc.enable()
    return 1000 * max(holds)


def main():
    agent, model = busy_agent()
    header(f"{THREADS} threads at once", "Longest hold on the event loop, ms")
    row("Bare agent", longest_hold(create_agent(model, [refund])))
    row("Ten middlewares", longest_hold(agent))
    print()
    header("Turns", "Live memory blocks")
    for number in range(1, TURNS + 1):
        agent.invoke(*request(number))
        model.calls.clear()
        if number % (TURNS // 5) == 0:
            gc.collect()
            row(f"{number:,}", f"{sys.getallocatedblocks():,}")


if __name__ == "__main__":
    main()
