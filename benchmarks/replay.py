"""Play a recorded run through a real agent, and price each request that it makes.

A run is `{"system", "tools", "messages"}`. A message has `role` and `content`, and an assistant's
has `calls`, each with `id`, `name`, `args` and `result`.

The replies are the recorded ones whatever the model is shown, so we check what it was shown: each
tool that the next reply calls, and each id, path or number in its arguments that came up earlier.
If one is out of view, that is a miss, and the model pays for one more step to fetch it. A
pseudonym would count as a miss too, so this is no measure of a stack with PII rules.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import tiktoken
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver

from langchain_middlewares.testing import tool_call

CACHED_PRICE, OUTPUT_PRICE = 0.1, 5  # In input tokens.
SHORTEST_CACHED = 1_024
WINDOW = 200_000
FETCHED_CHARACTERS = 4_000
# 800 tokens that hold no value, so all that a summary replaces counts as out of view.
SUMMARY = "This sentence stands for a part of the summary. " * 80

_WORD = re.compile(r"\w[\w./@-]{2,}\w", re.ASCII)
_HARD_TO_GUESS = re.compile(r"[\d_./@]|[a-z][A-Z]")
_to_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


@dataclass
class Totals:
    """Prices leave out the recorded replies, which cost the same under every stack."""

    uncached: float = 0
    cached: float = 0
    side_calls: int = 0
    needed: int = 0
    seen: int = 0


@cache
def tokens(text):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


def text_of(message):
    calls = getattr(message, "tool_calls", ())
    return message.text + "".join(call["name"] + _to_json(call["args"]) for call in calls)


class Provider:
    """Its cache serves the longest start of an earlier request, in whole tools and messages."""

    def __init__(self, totals):
        self._totals, self._prefixes = totals, set()

    def charge_input(self, parts):
        prefix = size = served = 0
        for part in parts:
            prefix, size = hash((prefix, part)), size + tokens(part) + 4
            if prefix in self._prefixes and size >= SHORTEST_CACHED:
                served = size
            self._prefixes.add(prefix)
        self._totals.uncached += size
        self._totals.cached += size - served * (1 - CACHED_PRICE)
        return size

    def charge_output(self, reply):
        self._totals.uncached += OUTPUT_PRICE * tokens(text_of(reply))
        self._totals.cached += OUTPUT_PRICE * tokens(text_of(reply))


class ReplayModel(BaseChatModel):
    answer: Callable

    @property
    def _llm_type(self):
        return "replay"

    def _get_ls_params(self, **options):
        return {"ls_provider": "replay", "ls_model_type": "chat"}

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool)["function"] for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **options):
        reply = self.answer(messages, tools, run_manager.metadata.get("lc_source"))
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Replay:
    """One run. Its `model` also writes summaries, and selects tools without a mistake."""

    def __init__(self, run, totals):
        self._run, self._script, self._totals = run, run["messages"], totals
        self._provider = Provider(totals)
        self._next = 0
        self._has_fetched = False
        self._fetched_tools = set()
        self._results = {call["id"]: call["result"] for call in _calls(self._script)}
        self.model = ReplayModel(answer=self._answer, profile={"max_input_tokens": WINDOW})

    def play(self, middleware):
        @wrap_tool_call
        def recorded_results(request, handler):
            call = request.tool_call
            return ToolMessage(
                self._results[call["id"]], tool_call_id=call["id"], name=call["name"]
            )

        agent = create_agent(
            self.model,
            list(map(_as_tool, self._run["tools"])),
            system_prompt=self._run["system"],
            middleware=[*middleware, recorded_results],
            checkpointer=InMemorySaver(),
        )
        config = {"configurable": {"thread_id": "1"}, "recursion_limit": 10_000}
        while self._next < len(self._script):
            message = self._script[self._next]
            assert message["role"] == "user", "the agent ended a turn early"
            self._next += 1
            agent.invoke({"messages": message["content"]}, config, durability="exit")

    def _answer(self, messages, tools, source):
        parts = [*map(_to_json, tools), *map(text_of, messages)]
        size = self._provider.charge_input(parts)
        names = [tool["name"] for tool in tools]
        if source == "summarization" or names == ["ToolSelectionResponse"]:
            self._totals.side_calls += 1
            reply = AIMessage(f"{self._next}. {SUMMARY}") if source == "summarization" else None
            reply = reply or self._selection()
            self._provider.charge_output(reply)
        else:
            reply = self._fetch(parts, names) or self._recorded_reply()
        written = tokens(text_of(reply))
        reply.usage_metadata = {
            "input_tokens": size,
            "output_tokens": written,
            "total_tokens": size + written,
        }
        reply.response_metadata["model_provider"] = "replay"
        return reply

    def _selection(self):
        """Name the tools that the rest of the turn calls."""
        names = []
        for message in self._script[self._next :]:
            if message["role"] == "user":
                break
            names += [call["name"] for call in message["calls"]]
        call = tool_call("ToolSelectionResponse", tools=list(dict.fromkeys(names)))
        return AIMessage("", tool_calls=[call])

    def _recorded_reply(self):
        message = self._script[self._next]
        self._next += 1
        self._has_fetched = False
        calls = [{key: call[key] for key in ("id", "name", "args")} for call in message["calls"]]
        return AIMessage(message["content"], tool_calls=calls)

    def _fetch(self, parts, tool_names):
        """Return a reply that fetches what the next one needs and cannot see, if there is any."""
        if self._has_fetched:
            return None
        self._has_fetched = True
        calls = []
        for text in self._missing_values("\n".join(parts)) + self._missing_tools(tool_names):
            key = f"fetch{len(self._results)}"
            self._results[key] = text
            calls.append({"id": key, "name": "fetch", "args": {"about": text[:120]}})
        if not calls:
            return None
        reply = AIMessage("", tool_calls=calls)
        self._provider.charge_output(reply)
        return reply

    def _missing_values(self, shown):
        earlier = self._script[: self._next]
        said = [self._run["system"], *map(_to_json, self._run["tools"])]
        said += [message["content"] for message in earlier]
        said += [_leaves(call["args"]) for call in _calls(earlier)]
        results = [call["result"] for call in reversed(_calls(earlier))]
        arguments = _leaves([call["args"] for call in self._script[self._next]["calls"]])
        passages = []
        for value in sorted(set(filter(_HARD_TO_GUESS.search, _WORD.findall(arguments)))):
            # A real summary may well hold what was said, so only a result's value is fetched.
            was_said = any(value in text for text in said)
            source = next((text for text in results if value in text), None)
            if not was_said and source is None:
                continue
            if self._check(value in shown) or was_said:
                continue
            if not any(value in passage for passage in passages):
                start = max(0, source.find(value) - FETCHED_CHARACTERS // 2)
                passages.append(source[start : start + FETCHED_CHARACTERS])
        return passages

    def _missing_tools(self, offered):
        called = {call["name"] for call in self._script[self._next]["calls"]}
        missing = [
            tool
            for tool in self._run["tools"]
            if tool["name"] in called - self._fetched_tools and tool["name"] not in offered
        ]
        self._fetched_tools.update(tool["name"] for tool in missing)
        return list(map(_to_json, missing))

    def _check(self, is_seen):
        self._totals.needed += 1
        self._totals.seen += is_seen
        return is_seen


def replay(runs, stack):
    """Return the `Totals` of `runs`. `stack` makes the middlewares, given the model."""
    totals = Totals()
    for run in runs:
        one = Replay(run, totals)
        one.play(stack(one.model))
    return totals


def _calls(messages):
    return [call for message in messages for call in message.get("calls", ())]


def _leaves(value):
    if isinstance(value, dict):
        value = list(value.values())
    return " ".join(map(_leaves, value)) if isinstance(value, list) else str(value)


def _as_tool(tool):
    return StructuredTool(
        name=tool["name"], description=tool["description"], args_schema=tool["parameters"]
    )
