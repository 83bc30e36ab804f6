"""Run the named suites, or all of them."""

import os
import platform
import sys
from importlib import import_module
from importlib.metadata import version

NEED_DATA = ("pii_accuracy", "pii_conversations", "tokens", "bill", "production")
SUITES = (
    *("overhead", "alone", "history", "load", "imports"),
    *("pii_speed", "pii_false_alarms", "shell", "file_search", "conformance", *NEED_DATA),
)

chosen = sys.argv[1:] or SUITES
if unknown := set(chosen) - set(SUITES):
    sys.exit(f"No suite named {', '.join(unknown)}. Choose from {', '.join(SUITES)}.")
libraries = ", ".join(f"{n} {version(n)}" for n in ("langchain", "langchain-core", "langgraph"))
print(
    f"Python {platform.python_version()}, {libraries}; {os.cpu_count()} {platform.machine()} cores"
)
for suite in chosen:
    module = import_module(f"benchmarks.{suite}")
    print(f"\n## {suite}\n\n{module.__doc__.splitlines()[0]}\n", flush=True)
    if suite in NEED_DATA and "TEST_DATA_DIR" not in os.environ:
        print("Skipped: it needs TEST_DATA_DIR (see docs/architecture.md).")
    else:
        module.main()
