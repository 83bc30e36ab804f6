"""Run the conformance checks: as one call, or as a pytest suite."""

import textwrap
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Self
from unittest import SkipTest

from langchain_middlewares.testing.bench import Bench, Factory, StuckError
from langchain_middlewares.testing.checks import CHECKS, Check
from langchain_middlewares.testing.declarations import Declarations
from langchain_middlewares.testing.recording import AnyMiddleware

_MAX_FAULTS = 5


@dataclass(frozen=True)
class CheckResult:
    """One check's verdict. `message` says how to fix a failure, or why a check was skipped."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    message: str = ""


@dataclass(frozen=True, repr=False)
class Report:
    """The result of each check. Print it for a table."""

    middleware: str
    results: tuple[CheckResult, ...]

    @property
    def failures(self) -> dict[str, str]:
        """The message of each failed check, by the check's name."""
        return {result.name: result.message for result in self.results if result.status == "failed"}

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        counts = Counter(result.status for result in self.results)
        lines = [f"{self.middleware}: " + ", ".join(f"{n} {s}" for s, n in sorted(counts.items()))]
        for result in self.results:
            mark = {"passed": "ok", "failed": "FAIL", "skipped": "skip"}[result.status]
            lines.append(f"  {mark:<6}{result.name}")
            for fault in result.message.splitlines():
                lines += [" " * 10 + line for line in textwrap.wrap(fault, 88)]
        return "\n".join(lines)


def check_middleware(factory: Factory, **declarations: Any) -> Report:
    """Put a middleware through every check, in a stub agent that needs no key or network.

    Args:
        factory: A class or any other callable that makes the middleware, or a decorated function.
        **declarations: The fields of `Declarations`, such as `ends_runs=True`.
    """
    bench = Bench(factory, Declarations(**declarations))
    return Report(bench.middleware.name, tuple(_judge(check, bench) for check in CHECKS))


def _judge(check: Check, bench: Bench) -> CheckResult:
    faults: dict[str, None] = {}
    try:
        for fault in check(bench):
            faults[fault] = None
    except StuckError as error:
        faults[str(error)] = None
    except SkipTest as reason:
        if not faults:
            return CheckResult(check.__name__, "skipped", str(reason))
    message = "\n".join(list(faults)[:_MAX_FAULTS])
    return CheckResult(check.__name__, "failed" if faults else "passed", message)


class MiddlewareConformance:
    """A pytest suite with one test for each check.

    Subclass it under a name that starts with `Test`, and override `create_middleware`. The fields
    of `Declarations` are class attributes, such as `ends_runs = True`; `resume` is a method.
    """

    _bench: ClassVar[Bench]

    def create_middleware(self) -> AnyMiddleware:
        """Return a fresh instance of the middleware."""
        raise NotImplementedError(f"{type(self).__name__} must define create_middleware(self).")

    @classmethod
    def of(cls, factory: Factory, **declarations: Any) -> type[Self]:
        """Make the subclass in one line: `TestMine = MiddlewareConformance.of(Mine)`."""
        Declarations(**declarations)  # A misspelt name fails here.
        make = factory if callable(factory) else lambda: factory
        members = {"create_middleware": make, **declarations}
        return type(cls.__name__, (cls,), {k: staticmethod(v) for k, v in members.items()})

    def _shared_bench(self) -> Bench:
        if "_bench" not in vars(type(self)):
            names = [field.name for field in fields(Declarations) if hasattr(self, field.name)]
            declared = Declarations(**{name: getattr(self, name) for name in names})
            type(self)._bench = Bench(self.create_middleware, declared)
        return self._bench


def _as_test(check: Check) -> Callable[[MiddlewareConformance], None]:
    def test(self: MiddlewareConformance) -> None:
        __tracebackhide__ = True
        result = _judge(check, self._shared_bench())
        if result.status != "passed":
            raise (AssertionError if result.status == "failed" else SkipTest)(result.message)

    test.__name__, test.__doc__ = f"test_{check.__name__}", check.__doc__
    return test


for _test in map(_as_test, CHECKS):
    setattr(MiddlewareConformance, _test.__name__, _test)
