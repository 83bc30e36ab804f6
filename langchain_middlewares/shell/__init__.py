"""A persistent shell tool, and the policies that say where it runs."""

from langchain.agents.middleware import (
    CodexSandboxExecutionPolicy,
    DockerExecutionPolicy,
    HostExecutionPolicy,
    RedactionRule,
)

from langchain_middlewares.shell.bubblewrap import BubblewrapExecutionPolicy
from langchain_middlewares.shell.middleware import ShellToolMiddleware
from langchain_middlewares.shell.process import ShellStartError

__all__ = [
    "BubblewrapExecutionPolicy",
    "CodexSandboxExecutionPolicy",
    "DockerExecutionPolicy",
    "HostExecutionPolicy",
    "RedactionRule",
    "ShellStartError",
    "ShellToolMiddleware",
]
