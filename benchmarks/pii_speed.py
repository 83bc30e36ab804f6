"""PII detection beside stock Presidio, its growth to 10 MB, and the delay of a stream."""

import asyncio
import json
import random
import statistics
import time
from bisect import bisect_right
from itertools import accumulate

from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from benchmarks.pii_accuracy import RECOGNIZERS, stock_presidio
from benchmarks.tables import header, row, times
from langchain_middlewares.pii import PIIMiddleware
from langchain_middlewares.testing import ScriptedModel

WORDS = "the customer asked about a late delivery and our team promised to look into it".split()  # noqa: SIM905
KOREAN = "고객이 늦어진 배송에 대해 문의했고 담당 팀은 확인한 뒤 답변하기로 했습니다".split()  # noqa: SIM905


def prose(rng):
    value = rng.choice([f"user{rng.randrange(10**6)}@example.com", "(415) 555-0132", *WORDS])
    return f"{' '.join(rng.choices(WORDS, k=18))} {value} within {rng.randrange(30)} days. "


def korean(rng):
    value = rng.choice([f"user{rng.randrange(10**6)}@example.com", "010-1234-5678", *KOREAN])
    return f"{' '.join(rng.choices(KOREAN, k=14))} {value}로 {rng.randrange(30)}일 안에. "


def log_line(rng):
    clock = f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}"
    return (
        f"2026-03-14T{clock}Z INFO 10.0.{rng.randrange(256)}.{rng.randrange(256)} "
        f"GET /orders/{rng.randrange(10**8)} 200 {rng.randrange(900)}ms "
        f"id={rng.randbytes(8).hex()}\n"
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


KINDS = {"prose": prose, "Korean": korean, "logs": log_line, "JSON": json_line}


def document(line, size, seed=0):
    rng, lines = random.Random(seed), []
    while size > 0:
        lines.append(line(rng))
        size -= len(lines[-1].encode())
    return "".join(lines)


def cpu_ms(work, *args):
    began = time.process_time()
    work(*args)
    return (time.process_time() - began) * 1000


def throughput():
    types = [name for name in RECOGNIZERS if name != "url"]
    detectors = stock_presidio(types), PIIMiddleware(types).detector, PIIMiddleware().detector
    header("text", "size", "stock Presidio, ms", "same types", "ratio", "default set", "ratio")
    for size, runs in ((2_000, 30), (1_000_000, 1)):
        for name, line in KINDS.items():
            texts = [document(line, size, seed) for seed in range(runs)]
            for detect in detectors:
                detect(document(line, 20_000, seed=-1) + " 4111111111111111")
            costs = [[cpu_ms(detect, text) for detect in detectors] for text in texts]
            stock, same, default = map(statistics.median, zip(*costs, strict=True))
            row(name, f"{size:,}", stock, same, times(stock, same), default, times(stock, default))


def scaling():
    clean = PIIMiddleware().clean_input
    clean("4111111111111111")
    print("| text | 1 MB, ms | 10 MB, ms |\n|---|---|---|")
    for name, line in KINDS.items():
        costs = [f"{cpu_ms(clean, document(line, size)):.0f}" for size in (10**6, 10**7)]
        print(f"| {name} | {' | '.join(costs)} |", flush=True)


def stream():
    """Stream prose in tokens of a few characters, and count how many each one waits for."""
    stacks = {
        "none": [],
        "ours, email": [PIIMiddleware("email", apply_to_output=True)],
        "ours, default set": [PIIMiddleware(apply_to_output=True)],
        "LangChain, email": [langchain.PIIMiddleware("email", apply_to_output=True)],
    }
    print("| text | stack | mean delay, tokens | longest | ms a token |\n|---|---|---|---|---|")
    for kind, words, size in (("English", WORDS, 4), ("Korean", KOREAN, 2)):
        rng = random.Random(0)
        reply = " ".join(f"{' '.join(rng.choices(words, k=14))} {n} times." for n in range(60))
        pieces = [reply[i : i + size] for i in range(0, len(reply), size)]
        for name, stack in stacks.items():
            cost = min(cpu_ms(stream_delays, stack, pieces) for _ in range(3)) / len(pieces)
            delays = stream_delays(stack, pieces)
            print(
                f"| {kind} | {name} | {statistics.mean(delays):.1f} | {max(delays)} | {cost:.3f} |"
            )


def stream_delays(stack, pieces):
    """For each token: how many more the model had written when its last character came out."""
    written = 0

    class Tokens(ScriptedModel):
        async def _astream(self, *args, **kwargs):
            nonlocal written
            for piece in pieces:
                written += 1
                yield ChatGenerationChunk(message=AIMessageChunk(piece))
                for _ in range(5):  # Lets the reader catch up, as a network would.
                    await asyncio.sleep(0)

    async def read():
        agent, ends = create_agent(Tokens([]), middleware=stack), list(accumulate(map(len, pieces)))
        delays, received = [], 0
        async for message, _ in agent.astream({"messages": "hi"}, stream_mode="messages"):
            received += len(message.text)
            delays += [written - 1 - i for i in range(len(delays), bisect_right(ends, received))]
        return delays

    return asyncio.run(read())


def main():
    for part in (throughput, scaling, stream):
        part()
        print()


if __name__ == "__main__":
    main()
