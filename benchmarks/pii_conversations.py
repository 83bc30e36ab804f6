"""PII recall through `create_agent`, on the conversations in `$TEST_DATA_DIR/pii`."""

import gzip
import json
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.tables import header, row
from langchain_middlewares.pii import PIIMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call

SETS = ("airline", "korean-support", "dialogues")
PLACEHOLDER = r"\[[A-Z_]+_[0-9a-f]{8,12}(?:_\d+)?\]"
# The labels that the sets use, for the types that we hide.
LABELS = {
    "person": "names",
    "address": "addresses",
    "birth_date": "birth dates",
    "dt_birth": "birth dates",
    "account": "accounts",
    "phone": "phones",
    "email": "emails",
}


def conversations(folder, name):
    with gzip.open(Path(folder, "pii", f"{name}.jsonl.gz"), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def as_first_sent(conversation, guard):
    """Play a conversation, and return each message as the model first got it."""

    @tool
    def look_up(position: int) -> str:
        """Return a recorded tool result."""
        return conversation[position]["text"]

    script = [
        tool_call("look_up", position=position) if message["role"] == "tool" else "ok"
        for position, message in enumerate(conversation)
    ]
    model = ScriptedModel([*script[1:], "ok"])
    agent = create_agent(model, [look_up], middleware=[guard], checkpointer=InMemorySaver())
    for message in conversation:
        if message["role"] == "user":
            agent.invoke({"messages": message["text"]}, {"configurable": {"thread_id": "1"}})
    return [call.messages[-1].text for call in model.calls]


def hidden_positions(text, sent):
    """Return the positions in `text` that placeholders stand for in `sent`."""
    kept = map(re.escape, re.split(PLACEHOLDER, sent))
    match = re.fullmatch("(.+?)".join(kept), text, re.DOTALL)
    return {position for start, end in match.regs[1:] for position in range(start, end)}


def outcomes(conversation, guard):
    """Yield each labelled value's kind, message and span, and whether all of it was hidden."""
    for message, sent in zip(conversation, as_first_sent(conversation, guard), strict=True):
        text = message["text"]
        hidden = hidden_positions(text, sent)
        for label, start, end in message["spans"]:
            if label in LABELS:
                letters = {position for position in range(start, end) if text[position].isalnum()}
                yield LABELS[label], text, (start, end), letters <= hidden


def recall(chosen, guard):
    """Return the number of values and the share that was hidden, by kind."""
    counts = defaultdict(Counter)
    for conversation in chosen:
        for kind, _, _, is_hidden in outcomes(conversation, guard):
            counts[kind][is_hidden] += 1
    return {kind: (count.total(), count[True] / count.total()) for kind, count in counts.items()}


def main():
    guard = PIIMiddleware(strategy="pseudonymize")
    header("set", "kind", "values", "hidden whole")
    for name in SETS:
        scores = recall(conversations(os.environ["TEST_DATA_DIR"], name), guard)
        for kind, (values, share) in sorted(scores.items()):
            row(name, kind, values, f"{share:.3f}")


if __name__ == "__main__":
    main()
