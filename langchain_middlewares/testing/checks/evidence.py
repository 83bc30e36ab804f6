"""Choosing, comparing and describing the runs that a check judges."""

from collections.abc import Iterator
from itertools import zip_longest
from unittest import SkipTest

from langchain_middlewares.testing import bench as scenarios
from langchain_middlewares.testing.bench import MODES, Bench, Scenario
from langchain_middlewares.testing.snapshots import differences
from langchain_middlewares.testing.stub_agent import Run

EVERYDAY = (
    scenarios.plain,
    scenarios.parallel_calls,
    scenarios.long_history,
    scenarios.block_content,
    scenarios.command_result,
)
_REPEATS = 5  # Enough that a coin toss in a hook seldom looks like a real difference.
_SLIPS = (AssertionError, AttributeError, LookupError, NameError, NotImplementedError, TypeError)


def crashed(run: Run) -> bool:
    """Whether the run failed, other than by a refusal that the author declared."""
    refused = (
        run.declared.ends_runs
        and any(span.error is run.error for span in run.own_spans)
        and not isinstance(run.error, _SLIPS)
        and not is_jump_error(run.error)
    )
    return run.error is not None and not refused


def is_jump_error(error: BaseException | None) -> bool:
    """Whether our base class refused an undeclared jump."""
    return isinstance(error, ValueError) and "undeclared jump" in str(error)


def crash(run: Run) -> str:
    """Say what was raised, and where."""
    culprits = [span.label for span in run.own_spans if span.error is run.error]
    where = culprits[0] if culprits else "The run" if run.agent else "create_agent"
    reason = str(run.error).partition("\n")[0][:300].rstrip(".")
    return f"{where} raised {type(run.error).__name__}: {reason}."


def working_modes(bench: Bench) -> list[str]:
    """Return the modes in which a plain run works. With none, there is nothing to judge."""
    modes = [mode for mode in MODES if not crashed(bench.run(scenarios.plain, mode))]
    if modes:
        return modes
    raise SkipTest("A plain run fails: see completes_a_run.")


def runs(bench: Bench, *played: Scenario) -> list[Run]:
    """Return the runs of some scenarios, in each mode that works."""
    return [bench.run(scenario, mode) for mode in working_modes(bench) for scenario in played]


def all_runs(bench: Bench) -> list[Run]:
    """Return the everyday runs, crashed or not."""
    return [bench.run(scenario, mode) for mode in MODES for scenario in EVERYDAY]


def contrast(
    bench: Bench, one: tuple[Scenario, str], other: tuple[Scenario, str]
) -> Iterator[tuple[str, str, str]]:
    """Yield the first thing in which two runs differ, and its two values.

    What also differs when a run is repeated, such as the time or a random id, does not count.
    """
    left, right = bench.run(*one).outcome(), bench.run(*other).outcome()
    names = differences(left, right)
    for _ in range(_REPEATS):
        if names:
            noise = differences(left, bench.play(*one).outcome())
            names = [name for name in names if name not in noise]
        if names:
            lasting = differences(left, bench.play(*other).outcome())
            names = [name for name in names if name in lasting]
    for name in names[:1]:
        values = left.get(name, "absent"), right.get(name, "absent")
        parting = next((i for i, (a, b) in enumerate(zip_longest(*values)) if a != b), 0)
        start = max(0, parting - 60)
        yield name, _excerpt(values[0], start), _excerpt(values[1], start)


def _excerpt(text: str, start: int, length: int = 120) -> str:
    return "..." * (start > 0) + text[start : start + length] + "..." * (len(text) > start + length)
