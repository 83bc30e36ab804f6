"""What `import langchain_middlewares` adds to `import langchain.agents`."""

import compileall
import subprocess
import sys
from statistics import median

import langchain_middlewares

PROGRAM = """
import time, langchain.agents
started = time.perf_counter()
import langchain_middlewares
print(1000 * (time.perf_counter() - started))
"""


def main():
    compileall.compile_dir(langchain_middlewares.__path__[0], quiet=1)  # As an installer does.
    times = [float(subprocess.check_output([sys.executable, "-c", PROGRAM])) for _ in range(9)]
    print(f"{median(times):.0f} ms, the median of {len(times)} fresh processes")


if __name__ == "__main__":
    main()
