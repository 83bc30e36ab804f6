"""The options that the model call limit and the tool call limit share."""

from functools import partial
from typing import NamedTuple

from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.by_context import ByContext, check_option, count_for, text_for
from langchain_middlewares._core.options import check_count, check_text
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import Step


class Limits(NamedTuple):
    """A call limit's options, as they are for one run."""

    thread: int | None
    run: int | None
    message: str | None

    def room(self, thread_count: int, run_count: int) -> int | None:
        """Return how many more calls are allowed, or `None` if there is no limit."""
        pairs = ((thread_count, self.thread), (run_count, self.run))
        left = [max(0, limit - count) for count, limit in pairs if limit is not None]
        return min(left, default=None)


class CallLimit(StackMember):
    """A limit on the calls of one agent, in a turn and in a thread."""

    def __init__(
        self,
        thread_limit: ByContext[int | None],
        run_limit: ByContext[int | None],
        message: ByContext[str | None],
    ) -> None:
        super().__init__()
        if thread_limit is None and run_limit is None:
            raise ValueError("At least one limit must be specified (thread_limit or run_limit)")
        check_option("thread_limit", thread_limit, check_count)
        check_option("run_limit", run_limit, check_count)
        check_option("message", message, check_text)
        self.thread_limit = thread_limit
        self.run_limit = run_limit
        self.message = message

    @property
    def _limits(self) -> Limits:
        step = current_step()
        return step.invocation.note(partial(self._read_limits, step.context), self)

    def _check_context(self, step: Step) -> None:
        step.invocation.note(partial(self._read_limits, step.context), self)

    def _read_limits(self, context: object) -> Limits:
        return Limits(
            count_for("thread_limit", self.thread_limit, context),
            count_for("run_limit", self.run_limit, context),
            text_for("message", self.message, context),
        )
