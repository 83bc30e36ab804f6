"""Run something else in place of a tool that no wrap hook of ours is round."""

from collections.abc import Callable
from types import FrameType
from typing import Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool

from langchain_middlewares._core.framework.frames import caller


class _StandIn(BaseTool):
    work: Callable[[bool], Any]

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> Any:
        return (), {}

    def _run(self) -> Any:
        return self.work(False)

    async def _arun(self) -> Any:
        return await self.work(True)


class StartingTool:
    """A tool that is telling the callbacks of its start. A callback alone could only refuse it."""

    def __init__(self, frame: FrameType) -> None:
        self._locals = frame.f_locals
        self.tool: BaseTool = self._locals["self"]
        self.input: str | dict[str, Any] = self._locals["tool_input"]
        """With the injected arguments, which callbacks are not shown."""
        self._call_id = self._locals["tool_call_id"]

    @classmethod
    def find(cls, name: str) -> StartingTool | None:
        """Return the tool from inside `on_tool_start`, unless its class has its own way to run."""
        frame = caller(BaseTool.run.__code__, BaseTool.arun.__code__)
        if frame is None or frame.f_locals["self"].name != name or "run_manager" in frame.f_locals:
            return None
        return cls(frame)

    @property
    def is_replaced(self) -> bool:
        """Whether something else already runs in its place."""
        return isinstance(self.tool, _StandIn)

    def replace(self, work: Callable[[bool], Any]) -> None:
        """Call `work(is_async)` in the tool's place, this once. If true, its result is awaited."""
        self._locals["self"] = _StandIn(name=self.tool.name, description="", work=work)
        del self._locals

    async def run(self, tool_input: str | dict[str, Any], is_async: bool) -> Any:
        """Run the real tool, from inside its replacement."""
        config = ensure_config()
        options = {
            "config": config,
            "callbacks": config["callbacks"],
            "tool_call_id": self._call_id,
        }
        if is_async:
            return await self.tool.arun(tool_input, **options)
        return self.tool.run(tool_input, **options)
