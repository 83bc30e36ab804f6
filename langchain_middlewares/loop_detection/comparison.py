"""Comparing rounds: what counts as the same call, the same result, and waiting."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

from langchain.agents.structured_output import ResponseFormat, ToolStrategy
from langchain_core.messages import LC_AUTO_PREFIX, ToolCall, ToolMessage

from langchain_middlewares._core.record.history import was_run
from langchain_middlewares.loop_detection.timings import without_timings

INVALID_OUTPUT = "invalid output"
"""The fingerprint of every reply that could not be parsed, whatever was wrong with it."""

_WAITED = "waited:"  # Starts the digest of a round that waited.

_COMMANDS = frozenset({"command", "commands", "cmd", "script", "code"})
_TARGETS = _COMMANDS | {"query", "sql", "pattern", "url", "path", "file_path"}
_REMARKS = frozenset(
    {"description", "explanation", "justification", "purpose", "reason", "reasoning", "thought"}
)
_DELAYS = frozenset({"wait", "wait_seconds", "sleep", "delay"})

_SLEEP = re.compile(
    r"""
    (?: (?: ^ | [;&|({] | \b(?:do|then|else)\  | \ -l?c\ ["'] ) \ {0,16}   # Where a command starts.
        (?:sleep|Start-Sleep)\ (?:-\w+\ )?
      | \b(?:time|asyncio)\.sleep\( )
    0*\.?0*[1-9][\d.]*
    """,
    re.VERBOSE | re.MULTILINE,
)
_POLLS_A_JOB = re.compile(
    r"""
    /jobs/[0-9a-f]{6}\.log\b   # Where the shell tool keeps a background job's output.
  | (?: ^ | [;&|]\ ? ) (?: wait | jobs | kill\ -0 ) (?: $ | [\ ;] (?!=) )
    """,
    re.VERBOSE | re.MULTILINE,
)
_WAITING_TOOL = re.compile(r"(?:^|[_.-])(?:wait|sleep)(?:$|[_.A-Z-])")
_PARSING_ERRORS = (
    "Error: Failed to parse structured output",
    "Error: Model incorrectly returned multiple structured responses",
)


def fingerprint(call: ToolCall, result: ToolMessage) -> str:
    """Return text that is equal for the same call with the same result."""
    parts = [call["name"], _arguments(call, result), _content(result.content)]
    text = json.dumps(parts, sort_keys=True, default=str)
    return text.replace(f"id {call['id']}", "")  # A rejection quotes the call's id.


def is_waiting(call: ToolCall, result: ToolMessage) -> bool:
    """Whether a call let time pass on purpose, or looked in on a background job."""
    if not was_run(result):
        return False
    if _WAITING_TOOL.search(call["name"]):
        return True
    for name, value in call["args"].items():
        if name in _DELAYS and value:
            return True
        if name in _COMMANDS:
            command = _command(value)
            if _SLEEP.search(command) or _POLLS_A_JOB.search(command):
                return True
    return False


def is_invalid_output(result: ToolMessage, response_format: ResponseFormat[Any] | None) -> bool:
    """Whether this answers a try at structured output. A valid one would have ended the run."""
    if isinstance(response_format, ToolStrategy):
        return any(spec.name == result.name for spec in response_format.schema_specs)
    return response_format is not None and result.text.startswith(_PARSING_ERRORS)


def digest(fingerprints: Sequence[str], *, waited: bool) -> str:
    """Return a short text that is equal for rounds with the same calls, in any order."""
    data = json.dumps(sorted(set(fingerprints))).encode()
    hashed = hashlib.blake2b(data, digest_size=8).hexdigest()
    return _WAITED + hashed if waited else hashed


def extended(recent: list[str], latest: str, max_cycle: int) -> list[str]:
    """Add a round's digest, and drop those that can be part of no cycle."""
    recent = [*recent, latest]
    longest = max(_span(recent, cycle) for cycle in range(1, max_cycle + 1))
    return recent[-longest:]


def rounds_past_limit(recent: list[str], *, repeats: int, max_waits: int, max_cycle: int) -> int:
    """Return how far the newest rounds have repeated past what is allowed. Negative is no loop."""
    excess = -1
    for cycle in range(1, max_cycle + 1):
        allowed = max(repeats, 2 * cycle)
        if any(item.startswith(_WAITED) for item in recent[-cycle:]):
            allowed = max(allowed, max_waits)
        excess = max(excess, _span(recent, cycle) - allowed)
    return excess


def _span(recent: list[str], cycle: int) -> int:
    """Count the newest rounds that follow one cycle of this length."""
    span = cycle
    while span < len(recent) and recent[-span - 1] == recent[-span - 1 + cycle]:
        span += 1
    return span


def _arguments(call: ToolCall, result: ToolMessage) -> dict[str, Any]:
    """Return the arguments that say what a call does, without how long it waits."""
    # Beside a command, a description is a remark. In `add_task(description)` it is the work.
    has_remarks = result.status == "error" or not _TARGETS.isdisjoint(call["args"])
    arguments = {}
    for name, value in call["args"].items():
        if name in _COMMANDS:
            arguments[name] = _SLEEP.sub("sleep", _command(value))
        elif name not in _REMARKS or not has_remarks:
            arguments[name] = value
    return arguments


def _command(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(map(str, value))
    return str(value)


def _content(content: object) -> object:
    """Return a result without timings, or the random ids that LangChain gives content blocks."""
    if isinstance(content, str):
        return without_timings(content)
    if isinstance(content, list):
        return [_content(block) for block in content]
    if not isinstance(content, dict):
        return content
    block = dict(content)
    if str(block.get("id")).startswith(LC_AUTO_PREFIX):
        del block["id"]
    if "text" in block:
        block["text"] = _content(block["text"])
    return block
