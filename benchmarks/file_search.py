"""Times our search tools beside LangChain's, interleaved, on a generated tree.

Run it with `python -m benchmarks.file_search`. LangChain's searches take a few minutes.
"""

import asyncio
import random
import resource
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
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = time.process_time() + children.ru_utime + children.ru_stime
    return time.perf_counter(), cpu


def seconds(tool, mode, pattern):
    before, arguments = clocks(), {"pattern": pattern}
    answer = tool.invoke(arguments) if mode == "invoke" else asyncio.run(tool.ainvoke(arguments))
    taken = [end - start for start, end in zip(before, clocks(), strict=True)]
    assert answer.startswith("/package" if pattern in ("return", "**/*.py") else "No matches")
    return taken


def compare(label, tools, pattern, repeats):
    for mode in ("invoke", "ainvoke"):
        rounds = [[seconds(tool, mode, pattern) for tool in tools] for _ in range(repeats)]
        theirs, ours = (
            map(statistics.median, zip(*taken, strict=True)) for taken in zip(*rounds, strict=True)
        )
        cells = (f"{a:.2f} / {b:.2f} = {a / b:.2f}x" for a, b in zip(theirs, ours, strict=True))
        print("|", " | ".join([label, mode, *cells]), "|", flush=True)


def main(files=50_000, repeats=3):
    with tempfile.TemporaryDirectory() as root:
        write_tree(Path(root), files)
        kinds = (builtin.FilesystemFileSearchMiddleware, FilesystemFileSearchMiddleware)
        print("| Search | Run | Wall s, LangChain / ours | CPU s, LangChain / ours |")
        print("|---|---|---|---|")
        compare("glob", [kind(root_path=root).glob_search for kind in kinds], "**/*.py", repeats)
        for use_ripgrep in (True, False) if shutil.which("rg") else (False,):
            greps = [kind(root_path=root, use_ripgrep=use_ripgrep).grep_search for kind in kinds]
            for label, pattern in GREPS.items():
                engine = "ripgrep" if use_ripgrep else "no ripgrep"
                is_quick = use_ripgrep and pattern != "return"  # And so noisier.
                compare(f"{label}, {engine}", greps, pattern, repeats * 5 if is_quick else repeats)


if __name__ == "__main__":
    main()
