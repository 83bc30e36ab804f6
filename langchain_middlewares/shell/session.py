"""One conversation's shell: run its commands in turn, and tell the model what was lost."""

import logging
import shlex
import threading
from typing import Any, NamedTuple
from uuid import uuid4

from langchain.agents.middleware import PIIDetectionError

from langchain_middlewares._core.log import record
from langchain_middlewares.shell.output import Output, paragraphs
from langchain_middlewares.shell.process import Outcome, ShellStartError
from langchain_middlewares.shell.redaction import without_values
from langchain_middlewares.shell.shell import Setup, Shell, Stop

_RESET = "Variables and background jobs are gone, and any startup commands"
_LOST = f"Note: the earlier shell session was lost, so this is a new one. {_RESET} ran again."
_FILES_LOST = " Files written in the lost session's temporary workspace are gone too."
_DIRECTORY_KEPT = " The working directory was restored."
_DIRECTORY_RESET = " The working directory is the initial one."
_ENDED = (
    "Note: the shell session ended and is restarted for the next command, in the directory where "
    f"this one began. {_RESET} run again. Files are kept."
)
_NO_DIRECTORY = (
    "Error: the command was not run, because the shell session was restarted and its working "
    "directory no longer exists. The shell is now in its initial directory."
)
_STOPPED = "Error: the command was stopped, because the shell session was closed."


class Reply(NamedTuple):
    """The parts of a tool message."""

    text: str
    is_error: bool = True
    artifact: dict[str, Any] | None = None


class Session:
    """A shell with a history. `token` names this stretch of it in the conversation's state."""

    def __init__(self, setup: Setup, shell: Shell, *, follows_another: bool) -> None:
        self.token = uuid4().hex
        self.directory: str | None = None
        self._setup, self._shell = setup, shell
        self._predecessor: str | None = None
        self._lock = threading.Lock()
        self._is_closed = False
        self._news = self._loss() if follows_another else ""

    def _loss(self) -> str:
        return _LOST + _FILES_LOST * self._shell.is_temporary

    def continues(self, token: str | None) -> bool:
        """Whether no other session has served the conversation since this one began."""
        return token in (None, self.token, self._predecessor)

    def execute(self, command: str | None, last: dict[str, Any], cancelled: Stop) -> Reply:
        """Run `command`, or restart for `None`. `last` is what the state recalls of its shell."""

        def stop() -> bool:
            return self._is_closed or cancelled()

        with self._lock:
            if stop():
                return Reply(_STOPPED)
            if not self.continues(last.get("token")):
                self._take_over(last)
            elif self._shell.process and not self._shell.process.is_alive:
                self._shell.end()
                self._news = _LOST
            try:
                return self._restart(stop) if command is None else self._run(command, stop)
            except ShellStartError:
                if not self._shell.has_started:
                    raise
                # It started before, so the model may have broken it. The error stays out of the
                # reply because it quotes a startup command, which may hold a secret.
                record(self._setup.owner, "restart failed", logging.WARNING)
                return Reply("Failed to restart shell session. The shell or its setup failed.")

    def _take_over(self, last: dict[str, Any]) -> None:
        self._shell.end()
        self.token, self._predecessor = uuid4().hex, last["token"]
        self.directory = None if self._shell.is_temporary else last.get("directory")
        self._news = self._loss()

    def _restart(self, stop: Stop) -> Reply:
        record(self._setup.owner, "session restarted")
        self._shell.end()
        self.directory = None
        self._shell.start(stop)
        news, self._news = self._news, ""
        return Reply(paragraphs(news, "Shell session restarted."), is_error=False)

    def _run(self, command: str, stop: Stop) -> Reply:
        is_in_place = self._shell.process is not None or self._start_in_place(stop)
        # Should this call be cut short, the next one must bring the news.
        news, self._news = self._news, self._news or _LOST
        if news:
            record(self._setup.owner, "session lost", logging.WARNING)
            news += _DIRECTORY_KEPT if self.directory else _DIRECTORY_RESET
        if is_in_place:
            outcome, output = self._shell.run(command, self._setup.policy.command_timeout, stop)
            if outcome.ending == "stopped":
                record(self._setup.owner, "command stopped")
                return Reply(_STOPPED)
            reply = self._describe(outcome, output)
        else:  # `rm -r *` was meant for another directory.
            reply = Reply(_NO_DIRECTORY)
        if self._shell.process:
            self.directory = self._shell.directory
        self._news = ""
        return reply._replace(text=paragraphs(news, reply.text))

    def _start_in_place(self, stop: Stop) -> bool:
        """Start a shell, and return whether it is where the last one was."""
        self._shell.start(stop)
        if self.directory:
            back = f"cd -- {shlex.quote(self.directory)}"
            if self._shell.run(back, self._setup.policy.startup_timeout, stop)[0].exit_code != 0:
                self.directory = None
                return False
        return True

    def _describe(self, outcome: Outcome, output: Output) -> Reply:
        owner, timed_out = self._setup.owner, outcome.ending == "timed out"
        is_error = outcome.exit_code != 0
        try:
            text, facts = output.render(self._setup.rules)
        except PIIDetectionError as error:
            record(owner, "output blocked", logging.WARNING, pii_type=error.pii_type)
            text, is_error = f"Output blocked: detected {error.pii_type}.", True
            facts = {"matches": {error.pii_type: without_values(error.matches)}}
        if found := facts.get("redaction_matches"):
            record(owner, "output redacted", matches=sum(map(len, found.values())))
        if timed_out:
            seconds = self._setup.policy.command_timeout
            text = paragraphs(f"Error: Command timed out after {seconds:.1f} seconds.", text)
        text = text or "<no output>"
        if outcome.ending != "done":
            record(owner, "command timed out" if timed_out else "shell exited")
            text = paragraphs(text, _ENDED)
        if outcome.exit_code and "matches" not in facts:
            text = paragraphs(text, f"Exit code: {outcome.exit_code}")
        artifact = {"timed_out": timed_out, "exit_code": outcome.exit_code, **facts}
        return Reply(text, is_error, artifact)

    def close(self) -> None:
        """Stop a command that is running, and release everything."""
        self._is_closed = True
        with self._lock:
            self._shell.close()
