"""What a long run costs at the provider, beside LangChain's.

Both sides get the same options, tools and scripted replies. A request is its tool schemas, system
prompt and messages in OpenAI's format, counted with o200k_base. Its tokens are "repeated" as far as
they match the start of the previous request to the same model: what an ideal prompt cache serves.
"""

import random
import re
from functools import cache
from itertools import takewhile
from pydoc_data.topics import topics

import tiktoken
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

import langchain_middlewares as ours
from langchain_middlewares._core.record.content import to_json
from langchain_middlewares.testing import ScriptedModel, tool_call

ROUNDS, TOOLS, TOOLS_A_TURN, ROUNDS_A_PLAN = 200, 100, 8, 10
RESULT_CHARACTERS, SUMMARY_CHARACTERS = 2_000, 2_000
PROSE = " ".join(" ".join(topics.values()).split())
PARTS = {
    "summarization": lambda package, writer, _: package.SummarizationMiddleware(
        writer, trigger=("tokens", 40_000)
    ),
    "summarization by length": lambda package, writer, _: package.SummarizationMiddleware(
        writer, trigger=[("tokens", 40_000), ("messages", 160)]
    ),
    "context editing": lambda package, *_: package.ContextEditingMiddleware(
        edits=[package.ClearToolUsesEdit(trigger=20_000)]
    ),
    "to-do list": lambda package, *_: package.TodoListMiddleware(),
    "tool selector": lambda package, _, selector: package.LLMToolSelectorMiddleware(
        model=selector, max_tools=TOOLS_A_TURN
    ),
}
FOUR = ["summarization", "context editing", "to-do list", "tool selector"]
STACKS = {
    "all four": FOUR,
    "all four, reversed": FOUR[::-1],
    # Clearing keeps our request under the token trigger, so it takes this to force summaries.
    "all four, with a summary at 160 messages": ["summarization by length", *FOUR[1:]],
    **{part: [part] for part in FOUR},
}


def prose(characters, seed):
    start = random.Random(seed).randrange(len(PROSE) - characters)
    return PROSE[start : start + characters]


def make_tool(number):
    def fetch(record: int, query: str = "", limit: int = 10) -> str:
        return f"RESULT{record}X {prose(RESULT_CHARACTERS, record)}"

    description = prose(200, f"tool {number}")
    return StructuredTool.from_function(fetch, name=f"tool_{number}", description=description)


@cache
def encode(text):
    return tiktoken.get_encoding("o200k_base").encode_ordinary(text)


class Account:
    """One model's bill. `answer` gives its replies, which report their usage as OpenAI's do."""

    def __init__(self, answer):
        self.calls = self.tokens = self.uncached = 0
        self._answer, self._previous = answer, []
        self.model = ScriptedModel(self._reply)

    def _reply(self, call):
        blocks = [*call.tools, *map(_what_is_read, convert_to_openai_messages(call.messages))]
        request = [t for block in blocks for t in encode(to_json(block))]
        pairs = zip(request, self._previous, strict=False)
        repeated = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        self.calls, self._previous = self.calls + 1, request
        self.tokens += len(request)
        self.uncached += len(request) - repeated
        answer = self._answer(call)
        reply = AIMessage(answer) if isinstance(answer, str) else AIMessage("", tool_calls=[answer])
        size = len(request)
        reply.usage_metadata = {"input_tokens": size, "output_tokens": 0, "total_tokens": size}
        reply.response_metadata["model_provider"] = "scriptedmodel"
        return reply


def _what_is_read(message):
    return {key: message[key] for key in ("role", "content", "tool_calls") if message.get(key)}


def script(turn, rounds, has_plan):
    """One turn's replies: a tool call in each round, of which every tenth updates the plan."""
    for number in range(turn * rounds, (turn + 1) * rounds):
        if has_plan and number % ROUNDS_A_PLAN == 0:
            steps = [prose(60, f"step {number + n}") for n in range(5)]
            call = tool_call(
                "write_todos", todos=[{"content": s, "status": "pending"} for s in steps]
            )
        else:
            call = tool_call(tools_of(turn)[number % TOOLS_A_TURN], record=number)
        yield {**call, "id": f"call_{number}"}
    yield prose(400, f"answer {turn}")


def tools_of(turn):
    return [f"tool_{n}" for n in random.Random(turn).sample(range(TOOLS), TOOLS_A_TURN)]


def run(package, parts, turns):
    """Return the agent's account, those of the side calls, and the results lost unread."""
    turn, replies = 0, iter(())
    agent_model = Account(lambda call: next(replies))
    writer = Account(lambda call: prose(SUMMARY_CHARACTERS, f"summary {writer.calls}"))
    selector = Account(lambda call: tool_call(call.tool_names[0], tools=tools_of(turn)))
    stack = [PARTS[part](package, writer.model, selector.model) for part in parts]
    if {"to-do list", "tool selector"} <= set(parts):  # LangChain's would hide the tool.
        stack[parts.index("tool selector")].always_include = ["write_todos"]
    agent = create_agent(
        agent_model.model,
        [make_tool(number) for number in range(TOOLS)],
        system_prompt=prose(2_000, "system"),
        middleware=stack,
        checkpointer=InMemorySaver(),
    )
    for turn in range(turns):
        replies = script(turn, ROUNDS // turns, "to-do list" in parts)
        request = {"messages": prose(400, f"request {turn}")}
        state = agent.invoke(request, {"configurable": {"thread_id": "1"}}, durability="exit")
    assert agent_model.calls == ROUNDS + turns
    lost = results_in(call.messages[-1] for call in agent_model.model.calls)
    lost -= results_in([*state["messages"], *writer.model.calls])
    return agent_model, [writer, selector], len(lost)


def results_in(messages):
    return set(re.findall(r"RESULT\d+X", " ".join(message.text for message in messages)))


def main():
    header = ["Middleware", "From", "Input tokens", "Repeated", "Uncached", "Side calls"]
    header += ["Their tokens", "Of them uncached", "All uncached", "Ratio", "Removed unread"]
    for turns in (10, 1):
        print(f"\n{ROUNDS} rounds with {TOOLS} tools, {ROUNDS // turns} for each user message.")
        bare, *_ = run(ours, [], turns)
        print(f"With no middleware: {bare.tokens:,} input tokens, {bare.uncached:,} uncached.\n")
        print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
        for label, parts in STACKS.items():
            baseline = None
            for source, package in (("LangChain", langchain), ("ours", ours)):
                agent, side, lost = run(package, parts, turns)
                side_uncached = sum(account.uncached for account in side)
                total = agent.uncached + side_uncached
                baseline = baseline or total
                print(
                    f"| {label} | {source} | {agent.tokens:,} "
                    f"| {1 - agent.uncached / agent.tokens:.1%} | {agent.uncached:,} "
                    f"| {sum(account.calls for account in side)} "
                    f"| {sum(account.tokens for account in side):,} | {side_uncached:,} "
                    f"| {total:,} | {total / baseline:.2f} | {lost} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
