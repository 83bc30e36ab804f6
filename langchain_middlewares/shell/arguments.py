"""Read the middleware's options, and the arguments that a model gives the tool."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from langchain.agents.middleware import DockerExecutionPolicy, HostExecutionPolicy
from langchain.agents.middleware.shell_tool import BaseExecutionPolicy  # type: ignore[attr-defined]
from pydantic import BaseModel, create_model

from langchain_middlewares._core.options import check_count, check_number

_INHERITED = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER")


def read_strings(option: str, value: Sequence[str] | str | None) -> tuple[str, ...]:
    """Read an option that is one string or several."""
    strings = (value,) if isinstance(value, str) else tuple(value or ())
    if not all(isinstance(string, str) and "\0" not in string for string in strings):
        raise TypeError(f"{option} must be a string or a list of strings, with no NUL character")
    return strings


def read_policy(policy: BaseExecutionPolicy | None) -> BaseExecutionPolicy:
    """Check the limits that LangChain's policies leave unchecked."""
    if policy is None:
        return HostExecutionPolicy()
    if not isinstance(policy, BaseExecutionPolicy):
        raise TypeError(f"execution_policy must be an execution policy object, got {policy!r}")
    for name in ("command_timeout", "startup_timeout", "termination_timeout"):
        check_number(name, getattr(policy, name))
    check_count("max_output_lines", policy.max_output_lines, 1)
    check_count("max_output_bytes", policy.max_output_bytes, 1, optional=True)
    return policy


def read_env(env: Mapping[str, Any]) -> dict[str, str]:
    """Check the names of environment variables, and turn their values into text."""
    for name, value in env.items():
        if not isinstance(name, str):
            raise TypeError("Environment variable names must be strings.")
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise ValueError(f"env holds a variable that no process can have: {name!r}")
    return {name: str(value) for name, value in env.items()}


def inherited_env(policy: BaseExecutionPolicy) -> dict[str, str]:
    """Return the few variables that a shell takes from this program."""
    if isinstance(policy, DockerExecutionPolicy):
        return {}  # The host's paths and locales would replace the image's.
    return {"LANG": "C.UTF-8"} | {n: os.environ[n] for n in _INHERITED if n in os.environ}


@cache
def tool_schema() -> type[BaseModel]:
    """Return the tool's arguments. Built on first use, to keep importing quick."""
    return create_model("ShellToolInput", command=(str | None, None), restart=(bool | None, None))


def complaint(command: str | None, restart: bool | None) -> str | None:
    """Say what is wrong with a call, if anything is."""
    if command and restart:
        return "Specify only one of 'command' or 'restart'."
    if not command:
        return None if restart else "Shell tool requires either 'command' or 'restart'."
    if "\0" in command:
        return "A command cannot hold a NUL character. Write one with printf '\\0'."
    try:
        os.fsencode(command)
    except UnicodeEncodeError as error:
        return f"The command is not valid text at character {error.start}: {error.reason}."
    return None
