"""Read the middleware's options, and the arguments that a model gives the tool."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from langchain.agents.middleware import DockerExecutionPolicy
from langchain.agents.middleware.shell_tool import BaseExecutionPolicy  # type: ignore[attr-defined]
from pydantic import BaseModel, create_model

from langchain_middlewares._core.options import check_count, check_number
from langchain_middlewares.shell.sandbox.confined import ConfinedExecutionPolicy
from langchain_middlewares.shell.sandbox.paths import CERTIFICATE_VARIABLES

_INHERITED = ("HOME", "LOGNAME", "PATH", "TMPDIR", "TZ", "USER", *CERTIFICATE_VARIABLES)
_LOCALES = ("LANG", "LC_ALL", "LC_CTYPE")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_DEFAULT_MAX_TIMEOUT = 600


def read_strings(option: str, value: Sequence[str] | str | None) -> tuple[str, ...]:
    """Read an option that is one string or several."""
    strings = (value,) if isinstance(value, str) else tuple(value or ())
    if not all(isinstance(string, str) and "\0" not in string for string in strings):
        raise TypeError(f"{option} must be a string or a list of strings, with no NUL character")
    return strings


def read_policy(policy: BaseExecutionPolicy | None) -> BaseExecutionPolicy:
    """Check the limits that LangChain's policies leave unchecked."""
    if policy is None:
        return ConfinedExecutionPolicy()
    if not isinstance(policy, BaseExecutionPolicy):
        raise TypeError(f"execution_policy must be an execution policy object, got {policy!r}")
    for name in ("command_timeout", "startup_timeout", "termination_timeout"):
        check_number(name, getattr(policy, name))
    check_count("max_output_lines", policy.max_output_lines, 1)
    check_count("max_output_bytes", policy.max_output_bytes, 1, optional=True)
    return policy


def read_max_timeout(max_timeout: float | None, policy: BaseExecutionPolicy) -> float:
    """Return the most seconds that any command gets."""
    check_number("max_timeout", max_timeout, optional=True)
    if max_timeout is None:
        return max(_DEFAULT_MAX_TIMEOUT, policy.command_timeout)
    if max_timeout == 0:
        raise ValueError("max_timeout must be more than 0")
    return max_timeout


def read_env(env: Mapping[str, object]) -> dict[str, str]:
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
    env = {"LANG": "C.UTF-8"}
    for name, value in os.environ.items():
        is_utf8_locale = name in _LOCALES and "utf" in value.lower()  # Output is read as UTF-8.
        is_open_proxy = name.lower() in _PROXIES and "@" not in value  # It holds no password.
        if name in _INHERITED or is_utf8_locale or is_open_proxy:
            env[name] = value
    return env


def encodable(value: str) -> str:
    """Return a variable's value in a form that can be passed on, whatever our locale is."""
    try:
        os.fsencode(value)
    except UnicodeEncodeError:
        return os.fsdecode(value.encode())
    return value


@cache
def tool_schema() -> type[BaseModel]:
    """Return the tool's arguments. Built on first use, to keep importing quick."""
    return create_model(
        "ShellToolInput",
        command=(str | None, None),
        restart=(bool | None, None),
        timeout=(float | None, None),
    )


class Call(NamedTuple):
    """The arguments that a model gave the tool."""

    command: str | None = None
    restart: bool | None = None
    timeout: float | None = None

    def complaint(self) -> str | None:
        """Say what is wrong with them, if anything is."""
        if self.command and self.restart:
            return "Specify only one of 'command' or 'restart'."
        if self.restart:
            return None
        if not self.command:
            return "Shell tool requires either 'command' or 'restart'."
        if self.timeout and not self.timeout > 0:  # Models write 0 for "no preference".
            return "'timeout' must be a positive number of seconds."
        if "\0" in self.command:
            return "A command cannot hold a NUL character. Write one with printf '\\0'."
        try:
            self.command.encode()
        except UnicodeEncodeError as error:
            return f"The command is not valid text at character {error.start}: {error.reason}."
        return None
