"""One decision, one run: through kills, cancels and races, on SQLite and Postgres."""

import itertools
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import pytest

from tests.human_in_the_loop.support import answer, said
from tests.human_in_the_loop.workers import Worker
from tests.support import assert_valid_history

# Each value of one setting meets each value of every other.
SETUPS = [
    ("sqlite", "batched", False, False, "async"),
    ("postgres", "per_call", False, False, "exit"),
    ("postgres", "batched", True, True, "exit"),
    ("sqlite", "per_call", True, False, "exit"),
    ("sqlite", "per_call", False, True, "async"),
    ("postgres", "batched", True, False, "async"),
]
on = partial(pytest.mark.parametrize, ("database", "mode", "is_async", "is_nested", "durability"))


@pytest.fixture
def worker(request, tmp_path, database, mode, is_async, is_nested, durability):
    url = request.getfixturevalue("postgres_url") if database == "postgres" else tmp_path / "db"
    return Worker(str(url), tmp_path / "ledger", mode, is_async, is_nested, durability)


def stop_at_every_step(worker, is_stopped):
    """Stop a resume at its first step, then at its second, and so on. Each time, click again."""
    outcomes = set()
    for step in itertools.count():
        fresh = replace(worker, ledger=worker.ledger.with_name(f"ledger{step}"))
        approval = answer(fresh.run("go"))
        if not is_stopped(fresh, approval, step):
            break
        result = fresh.run(approval)
        assert_valid_history(result["messages"])
        if "outcome is unknown" in said(result):
            assert fresh.paid <= 1
            outcomes.add(("unknown", fresh.paid))
        else:
            assert (said(result), fresh.paid) == ("refunded 50", 1)
            outcomes.add(("refunded", 1))
    return outcomes


def is_killed(worker, approval, step):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([Worker.__module__])
    process = processes.Process(target=worker.run_until_killed, args=(approval, step))
    process.start()
    process.join()
    assert process.exitcode <= 0
    return process.exitcode < 0


@on([("sqlite", "batched", is_async, False, "exit") for is_async in (False, True)])
def test_a_new_message_after_a_kill_does_not_deny_the_payment(worker):
    assert is_killed(worker, answer(worker.run("go")), "after payment")
    assert worker.paid == 1
    assert "or its result was lost" in worker.run("Did it work?")["messages"][2].text


@on(SETUPS[:4])
def test_a_kill_at_any_step(worker):
    outcomes = stop_at_every_step(worker, is_killed)
    assert outcomes == {("refunded", 1), ("unknown", 0), ("unknown", 1)}


@on(SETUPS[2:])
def test_a_cancel_at_any_step(worker):
    def is_cancelled(worker, approval, step):
        return worker.run_until_cancelled(approval, step) is None

    outcomes = stop_at_every_step(replace(worker, is_async=True), is_cancelled)
    assert {("refunded", 1), ("unknown", 1)} <= outcomes


@on(SETUPS)
@pytest.mark.parametrize("second", ["approve", "reject"])
def test_two_workers_at_the_same_instant(worker, second):
    paused = worker.run("go")
    both_have_read = threading.Barrier(2, timeout=60)

    def click(decision):
        steps = itertools.count()

        def on_step(name):
            if next(steps) == 0:
                both_have_read.wait()

        return said(worker.run(answer(paused, decision), on_step))

    with ThreadPoolExecutor() as pool:
        told = list(pool.map(click, ["approve", second]))
    rejections = ["rejected" in text for text in told]
    if any(rejections):
        assert (rejections, worker.paid) == ([True, True], 0)
    else:
        assert "refunded 50" in told
        assert worker.paid == 1


@on(SETUPS)
def test_a_second_click_while_the_tool_runs(worker):
    approval, second = answer(worker.run("go")), []

    def click_again(name):
        if name == "after payment":
            with ThreadPoolExecutor() as pool:
                second.append(pool.submit(worker.run, approval).result())

    assert said(worker.run(approval, click_again)) == "refunded 50"
    assert "outcome is unknown" in said(*second)
    assert worker.paid == 1
