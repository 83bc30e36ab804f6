"""A worker that resumes a thread on a real database, and can be stopped at any of its steps."""

import asyncio
import itertools
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from tests.human_in_the_loop.support import REFUND, calling, gate
from tests.support import arguments


@dataclass
class Worker:
    database: str
    ledger: Path
    """A file with a line for each refund that was paid. Its path names the thread too."""
    mode: str
    is_async: bool = False
    is_nested: bool = False
    durability: str = "async"

    @property
    def paid(self):
        return len(self.ledger.read_text().split()) if self.ledger.exists() else 0

    def run(self, value, on_step=lambda name: None):
        """Run the agent. A step is either side of the payment, or any write to the database."""
        if self.is_async:
            return asyncio.run(self._arun(value, on_step))
        kind = PostgresSaver if self._is_postgres else SqliteSaver
        with kind.from_conn_string(self.database) as saver:
            if value == "go":
                saver.setup()
            agent = self._agent(saver, on_step)
            return agent.invoke(*arguments(value, str(self.ledger)), durability=self.durability)

    def run_until_killed(self, value, last_step):
        self.run(value, _at(last_step, lambda: os.kill(os.getpid(), signal.SIGKILL)))

    def run_until_cancelled(self, value, last_step):
        """Return the result if the run ended before that step."""

        async def play():
            loop = asyncio.get_running_loop()
            cancel = _at(last_step, lambda: loop.call_soon_threadsafe(running.cancel))
            running = asyncio.create_task(self._arun(value, cancel))
            with suppress(asyncio.CancelledError):
                return await running

        return asyncio.run(play())

    @property
    def _is_postgres(self):
        return self.database.startswith("postgresql://")

    async def _arun(self, value, on_step):
        kind = AsyncPostgresSaver if self._is_postgres else AsyncSqliteSaver
        async with kind.from_conn_string(self.database) as saver:
            if value == "go":
                await saver.setup()
            given = arguments(value, str(self.ledger))
            return await self._agent(saver, on_step).ainvoke(*given, durability=self.durability)

    def _agent(self, saver, on_step):
        @tool
        def refund(amount: int) -> str:
            """Refund an amount."""
            on_step("before payment")
            with self.ledger.open("a") as ledger:
                print(amount, file=ledger)
            on_step("after payment")
            return f"refunded {amount}"

        @tool
        def delegate() -> str:
            """Ask a clerk."""
            clerk = create_agent(calling(REFUND), [refund])
            return clerk.invoke({"messages": "go"})["messages"][-1].text

        for name in ("aput", "aput_writes") if self.is_async else ("put", "put_writes"):
            setattr(saver, name, _stepping(getattr(saver, name), on_step, self.is_async))
        call = {**REFUND, "name": "delegate", "args": {}} if self.is_nested else REFUND
        tools, stack = [refund, delegate], [gate(self.mode)]
        return create_agent(calling(call), tools, middleware=stack, checkpointer=saver)


def _stepping(write, on_step, is_async):
    def step(config, *args, **kwargs):
        on_step("before write")
        return write(config, *args, **kwargs)

    async def astep(config, *args, **kwargs):
        return await step(config, *args, **kwargs)

    return astep if is_async else step


def _at(last_step, stop):
    steps = itertools.count()

    def on_step(name):
        if last_step in (next(steps), name):
            stop()

    return on_step
