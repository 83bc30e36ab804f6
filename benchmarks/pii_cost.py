"""What PII rules add to a round as a thread grows, to a large result, and to a stream."""

import gc
import random
import time
from contextlib import ExitStack
from itertools import count, pairwise
from statistics import median

from langchain.agents import create_agent
from langchain.agents import middleware as builtin
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver

import langchain_middlewares as ours
from benchmarks.tables import header, row, times
from benchmarks.workload import SENTENCES, page
from langchain_middlewares.testing import ScriptedModel, tool_call

STRATEGIES = ("pseudonymize", "redact")
ROUNDS = 20
REPEATS = 5
THREAD = {"configurable": {"thread_id": "1"}, "recursion_limit": 1000}
_seeds = count()  # No two runs see the same text, so no cache carries over.


def fetching(results, middleware, checkpointer=None):
    """An agent that fetches each of `results`, and then answers."""

    def fetch() -> str:
        """Fetch a page."""
        return results.pop()

    model = ScriptedModel([*[tool_call("fetch")] * len(results), "Done."], count_tokens=None)
    tools = [StructuredTool.from_function(fetch)]
    return create_agent(model, tools, middleware=middleware, checkpointer=checkpointer)


def history_of(rng, messages, values):
    """Earlier rounds, which hold `values` distinct addresses between them."""
    history, rounds = [HumanMessage("Check the old orders.")], messages // 2
    for number in range(rounds):
        held = range(number, values, rounds)
        addresses = " ".join(f"{rng.randbytes(4).hex()}@example.com" for _ in held)
        call = {"name": "fetch", "args": {}, "id": str(number)}
        text = f"{rng.choice(SENTENCES['English']).format(n=rng.randrange(1000))} {addresses}"
        history += [AIMessage("", tool_calls=[call]), ToolMessage(text, tool_call_id=str(number))]
    return history


def round_time(middleware, messages, values, is_stored):
    """The median CPU milliseconds of a round that brings 2 KB of text and one new address."""
    rng = random.Random(next(_seeds))
    with ExitStack() as stack:
        saver = stack.enter_context(SqliteSaver.from_conn_string(":memory:")) if is_stored else None
        agent = fetching([page(rng, "English") for _ in range(ROUNDS)], middleware, saver)
        given = {"messages": history_of(rng, messages, values)}
        gc.collect()
        clocks = [time.process_time() for step in agent.stream(given, THREAD) if "tools" in step]
    return 1000 * median(end - start for start, end in pairwise(clocks))


def growth():
    titles = [
        f"{kept}: {name}" for kept in ("No saver", "SQLite") for name in ("bare", *STRATEGIES)
    ]
    header("Messages, known values: ms a round, bare and added", *titles)
    stacks = [[], *([ours.PIIMiddleware(strategy=strategy)] for strategy in STRATEGIES)]
    for messages, values in ((20, 10), (2000, 10), (20, 5000)):
        cells = []
        for is_stored in (False, True):
            runs = [
                [round_time(stack, messages, values, is_stored) for stack in stacks]
                for _ in range(REPEATS)
            ]
            bare, *guarded = map(min, zip(*runs, strict=True))
            cells += [bare, *(total - bare for total in guarded)]
        row(f"{messages:,}, {values:,}", *cells)


def large_results():
    header("One result, MB", *(f"{strategy}: seconds a MB" for strategy in STRATEGIES))
    for megabytes in (0.1, 1, 10):
        cells = []
        for strategy in STRATEGIES:
            rng = random.Random(next(_seeds))
            text = "\n".join(page(rng, "English") for _ in range(int(megabytes * 480)))
            agent = fetching([text], [ours.PIIMiddleware(strategy=strategy)])
            started = time.process_time()
            agent.invoke({"messages": "Check."})
            cells.append((time.process_time() - started) / (len(text) / 1e6))
        row(megabytes, *cells)


def stream_time(package, language):
    """CPU microseconds a token, over a reply of about 2,000 tokens with five addresses."""
    rng = random.Random(next(_seeds))
    reply = " ".join(page(rng, language) for _ in range(5))
    types = ("email", "credit_card", "ip") if package else ()
    stack = [package.PIIMiddleware(kind, apply_to_output=True) for kind in types]
    agent = create_agent(ScriptedModel([reply], count_tokens=None), middleware=stack)
    gc.collect()
    started = time.process_time()
    run = agent.stream_events({"messages": "Check."}, version="v3")
    text = "".join(piece for message in run.messages for piece in message.text)
    seconds = time.process_time() - started
    assert "@" not in text or not package
    return 1e6 * seconds / len(reply.split())


def streams():
    header("A redacted stream, µs a token", "Bare", "Built-ins add", "We add", "Less by")
    for language in SENTENCES:
        runs = [[stream_time(p, language) for p in (None, builtin, ours)] for _ in range(REPEATS)]
        bare, theirs, mine = map(min, zip(*runs, strict=True))
        row(language, bare, theirs - bare, mine - bare, times(theirs - bare, mine - bare))


def main():
    for table in (growth, large_results, streams):
        table()
        print()


if __name__ == "__main__":
    main()
