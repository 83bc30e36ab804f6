"""What a shell that cannot start raises."""

from langchain_middlewares._core.failures import GuardError


class ShellStartError(GuardError, RuntimeError):
    """The shell or its sandbox could not start, or a startup command failed."""
