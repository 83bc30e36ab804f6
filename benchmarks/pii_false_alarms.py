"""What the default PII types hide in source code and logs, per 1,000 lines.

To read files of your own: `python -m benchmarks.pii_false_alarms FOLDER '*.log'`.
"""

import ipaddress
import random
import sys
import sysconfig
from collections import Counter
from pathlib import Path

from benchmarks.tables import header, row
from langchain_middlewares.pii import PIIMiddleware

LINES = 200_000
LONGEST_FILE = 100_000


def sample(folder, pattern):
    """Yield the same random files each time, up to `LINES`."""
    paths = sorted(path for path in Path(folder).rglob(pattern) if path.is_file())
    random.Random(1).shuffle(paths)
    lines = 0
    for path in paths:
        text = path.read_text(encoding="utf-8", errors="replace")[:LONGEST_FILE]
        yield text
        lines += text.count("\n")
        if lines > LINES:
            return


def kind_of(match):
    """Count loopback and unspecified addresses apart, since they are surely false alarms."""
    if match["type"] == "ip" and match["value"].isascii():
        try:
            address = ipaddress.ip_address(match["value"])
        except ValueError:  # Such as one with leading zeros.
            return "ip"
        if address.is_loopback or address.is_unspecified:
            return "loopback"
    return match["type"]


def report(title, texts):
    detect, lines, found = PIIMiddleware().detector, 0, Counter()
    for text in texts:
        lines += text.count("\n")
        found.update(map(kind_of, detect(text)))
    kinds = ", ".join(f"{kind} {count}" for kind, count in found.most_common())
    row(title, f"{lines:,}", 1000 * found.total() / max(lines, 1), kinds)


def main(folder=None, pattern="*"):
    header("text", "lines", "hidden per 1,000", "by type")
    if folder:
        report(folder, sample(folder, pattern))
    else:
        report("installed packages", sample(sysconfig.get_path("purelib"), "*.py"))
        report("standard library", sample(sysconfig.get_path("stdlib"), "*.py"))


if __name__ == "__main__":
    main(*sys.argv[1:])
