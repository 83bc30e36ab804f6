"""Texts of the kinds that agents read."""

import argparse
import inspect
import json
import random
import unicodedata
import uuid
from pydoc_data.topics import topics


def token_samples(data_dir):
    def rows(name):
        return list(map(json.loads, (data_dir / "pii" / name).read_text("utf-8").splitlines()))

    ids = (uuid.UUID(int=random.Random(n).getrandbits(128)) for n in range(1000))
    korean = "\n".join(row["text"] for row in rows("korean.jsonl"))
    return {
        "english": "\n".join(row["text"] for row in rows("english.jsonl")),
        "manual": " ".join(topics.values())[:100_000],
        "korean": korean,
        "decomposed": unicodedata.normalize("NFD", korean[:20_000]),
        "code": inspect.getsource(argparse),
        "json": json.dumps(rows("english.jsonl")),
        "indented json": json.dumps(rows("english.jsonl"), indent=2),
        "logs": "\n".join(f"2026-01-02T10:15:11Z INFO request={i} status=200" for i in ids),
    }
