"""The middleware: a tool, and the hook that ties its sessions to conversations."""

import asyncio
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from langchain.agents.middleware import (
    ModelCallResult,
    ModelRequest,
    RedactionRule,
)
from langchain.agents.middleware.shell_tool import BaseExecutionPolicy  # type: ignore[attr-defined]
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.config import get_config

from langchain_middlewares._core.framework.task import Task
from langchain_middlewares._core.hooks.bridge import in_thread
from langchain_middlewares._core.options import check_count
from langchain_middlewares._core.stack import StackMember, with_update
from langchain_middlewares._core.step import State
from langchain_middlewares.base import IO, ModelHandler
from langchain_middlewares.shell import arguments
from langchain_middlewares.shell.arguments import Call
from langchain_middlewares.shell.errors import ShellStartError
from langchain_middlewares.shell.ownership import (
    MARK,
    SESSIONS_KEY,
    Run,
    ShellState,
    has_used,
    locate,
    step_of,
)
from langchain_middlewares.shell.pool import Pool
from langchain_middlewares.shell.process import Stop, never
from langchain_middlewares.shell.redaction import resolve_rules
from langchain_middlewares.shell.replies import Reply, describe_tool
from langchain_middlewares.shell.session import Session
from langchain_middlewares.shell.shell import Setup, Shell


class ShellToolMiddleware(StackMember):
    """Give the agent a shell tool, with one persistent session for each thread.

    Args:
        workspace_root: Where shells start. By default each session gets a temporary directory.
        startup_commands: Run in every new shell, restarted ones included.
        shutdown_commands: Run when a session closes.
        execution_policy: Where the shell runs, and its limits. By default it is confined.
        redaction_rules: Applied to output before it is cut to size.
        tool_description: What the model is told of the tool.
        tool_name: The tool's name.
        shell_command: A POSIX shell and its arguments. By default `/bin/bash`.
        env: Variables to add to the few that are inherited.
        max_idle_sessions: How many sessions stay open between runs. The longest idle closes first.
        max_timeout: The most seconds that a command gets, whatever `timeout` the model asks for.
            By default 600, or the policy's `command_timeout` if that is more.
    """

    state_schema = ShellState

    def __init__(
        self,
        workspace_root: str | Path | None = None,
        *,
        startup_commands: Sequence[str] | str | None = None,
        shutdown_commands: Sequence[str] | str | None = None,
        execution_policy: BaseExecutionPolicy | None = None,
        redaction_rules: Sequence[RedactionRule] | None = None,
        tool_description: str | None = None,
        tool_name: str = "shell",
        shell_command: Sequence[str] | str | None = None,
        env: Mapping[str, Any] | None = None,
        max_idle_sessions: int = 64,
        max_timeout: float | None = None,
    ) -> None:
        super().__init__()
        check_count("max_idle_sessions", max_idle_sessions)
        if shell_command is not None and not shell_command:
            raise ValueError("Shell command must contain at least one argument.")
        self._root = Path(workspace_root).expanduser().absolute() if workspace_root else None
        if self._root and self._root.is_file():
            raise ValueError(f"workspace_root must be a directory, but {self._root} is a file")
        self._env = arguments.read_env(env or {})
        self._tool_name = tool_name
        policy = arguments.read_policy(execution_policy)
        self._setup = Setup(
            self.name,
            policy,
            arguments.read_strings("shell_command", shell_command or "/bin/bash"),
            arguments.read_strings("startup_commands", startup_commands),
            arguments.read_strings("shutdown_commands", shutdown_commands),
            resolve_rules(redaction_rules or ()),
            arguments.read_max_timeout(max_timeout, policy),
        )
        self._pool = Pool(self.name, max_idle_sessions)
        weakref.finalize(self, in_thread, self._pool.close).atexit = False
        self.tools = [self._make_tool(tool_description or describe_tool(self._setup))]

    def workspace_for(self, runtime: ToolRuntime[Any, Any]) -> Path | None:
        """Return a new session's directory, or `None` for a temporary one. Made to override."""
        return self._root

    def environment_for(self, runtime: ToolRuntime[Any, Any]) -> dict[str, str]:
        """Return all of a new session's environment variables. Made to override."""
        return arguments.inherited_env(self._setup.policy) | self._env

    def close(self, thread_id: object = None) -> None:
        """Close every session, or one thread's, and wait for it. Later calls open new ones."""
        self._pool.close(None if thread_id is None else str(thread_id))

    def _make_tool(self, description: str) -> StructuredTool:
        def shell(runtime: ToolRuntime, **given: Any) -> ToolMessage:
            return self._answer(runtime, self._run(), Call(**given), never)

        async def ashell(runtime: ToolRuntime, **given: Any) -> ToolMessage:
            cancelled = threading.Event()
            answer = partial(self._answer, runtime, self._run(), Call(**given), cancelled.is_set)
            try:
                # A thread of its own: a few long commands would fill the loop's executor.
                return await asyncio.wrap_future(in_thread(answer))
            finally:
                cancelled.set()

        return StructuredTool(
            name=self._tool_name,
            description=description,
            args_schema=arguments.tool_schema(),
            func=shell,
            coroutine=ashell,
        )

    def _run(self) -> Run:
        """Return the run under way. However it ends, it then lets go of its session."""
        task = Task(get_config())
        new = Run()
        run: Run = task.invocation_notes.setdefault(f"shell run {id(self)}", new)
        if run is new:
            task.at_end(partial(self._pool.release, run))
        return run

    def _answer(
        self, runtime: ToolRuntime[Any, Any], run: Run, call: Call, stop: Stop
    ) -> ToolMessage:
        metadata = {}
        complaint = call.complaint()
        if complaint:
            reply = Reply(complaint)
        else:
            state = runtime.state
            key, last = locate(state, runtime.config, self._tool_name, run.id)
            session = self._pool.hold(key, run, partial(self._open, runtime))
            reply = session.execute(call, last, step_of(state), stop)
            if run.has_ended:  # It was cancelled, perhaps before the hold began.
                self._pool.release(run, is_finished=False)
            if key.lasts == "thread":
                metadata[MARK] = {"id": key.id, **session.mark}
        return ToolMessage(
            reply.text,
            tool_call_id=runtime.tool_call_id,
            name=self._tool_name,
            status="error" if reply.is_error else "success",
            artifact=reply.artifact or {},
            response_metadata=metadata,
        )

    def _open(self, runtime: ToolRuntime[Any, Any]) -> Session:
        if os.name != "posix":
            raise ShellStartError(f"{self.name} needs a POSIX system. On Windows, use WSL.")
        chosen = self.workspace_for(runtime)
        workspace = Path(chosen).absolute() if chosen else None
        shell = Shell(self._setup, workspace, arguments.read_env(self.environment_for(runtime)))
        return Session(self._setup, shell, follows_another=has_used(runtime.state, self._tool_name))

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Note the session in the state, so that any worker can tell when it has been lost."""
        response = await handler(request)
        return with_update(response, self._session_update(request.state))

    def _session_update(self, state: State) -> dict[str, Any]:
        key, last = locate(state, get_config(), self._tool_name)
        session = self._pool.get(key)
        if session and session.continues(last.get("token")):
            last = {"id": key.id, **session.mark, "directory": session.directory}
        if key.lasts == "run" or last == state.get(SESSIONS_KEY, {}).get(self._tool_name, {}):
            return {}
        return {SESSIONS_KEY: {self._tool_name: last}}
