"""Helpers that tests share."""

import asyncio
import inspect
from contextlib import aclosing, closing
from itertools import islice

from langchain.agents import create_agent
from langchain.agents import middleware as langchain_middleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command


class Runner:
    """Drives an agent through its sync or its async interface. Text becomes a user message."""

    def __init__(self, mode):
        self.is_async = mode == "ainvoke"

    def __call__(self, agent, value, thread="main", config=None, **options):
        given = arguments(value, thread, config)
        if self.is_async:
            return asyncio.run(agent.ainvoke(*given, **options))
        return agent.invoke(*given, **options)

    def stream(self, agent, value, thread="main", config=None, stream_mode="messages", **options):
        given = arguments(value, thread, config)
        if not self.is_async:
            return list(agent.stream(*given, stream_mode=stream_mode, **options))

        async def collect():
            return [x async for x in agent.astream(*given, stream_mode=stream_mode, **options)]

        return asyncio.run(collect())

    def abandon(self, agent, value, updates, config=None):
        """Read so many updates, and then hang up as a client would."""
        given = arguments(value, "main", config)

        async def read():
            async with aclosing(agent.astream(*given)) as stream:
                for _ in range(updates):
                    await anext(stream, None)

        if self.is_async:
            asyncio.run(read())
        else:
            with closing(agent.stream(*given)) as stream:
                list(islice(stream, updates))


def on_thread(thread="main"):
    return {"configurable": {"thread_id": thread}}


def arguments(value, thread, config=None):
    if isinstance(value, str):
        value = {"messages": [{"role": "user", "content": value}]}
    return value, {**on_thread(thread), **(config or {})}


def tool_results(result):
    return [message for message in result["messages"] if isinstance(message, ToolMessage)]


def assert_valid_history(messages):
    """Each tool call is directly followed by exactly one result."""
    waiting = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            assert message.tool_call_id in waiting, f"stray or repeated result: {message!r}"
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting, f"calls with no result: {waiting}"
            if isinstance(message, AIMessage):
                waiting = {c["id"] for c in (*message.tool_calls, *message.invalid_tool_calls)}
    assert not waiting, f"calls with no result: {waiting}"


def loop_nodes(agent):
    """The graph nodes that middleware adds to each loop."""
    return [name for name in agent.nodes if name.endswith((".before_model", ".after_model"))]


def assert_takes_arguments_of(ours, theirs):
    """Every call that LangChain's constructor accepts binds to ours in the same way."""
    mine = inspect.signature(ours.__init__).parameters
    for position, (name, parameter) in enumerate(
        inspect.signature(theirs.__init__).parameters.items()
    ):
        if parameter.kind is parameter.VAR_KEYWORD:  # Deprecated aliases.
            continue
        assert name in mine, f"{ours.__name__} lacks {name}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            assert (list(mine).index(name), mine[name].kind) == (position, parameter.kind)
        if parameter.default is not parameter.empty:
            assert mine[name].default is not parameter.empty, f"{name} has no default"


def decide(*decisions):
    """Resume a batched review. A decision is a dict, or just its type."""
    listed = [{"type": d} if isinstance(d, str) else d for d in decisions]
    return Command(resume={"decisions": listed})


def stopped_by(result):
    return result["messages"][-1].response_metadata.get("stopped_by")


class Shop:
    """Tools that record each time that they really run, and an agent over them."""

    def __init__(self):
        self.ran = []

        @tool
        def lookup(order: int) -> str:
            """Look an order up."""
            self.ran.append(("lookup", order))
            return f"order {order} is late"

        @tool
        def refund(amount: int) -> str:
            """Refund an amount."""
            self.ran.append(("refund", amount))
            return f"refunded {amount}"

        @tool
        def delete_user(user: str) -> str:
            """Delete a user."""
            self.ran.append(("delete_user", user))
            return "deleted"

        self.tools = [lookup, refund, delete_user]

    def agent(self, model, *middleware, **options):
        options = {"tools": self.tools, "checkpointer": InMemorySaver(), **options}
        return create_agent(model, middleware=middleware, **options)


def node_hook(hook, function, name="foreign"):
    """Someone else's node hook, on LangChain's decorator, that may jump anywhere."""
    jumps = ["tools", "end"] if hook == "before_model" else ["tools", "model", "end"]
    decorator = getattr(langchain_middleware, hook)(can_jump_to=jumps, name=f"{name}_{hook}")
    return decorator(lambda state, runtime: function(state))
