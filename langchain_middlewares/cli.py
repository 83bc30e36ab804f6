"""The `langchain-middlewares` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.exceptions import ModelError
from langchain_core.language_models import BaseChatModel

from langchain_middlewares.demo.player import play
from langchain_middlewares.testing import command as check


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit code."""
    parser = argparse.ArgumentParser(prog="langchain-middlewares")
    commands = parser.add_subparsers(required=True)
    demo_parser = commands.add_parser("demo", help="watch each middleware step in")
    demo_parser.add_argument("--model", help="a real model, such as openai:gpt-5-mini")
    demo_parser.add_argument("--max-tokens", type=int, default=1000, help="the longest reply")
    demo_parser.set_defaults(run=_demo)
    check_parser = commands.add_parser("check", help="run the conformance checks on a middleware")
    check.add_arguments(check_parser)
    check_parser.set_defaults(run=check.run)
    args = parser.parse_args(argv)
    return int(args.run(args))


def _demo(args: argparse.Namespace) -> int:
    try:
        model = _short_winded(args.model, args.max_tokens) if args.model else None
    except Exception as error:  # Each provider has its own error for a missing key or package.
        return _fail(f"cannot create {args.model}: {error}")
    try:
        play(model)
    except ModelError as error:
        return _fail(f"{args.model} failed: {error}")
    return 0


def _short_winded(name: str, max_tokens: int) -> BaseChatModel:
    """A small model can ramble without end."""
    option = "num_predict" if name.startswith("ollama:") else "max_tokens"
    options: dict[str, Any] = {option: max_tokens}
    model: BaseChatModel = init_chat_model(name, **options)
    return model


def _fail(reason: str) -> int:
    print(f"langchain-middlewares: {reason}", file=sys.stderr)
    return 1
