"""Several processes, on real Postgres and Redis servers."""

import subprocess
import sys
from pathlib import Path
from uuid import uuid4

from tests.stacks.support_desk import assert_resumes

SPENDER = """
import sys
from langchain.agents import create_agent
from langchain_middlewares import BudgetMiddleware, Quota
from langchain_middlewares.testing import ScriptedModel

model = ScriptedModel(["hi"], repeat_last=True, count_tokens=lambda _: 50)
quota = Quota(key="tenant", tokens=20_000, storage=sys.argv[1])
agent = create_agent(model, middleware=[BudgetMiddleware(quota=quota)])
print("ready", flush=True)
sys.stdin.readline()
for _ in range(150):
    agent.invoke({"messages": ["go"]}, context={"tenant": sys.argv[2]})
print(len(model.calls))
"""


def start(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, *arguments], cwd=Path(__file__).parents[2], **pipes)


def test_a_thread_outlives_its_killed_worker(run, postgres_url):
    thread, mode = uuid4().hex, "ainvoke" if run.is_async else "invoke"
    with start("-m", "tests.stacks.support_desk", postgres_url, thread, mode) as worker:
        assert worker.stdout.readline() == "paused\n"
        worker.kill()
    assert_resumes(run, postgres_url, thread)


def test_four_processes_share_one_tenants_quota(redis_url):
    tenant = uuid4().hex
    workers = [start("-c", SPENDER, redis_url, tenant) for _ in range(4)]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 4
    for worker in workers:
        print(file=worker.stdin, flush=True)
    calls = sum(int(worker.communicate()[0]) for worker in workers)
    assert 200 <= calls <= 200 + 3  # Each other worker may have had one call under way.
