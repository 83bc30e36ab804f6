"""CPU time: detection beside stock Presidio, overhead in an agent, and the delay of a stream.

python -m benchmarks.pii_speed [throughput] [scaling] [overhead] [stream]
"""

import asyncio
import json
import random
import statistics
import sys
import time

from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from benchmarks.pii_accuracy import RECOGNIZERS, stock_presidio
from langchain_middlewares.pii import PIIMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call

WORDS = "the customer asked about a late delivery and our team promised to look into it".split()  # noqa: SIM905
THREE = ("email", "credit_card", "ip")


def prose(rng):
    value = rng.choice([f"user{rng.randrange(10**6)}@example.com", "(415) 555-0132", *WORDS])
    return f"{' '.join(rng.choices(WORDS, k=18))} {value} within {rng.randrange(30)} days. "


def log_line(rng):
    clock = f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}"
    return (
        f"2026-03-14T{clock}Z INFO 10.0.{rng.randrange(256)}.{rng.randrange(256)} "
        f"GET /orders/{rng.randrange(10**8)} 200 {rng.randrange(900)}ms id={rng.randbytes(8).hex()}\n"
    )


def json_line(rng):
    record = {
        "id": rng.randrange(10**9),
        "email": f"user{rng.randrange(10**6)}@example.com",
        "phone": f"010-{rng.randrange(2000, 9999)}-{rng.randrange(1000, 9999)}",
        "total": round(rng.random() * 500, 2),
        "note": " ".join(rng.choices(WORDS, k=10)),
    }
    return json.dumps(record) + ",\n"


def document(line, size, seed=0):
    rng, lines = random.Random(seed), []
    while size > 0:
        lines.append(line(rng))
        size -= len(lines[-1])
    return "".join(lines)


def cpu_ms(work, *args):
    began = time.process_time()
    work(*args)
    return (time.process_time() - began) * 1000


def throughput():
    """Presidio's own time grows with the square of the matches, so its 1 MB runs take minutes."""
    types = [name for name in RECOGNIZERS if name != "url"]
    detectors = PIIMiddleware(types).detector, stock_presidio(types)
    print("| text | size | here, ms | stock Presidio, ms | ratio |\n|---|---|---|---|---|")
    for size, runs in ((2_000, 30), (1_000_000, 1)):
        for name, line in (("prose", prose), ("logs", log_line), ("JSON", json_line)):
            texts = [document(line, size, seed) for seed in range(runs)]
            for detect in detectors:
                detect(document(line, 20_000, seed=-1) + " 4111111111111111")
            mine, stock = (statistics.median(cpu_ms(d, t) for t in texts) for d in detectors)
            print(
                f"| {name} | {size:,} | {mine:.2f} | {stock:.1f} | {stock / mine:.0f} |", flush=True
            )


def scaling():
    clean = PIIMiddleware().clean_input
    clean("4111111111111111")
    print("| text | 1 MB, ms | 10 MB, ms |\n|---|---|---|")
    for name, line in (("prose", prose), ("logs", log_line), ("JSON", json_line)):
        times = [f"{cpu_ms(clean, document(line, size)):.0f}" for size in (10**6, 10**7)]
        print(f"| {name} | {' | '.join(times)} |", flush=True)


class Empty(langchain.AgentMiddleware):
    """What any middleware with our hooks costs."""

    def __init__(self, label):
        self.label = label

    name = property(lambda self: self.label)

    def before_agent(self, state, runtime):
        return None

    def wrap_model_call(self, request, handler):
        return handler(request)

    async def awrap_model_call(self, request, handler):
        return await handler(request)

    wrap_tool_call, awrap_tool_call = wrap_model_call, awrap_model_call


def round_ms(stack, asynchronous, earlier, rounds=100):
    """Time tool rounds with distinct 2 KB results, after `earlier` messages of history."""
    body = " ".join(random.Random(0).choices(WORDS, k=400))[:1950]

    @tool
    def fetch(page: int) -> str:
        """Fetch a page."""
        return f"Page {page} {time.monotonic_ns():x}: {body} user{page}@example.com"

    history = [HumanMessage("go")]
    for number in range(earlier // 2):
        call = {**tool_call("fetch", page=number), "id": f"old{number}"}
        history += AIMessage("", tool_calls=[call]), ToolMessage(body, tool_call_id=call["id"])
    script = [*(tool_call("fetch", page=page) for page in range(rounds)), "done"]
    agent = create_agent(ScriptedModel(script, count_tokens=None), [fetch], middleware=stack)
    run = (lambda value: asyncio.run(agent.ainvoke(value))) if asynchronous else agent.invoke
    return cpu_ms(run, {"messages": history}) / rounds


def overhead():
    stacks = {
        "none": list,
        "three empty": lambda: [Empty(name) for name in THREE],
        "three of ours": lambda: [PIIMiddleware(name) for name in THREE],
        "three of LangChain's": lambda: [
            langchain.PIIMiddleware(name, apply_to_tool_results=True) for name in THREE
        ],
    }
    print(f"| ms a round, best of 5 | {' | '.join(stacks)} |\n|---|---|---|---|---|")
    for asynchronous, earlier in ((False, 0), (True, 0), (False, 2000)):
        runs = [[round_ms(s(), asynchronous, earlier) for s in stacks.values()] for _ in range(5)]
        cells = " | ".join(f"{min(times):.2f}" for times in zip(*runs, strict=True))
        print(f"| {'ainvoke' if asynchronous else 'invoke'}, {earlier} earlier | {cells} |")


def stream():
    """Stream word by word. The delay is how many words the model has written by the first one."""
    reply = document(prose, 10_000)
    words = len(reply.split())
    stacks = {
        "none": [],
        "ours, email": [PIIMiddleware("email", apply_to_output=True)],
        "ours, default set": [PIIMiddleware(apply_to_output=True)],
        "LangChain, email": [langchain.PIIMiddleware("email", apply_to_output=True)],
    }
    print(f"| {words} words | pieces | words before the first | ms a word |\n|---|---|---|---|")
    for name, stack in stacks.items():
        agent = create_agent(ScriptedModel([reply], repeat_last=True), middleware=stack)

        def pieces(agent=agent):
            return [m.text for m, _ in agent.stream({"messages": "hi"}, stream_mode="messages")]

        texts = pieces()
        first = next(position for position, text in enumerate(texts) if text)
        delay = first + 1 if len(texts) > 1 else words
        cost = min(cpu_ms(pieces) for _ in range(3)) / words
        print(f"| {name} | {sum(map(bool, texts))} | {delay} | {cost:.3f} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throughput, scaling, overhead, stream)}
    for chosen in sys.argv[1:] or parts:
        print(f"\n{chosen}\n")
        parts[chosen]()
