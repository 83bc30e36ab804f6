"""CPU time and checkpoint bytes that a stack of twelve adds to a bare agent."""

import sys
from functools import partial

from benchmarks.storage import DeltaSQLite, Postgres, SQLite
from benchmarks.tables import header, row, times
from benchmarks.workload import Case
from tests.servers import postgres_programs, postgres_server

CASES = [
    Case("`invoke`", repeats=9),
    Case("`invoke`, SQLite", storage=SQLite),
    Case("`ainvoke`", mode="ainvoke", repeats=9),
    Case("`ainvoke`, SQLite", mode="ainvoke", storage=SQLite, repeats=3),
    Case(
        "`ainvoke`, 100 runs at once, 20 rounds", mode="ainvoke", at_once=100, rounds=20, repeats=3
    ),
    Case("`stream` of tokens", mode="stream"),
    Case("`astream` of tokens", mode="astream"),
    Case("`stream`, output redacted too", mode="stream", redacts=True),
    Case("Korean", language="Korean"),
    Case("Korean, SQLite", language="Korean", storage=SQLite, repeats=3),
    Case("10 rounds", rounds=10, repeats=21),
    Case("10 rounds, SQLite", rounds=10, storage=SQLite, repeats=11),
    Case("1,000 rounds", rounds=1000, repeats=1),
    Case("Summaries and clearing fire", fires=True),
    Case("Summaries and clearing fire, SQLite", fires=True, storage=SQLite, repeats=3),
    Case("SQLite with `DeltaChannel`", storage=DeltaSQLite, repeats=3),
]


def report(case):
    bare, theirs, ours = case.compare()
    added = [cost.milliseconds - bare.milliseconds for cost in (theirs, ours)]
    stored = " / ".join(f"{cost.megabytes:.1f}" for cost in (bare, theirs, ours))
    storage = (stored, times(theirs.megabytes, ours.megabytes)) if ours.megabytes else ("", "")
    row(case.name, bare.milliseconds, *added, times(*added), *storage)
    return case.name, *added


def draw(results, path):
    from matplotlib.figure import Figure

    names, theirs, ours = zip(*results, strict=True)
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    shares = [100 * mine / other for mine, other in zip(ours, theirs, strict=True)]
    axes.bar_label(axes.barh([n.replace("`", "") for n in names], shares), fmt="%.0f%%", padding=3)
    axes.axvline(100 / 6, color="grey", linestyle=":", zorder=0)
    axes.axvline(100 / 3, color="grey", linestyle=":", zorder=0)
    label = "Our added CPU time, in % of the built-ins' (dotted: a sixth and a third)"
    axes.set(xlim=(0, 100), xlabel=label)
    axes.invert_yaxis()
    figure.savefig(path, dpi=100)


def main(chart=None):
    Case("Load what is loaded on first use", fires=True, repeats=1).compare()
    header(
        "Run",
        "Bare, ms a round",
        "Built-ins add",
        "We add",
        "Less by",
        "MB stored: bare / built-ins / ours",
        "Less by",
    )
    results = [report(case) for case in CASES]
    if postgres_programs():
        with postgres_server() as url:
            results.append(report(Case("Postgres", storage=partial(Postgres, url), repeats=3)))
    if chart:
        draw(results, chart)


if __name__ == "__main__":
    main(*sys.argv[1:])
