"""Times our search tools beside LangChain's, interleaved, on a generated tree.

python benchmarks/file_search.py [--files 50000] [--repeats 3]
"""

import argparse
import os
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from langchain.agents import middleware as builtin

from langchain_middlewares.file_search import FilesystemFileSearchMiddleware

WORDS = "value result index buffer request handler config token stream record".split()  # noqa: SIM905
GREPS = {
    "grep, many hits": "return",
    "grep, no hits": "no_such_name",
    "grep, no hits, no plain word": r"\d{9}",
}


def write_tree(root, files):
    """Write files of 20 lines, 50 to a directory."""
    rng = random.Random(0)
    for number in range(files):
        folder = root / f"package{number // 1000}" / f"module{number // 50 % 20}"
        folder.mkdir(parents=True, exist_ok=True)
        lines = ("def {}({}):\n    return {}\n".format(*rng.sample(WORDS, 3)) for _ in range(10))
        (folder / f"file{number}.py").write_text("".join(lines))


def clocks():
    """Return wall seconds, and CPU seconds with ripgrep's included."""
    children = os.times()
    cpu = time.process_time() + children.children_user + children.children_system
    return time.perf_counter(), cpu


def compare(label, tools, pattern, repeats):
    samples = [[], []]
    for _ in range(repeats):
        for tool, taken in zip(tools, samples, strict=True):
            before = clocks()
            tool.invoke({"pattern": pattern})
            taken.append([end - start for start, end in zip(before, clocks(), strict=True)])
    theirs, ours = ([*map(statistics.median, zip(*taken, strict=True))] for taken in samples)
    cells = (f"{a:.2f} / {b:.2f} = {a / b:.1f}x" for a, b in zip(theirs, ours, strict=True))
    print("|", " | ".join([label, *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        write_tree(Path(root), options.files)
        kinds = (builtin.FilesystemFileSearchMiddleware, FilesystemFileSearchMiddleware)
        print("| Search | Wall s, LangChain / ours | CPU s, LangChain / ours |\n|---|---|---|")
        globs = [kind(root_path=root).glob_search for kind in kinds]
        compare("glob", globs, "**/*.py", options.repeats)
        for use_ripgrep in (True, False) if shutil.which("rg") else (False,):
            greps = [kind(root_path=root, use_ripgrep=use_ripgrep).grep_search for kind in kinds]
            for label, pattern in GREPS.items():
                engine = "ripgrep" if use_ripgrep else "no ripgrep"
                compare(f"{label}, {engine}", greps, pattern, options.repeats)


if __name__ == "__main__":
    main()
