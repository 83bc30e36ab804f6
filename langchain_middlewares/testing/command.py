"""`langchain-middlewares check package.module:factory`."""

import json
import pkgutil
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from langchain_core.messages import ToolCall

from langchain_middlewares.testing.bench import FactoryError
from langchain_middlewares.testing.conformance import check_middleware
from langchain_middlewares.testing.declarations import Declarations
from langchain_middlewares.testing.scripted_model import tool_call

_TARGET = "package.module:name"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the target, and a flag for each declaration."""
    parser.add_argument(
        "target",
        metavar="package.module:factory",
        help="a middleware class, a function that makes one, or a decorated hook",
    )
    for flag, meaning in (
        ("--calls-model", "it may ask the model again, or answer in its place"),
        ("--gates-tools", "it may hide, block, repeat or answer tool calls"),
        ("--ends-runs", "it may end a run early"),
    ):
        parser.add_argument(flag, action="store_true", help=meaning)
    option = parser.add_argument
    option("--prompt", metavar="TEXT", help="the user's message")
    option("--tool", dest="tools", action="append", type=_load, metavar=_TARGET, help="add a tool")
    option(
        "--tool-call",
        dest="tool_calls",
        action="append",
        type=_tool_call,
        metavar="NAME=JSON",
        help="""a call for the model to make, such as 'search={"query": "x"}'""",
    )
    option("--context", type=_load, metavar=_TARGET, help="the run's context object")
    option("--state-schema", type=_load, metavar=_TARGET, help="the agent's own state schema")
    option("--state", type=_json_object, metavar="JSON", help="more input state")
    option("--resume", type=_load, metavar=_TARGET, help="a function that answers interrupts")


def run(args: Namespace) -> int:
    """Print the report. Return 0 if it passes, 1 if a check fails, and 2 for a bad target."""
    given = {field.name: getattr(args, field.name) for field in fields(Declarations)}
    declarations = {name: value for name, value in given.items() if value is not None}
    try:
        Declarations(**declarations)
    except TypeError as error:
        return _refuse(error)
    try:
        report = check_middleware(_load(args.target), **declarations)
    except (ArgumentTypeError, FactoryError) as error:
        return _refuse(error)
    print(report, flush=True)
    return 0 if report.ok else 1


def _refuse(error: Exception) -> int:
    print(f"error: {error}", file=sys.stderr)
    return 2


def _load(target: str) -> Any:
    module, _, name = target.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
        raise ArgumentTypeError(f"expected {_TARGET}, such as app.guards:Guard, got {target!r}")
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.insert(0, here)
    try:
        return pkgutil.resolve_name(target)
    except (Exception, SystemExit) as error:
        raise ArgumentTypeError(f"cannot load {target}: {type(error).__name__}: {error}") from error


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise ArgumentTypeError(f"{text!r} is not JSON: {error}") from error
    if not isinstance(value, dict):
        raise ArgumentTypeError(f"expected a JSON object, got {text!r}")
    return value


def _tool_call(text: str) -> ToolCall:
    name, _, arguments = text.partition("=")
    return tool_call(name, **_json_object(arguments or "{}"))
