"""One conversation's shell: run its commands in turn, and none before the model knows of a loss."""

import logging
import shlex
import threading
from typing import Any
from uuid import uuid4

from langchain_middlewares._core.log import emit
from langchain_middlewares.shell import replies
from langchain_middlewares.shell.arguments import Call
from langchain_middlewares.shell.errors import ShellStartError
from langchain_middlewares.shell.output import paragraphs
from langchain_middlewares.shell.process import Stop
from langchain_middlewares.shell.replies import Reply
from langchain_middlewares.shell.shell import Setup, Shell


class Session:
    """A shell with a history. A token names this stretch of it in the conversation's state."""

    def __init__(self, setup: Setup, shell: Shell, *, follows_another: bool) -> None:
        self.directory: str | None = None
        self._setup, self._shell = setup, shell
        self._token = uuid4().hex
        self._predecessor: str | None = None
        self._lock = threading.Lock()
        self._is_closed = False
        self._is_loss_untold = follows_another
        self._are_files_lost = follows_another and shell.is_temporary
        self._is_unused = False
        # The other calls of the step that met a loss were written in ignorance of it too.
        self._step_of_loss: object = None

    @property
    def mark(self) -> dict[str, Any]:
        """What the conversation's state should recall of this session."""
        if self._is_unused:
            return {"token": self._token, "is_unused": True}
        return {"token": self._token}

    def continues(self, token: str | None) -> bool:
        """Whether no other session has served the conversation since this one began."""
        return token in (None, self._token, self._predecessor)

    def execute(self, call: Call, last: dict[str, Any], step: object, cancelled: Stop) -> Reply:
        """Answer one of a step's calls. `last` is what the state recalls of its shell."""

        def stop() -> bool:
            return self._is_closed or cancelled()

        with self._lock:
            if stop():
                return Reply(replies.STOPPED)
            if not self.continues(last.get("token")):
                self._take_over(last)
            elif self._shell.process and not self._shell.process.is_alive:
                self._shell.end()
                self._is_loss_untold = True
            try:
                if call.command:
                    return self._run(call.command, call.timeout, step, stop)
                return self._restart(stop)
            except ShellStartError:
                if not self._shell.has_started:
                    raise
                # It started before, so the model may have broken it. The error stays out of the
                # reply because it quotes a startup command, which may hold a secret.
                emit(self._setup.owner, "restart failed", logging.WARNING)
                return Reply(replies.RESTART_FAILED)

    def _take_over(self, last: dict[str, Any]) -> None:
        self._shell.end()
        self._token, self._predecessor = uuid4().hex, last["token"]
        self.directory = None if self._shell.is_temporary else last.get("directory")
        # An unused session had nothing to lose. Or workers that take turns would refuse for ever.
        self._is_loss_untold = not last.get("is_unused")
        self._are_files_lost = self._is_loss_untold and self._shell.is_temporary

    def _restart(self, stop: Stop) -> Reply:
        emit(self._setup.owner, "session restarted")
        self._shell.end()
        self.directory = None
        self._shell.start(stop)
        news = replies.FILES_LOST if self._are_files_lost else ""
        self._is_loss_untold = self._are_files_lost = False
        return Reply(paragraphs("Shell session restarted.", news), is_error=False)

    def _run(self, command: str, timeout: float | None, step: object, stop: Stop) -> Reply:
        is_in_place = self._shell.process is not None or self._start_in_place(stop)
        if self._is_loss_untold or step == self._step_of_loss:
            return self._tell_of_loss(step)
        if not is_in_place:  # `rm -r *` was meant for another directory.
            self._step_of_loss = step
            return Reply(replies.NO_DIRECTORY)

        self._is_unused = False
        self._is_loss_untold = True  # Should this call be cut short and take the shell with it.
        seconds = self._setup.timeout_for(timeout)
        outcome, output = self._shell.run(command, seconds, stop)
        if self._shell.process:
            self.directory = self._shell.directory
        else:
            self._step_of_loss = step
        if outcome.ending == "stopped":
            emit(self._setup.owner, "command stopped")
            self._is_loss_untold = self._shell.process is None
            return Reply(replies.STOPPED)
        self._is_loss_untold = False
        return replies.describe(self._setup, self._shell, outcome, output, seconds)

    def _tell_of_loss(self, step: object) -> Reply:
        emit(self._setup.owner, "session lost", logging.WARNING)
        sentences = [replies.LOST]
        if self._are_files_lost:
            sentences.append(replies.FILES_LOST)
        sentences.append(replies.DIRECTORY_KEPT if self.directory else replies.DIRECTORY_RESET)
        sentences.append(replies.TRY_AGAIN)
        self._is_unused = self._are_files_lost or not self._shell.is_temporary
        self._is_loss_untold = self._are_files_lost = False
        self._step_of_loss = step
        return Reply(" ".join(sentences))

    def _start_in_place(self, stop: Stop) -> bool:
        """Start a shell, and return whether it is where the last one was."""
        self._shell.start(stop)
        if self.directory:
            back = f"cd -- {shlex.quote(self.directory)}"
            outcome, _ = self._shell.run(back, self._setup.policy.startup_timeout, stop)
            if outcome.exit_code != 0:
                self.directory = None
                return False
        return True

    def close(self) -> None:
        """Stop a command that is running, and release everything."""
        self._is_closed = True
        with self._lock:
            self._shell.close()
