"""A `when` rule for shell tools."""

import re
import shlex
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache
from typing import TYPE_CHECKING

from langchain.agents.middleware import ToolCallRequest

from langchain_middlewares._core.options import check_text

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_LONGEST = 10_000
_JOINS = frozenset({"program", "list", "pipeline", "redirected_statement"})
_OPERATORS = frozenset({"&&", "||", "|", "|&", ";"})
_LITERALS = frozenset(
    {"command_name", "word", "number", "concatenation", "string", "string_content", '"'}
)
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|[12&]?>>? ?/dev/null")
# Outside single quotes, these make the shell read something other than what is written.
_EXPANSION = re.compile(r"[$`\\]")


def unless_command(*patterns: str, argument: str = "command") -> Callable[[ToolCallRequest], bool]:
    """Return a `when` rule that pauses a shell call unless every command in it matches a pattern.

    A second line, an expansion, an assignment, a redirect to a file and whatever else is not a
    plain command always pause.

    Args:
        patterns: Commands whose words are globs. A last word `*` matches any arguments, or none.
        argument: The tool's argument that holds the command line.
    """
    allowed = [_pattern_words(pattern) for pattern in patterns]
    if not allowed:
        raise TypeError('unless_command needs a pattern, such as "pytest *".')

    def needs_review(request: ToolCallRequest) -> bool:
        commands = _commands_in(request.tool_call["args"].get(argument))
        if not commands:
            return True
        return not all(any(_matches(words, pattern) for pattern in allowed) for words in commands)

    return needs_review


def _pattern_words(pattern: str) -> list[str]:
    check_text("Each pattern of unless_command", pattern)
    commands = _commands_in(pattern)
    if commands is None or len(commands) != 1:
        raise ValueError(f"A pattern of unless_command is one plain command, got {pattern!r}")
    return commands[0]


def _matches(words: list[str], pattern: list[str]) -> bool:
    if pattern[-1] == "*":
        pattern = pattern[:-1]
        words = words[: len(pattern)]
    return len(words) == len(pattern) and all(map(fnmatchcase, words, pattern, strict=True))


def _commands_in(line: object) -> list[list[str]] | None:
    """Return the words of each command, or `None` if the line does anything else."""
    from tree_sitter import Parser

    if not isinstance(line, str) or len(line) > _LONGEST:
        return None
    line = line.strip(" \t\n")
    if not line.replace("\t", " ").isprintable():
        return None
    root = Parser(_bash()).parse(line.encode()).root_node
    if root.has_error or _skips_text(root, line):
        return None
    commands, pending = [], [root]
    while pending:
        node = pending.pop()
        if node.type in _JOINS:
            pending += node.children
        elif node.type == "command":
            commands.append(_words_of(node))
        elif node.type not in _OPERATORS and not _is_harmless_redirect(node):
            return None
    return commands if all(commands) else None


def _skips_text(root: Node, line: str) -> bool:
    """Whether the parser took for a blank what Bash reads as part of a word: an escaped space."""
    unread, pending = bytearray(line.encode()), [root]
    while pending:
        node = pending.pop()
        pending += node.children
        if not node.children:
            unread[node.start_byte : node.end_byte] = b" " * (node.end_byte - node.start_byte)
    return bool(unread.strip())


def _words_of(command: Node) -> list[str]:
    """Return a command's words without their quotes, or none if any is not literal."""
    pending = list(command.children)
    while pending:
        node = pending.pop()
        if node.type == "raw_string":
            continue
        if node.type not in _LITERALS:
            return []
        if not node.children and _EXPANSION.search(_text(node)):
            return []
        pending += node.children
    try:
        return shlex.split(_text(command))
    except ValueError:
        return []


def _is_harmless_redirect(node: Node) -> bool:
    return node.type == "file_redirect" and bool(_HARMLESS_REDIRECT.fullmatch(_text(node)))


def _text(node: Node) -> str:
    return (node.text or b"").decode()


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
