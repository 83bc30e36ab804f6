"""How long one `check_middleware` takes, on each set-up that the test suite checks."""

import time
from dataclasses import fields

from langchain_middlewares.testing import Declarations, check_middleware
from tests.test_conformance import SUITES


def main():
    print("| Set-up | Seconds | CPU seconds |\n|---|---|---|")
    for name, cls in SUITES.items():
        suite = cls()
        names = [field.name for field in fields(Declarations) if hasattr(suite, field.name)]
        wall, cpu = time.perf_counter(), time.process_time()
        report = check_middleware(suite.create_middleware, **{n: getattr(suite, n) for n in names})
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        assert report.ok, report
        print(f"| {name.removeprefix('Test')} | {wall:.2f} | {cpu:.2f} |")


if __name__ == "__main__":
    main()
