"""A persistent shell tool, and the policies that say where it runs."""

from langchain.agents.middleware import (
    CodexSandboxExecutionPolicy,
    DockerExecutionPolicy,
    HostExecutionPolicy,
    RedactionRule,
)

from langchain_middlewares.shell.errors import ShellStartError
from langchain_middlewares.shell.middleware import ShellToolMiddleware
from langchain_middlewares.shell.sandbox.bubblewrap import BubblewrapExecutionPolicy
from langchain_middlewares.shell.sandbox.confined import ConfinedExecutionPolicy

__all__ = [
    "BubblewrapExecutionPolicy",
    "CodexSandboxExecutionPolicy",
    "ConfinedExecutionPolicy",
    "DockerExecutionPolicy",
    "HostExecutionPolicy",
    "RedactionRule",
    "ShellStartError",
    "ShellToolMiddleware",
]
