"""What the model is told: of the tool, of a command, and of its session."""

import logging
import re
from typing import Any, NamedTuple

from langchain.agents.middleware import PIIDetectionError

from langchain_middlewares._core.log import emit
from langchain_middlewares.shell.output import Output, paragraphs
from langchain_middlewares.shell.process import Job, Outcome
from langchain_middlewares.shell.redaction import without_values
from langchain_middlewares.shell.sandbox.confined import ConfinedExecutionPolicy
from langchain_middlewares.shell.shell import Setup, Shell

_DESCRIPTION = (
    "Run a command in a shell that lasts for this conversation: the working directory, variables "
    "and files carry over to later calls. Pass `command`, or `restart` for a fresh shell. Nothing "
    "can be typed into a command, so use non-interactive options. A command is ended after "
    "{usual:g} seconds, unless you pass a `timeout` in seconds, of up to {most:g}. Start a server "
    "or a longer job with `&`: the result says how to read and stop it. Only the start and end of "
    "long output are shown. Put steps that depend on each other in one call."
)
_WRITABLE = " You can write only in the workspace and in $TMPDIR, not in /tmp."

_RESET = "Variables and background jobs are gone, and any startup commands"
LOST = (
    "Error: the command was not run, because the earlier shell session was lost and this is a new "
    f"one. {_RESET} ran again."
)
FILES_LOST = "Files written in the lost session's temporary workspace are gone too."
DIRECTORY_KEPT = "The working directory was restored."
DIRECTORY_RESET = "The working directory is the initial one."
TRY_AGAIN = "Set up again what the command needs, then repeat it."
NO_DIRECTORY = (
    "Error: the command was not run, because the shell session was restarted and its working "
    "directory no longer exists. The shell is now in its initial directory."
)
STOPPED = "Error: the command was stopped, because the shell session was closed."
RESTART_FAILED = "Failed to restart shell session. The shell or its setup failed."
_ENDED = (
    "Note: the shell session ended and is restarted for the next command, in the directory where "
    f"this one began. {_RESET} run again. Files are kept."
)
_KEPT = (
    "Note: only this command was ended. Variables and earlier jobs are kept. For more time, pass "
    "a `timeout` of up to {most:g} seconds, or start it with `&`."
)
_CONFINED = (
    "Note: this shell is confined, which may be why access was denied. It can write only in the "
    "workspace and in $TMPDIR, and read only those, the system and its toolchains. `~` is not the "
    "user's home folder.{network} The app can allow more with the `read_only_paths`, "
    "`writable_paths` and `host_sockets_enabled` options of ConfinedExecutionPolicy."
)
_DENIED = re.compile("[Pp]ermission denied|EACCES|[Oo]peration not permitted|허가 거부|권한이 없")


class Reply(NamedTuple):
    """The parts of a tool message."""

    text: str
    is_error: bool = True
    artifact: dict[str, Any] | None = None


def describe_tool(setup: Setup) -> str:
    """Return the tool's description."""
    description = _DESCRIPTION.format(usual=setup.timeout_for(None), most=setup.max_timeout)
    if isinstance(setup.policy, ConfinedExecutionPolicy):
        description += _WRITABLE
    return description


def describe(setup: Setup, shell: Shell, outcome: Outcome, output: Output, seconds: float) -> Reply:
    """Return the reply to a command that was given `seconds` to run."""
    timed_out = outcome.ending == "timed out"
    is_blocked = False
    try:
        text, facts = output.render(setup.rules)
    except PIIDetectionError as error:
        emit(setup.owner, "output blocked", logging.WARNING, pii_type=error.pii_type)
        text, is_blocked = f"Output blocked: detected {error.pii_type}.", True
        facts = {"matches": {error.pii_type: without_values(error.matches)}}
    redactions = sum(map(len, facts.get("redaction_matches", {}).values()))
    if redactions:
        emit(setup.owner, "output redacted", matches=redactions)

    parts = [text]
    if timed_out:
        emit(setup.owner, "command timed out")
        parts.insert(0, f"Error: Command timed out after {seconds:.1f} seconds.")
    elif not text:
        parts = ["<no output>"]
    if outcome.ending == "exited":
        emit(setup.owner, "shell exited")
    if isinstance(setup.policy, ConfinedExecutionPolicy) and _shows_denial(text, shell):
        emit(setup.owner, "access denied")
        network = "" if setup.policy.network_enabled else " The network is off."
        parts.append(_CONFINED.format(network=network))
    if not shell.process:
        parts.append(_ENDED)
    elif timed_out:
        parts.append(_KEPT.format(most=setup.max_timeout))
    if outcome.job:
        parts.append(_describe_job(outcome.job))
    if outcome.exit_code and not is_blocked:
        parts.append(f"Exit code: {outcome.exit_code}")

    artifact = {"timed_out": timed_out, "exit_code": outcome.exit_code, **facts}
    return Reply(paragraphs(*parts), is_blocked or outcome.exit_code != 0, artifact)


def _shows_denial(text: str, shell: Shell) -> bool:
    """A file of the real home is not refused, but missing from the shell's own."""
    assert shell.folder
    is_missing_from_home = "No such file" in text and f"{shell.folder.home}/" in text
    return is_missing_from_home or bool(_DENIED.search(text))


def _describe_job(job: Job) -> str:
    note = f"Note: a job is running in the background. Read its output with `tail {job.log}`."
    if job.stop_command:
        note += f" Stop it with `{job.stop_command}`."
    return note
