"""Running an agent on a real database."""

import asyncio
from functools import reduce
from typing import Annotated

from langchain.agents import AgentState
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph.message import add_messages

from tests.support import arguments, on_thread


def add_all(messages, writes):
    return reduce(add_messages, writes, messages)


class DeltaState(AgentState):
    messages: Annotated[list, DeltaChannel(add_all)]


def run_on(run, saver, build, *steps, thread="main"):
    """Open a saver, sync or async to suit `run`, and play `steps` on `build(saver)`.

    `saver` is a SQLite path or a Postgres URL. Returns the last output and the stored state.
    """
    is_postgres = str(saver).startswith("postgresql://")
    if not run.is_async:
        with (PostgresSaver if is_postgres else SqliteSaver).from_conn_string(str(saver)) as opened:
            opened.setup()
            agent = build(opened)
            *_, result = [run(agent, step, thread) for step in steps]
            return result, agent.get_state(on_thread(thread)).values

    async def play():
        kind = AsyncPostgresSaver if is_postgres else AsyncSqliteSaver
        async with kind.from_conn_string(str(saver)) as opened:
            await opened.setup()
            agent = build(opened)
            *_, result = [await agent.ainvoke(*arguments(s, thread)) for s in steps]
            return result, (await agent.aget_state(on_thread(thread))).values

    return asyncio.run(play())
