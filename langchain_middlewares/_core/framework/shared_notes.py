"""Notes in the checkpointer that every worker sees at once."""

import asyncio
from concurrent.futures import Future
from functools import partial
from typing import Any, cast
from uuid import NAMESPACE_OID, uuid5

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import PendingWrite
from langgraph.pregel._loop import AsyncPregelLoop

from langchain_middlewares._core.framework.frames import spare_worker
from langchain_middlewares._core.framework.task import Task

_NOTE = "middleware_note"


class SharedNotes:
    """Notes on one checkpoint, by default the task's. The first note under a key is final.

    Each is the write of a task that does not exist: LangGraph never applies it, and a checkpointer
    keeps only the first write of a task.
    """

    def __init__(self, task: Task, is_async: bool, checkpoint_id: str | None = None) -> None:
        self._loop = cast("Any", task._loop())
        self._is_async = is_async
        self.checkpoint_id: str = checkpoint_id or self._loop.checkpoint["id"]

    @property
    def can_wait(self) -> bool:
        """False in sync code on the run's event loop, which the checkpointer needs to answer."""
        is_on_loop = isinstance(self._loop, AsyncPregelLoop) and asyncio._get_running_loop()
        return self._is_async or not is_on_loop

    def loaded(self) -> dict[str, Any]:
        """Return the notes that came with the task's own checkpoint. This reads nothing."""
        return _notes_in(self._loop.checkpoint_pending_writes)

    async def read(self) -> dict[str, Any]:
        """Return the notes as they are now. If their checkpoint is gone, move to the task's."""
        await self._until_saved()
        for checkpoint_id in (self.checkpoint_id, self._loop.checkpoint["id"]):
            self.checkpoint_id = checkpoint_id
            saved = await self._call("get_tuple")
            if saved is not None and saved.checkpoint["id"] == checkpoint_id:
                return _notes_in(saved.pending_writes or [])
        return {}

    async def add(self, key: str, value: object) -> None:
        """Store a note, unless one is there. It is stored when this returns."""
        await self._call("put_writes", [(_NOTE, {key: value})], str(uuid5(NAMESPACE_OID, key)))

    async def _until_saved(self) -> None:
        """Wait for the task's checkpoint, which LangGraph saves in the background."""
        saving = getattr(self._loop, "_put_checkpoint_fut", None)
        if isinstance(saving, Future):
            saving.result()
        elif saving is not None and self._is_async:
            await asyncio.shield(saving)

    async def _call(self, method: str, *args: object) -> Any:
        base = self._loop.checkpoint_config
        settings = {**base["configurable"], "checkpoint_id": self.checkpoint_id}
        config: RunnableConfig = {**base, "configurable": settings}  # type: ignore[typeddict-item]
        saver = self._loop.checkpointer
        call = partial(getattr(saver, method), config, *args)
        if not isinstance(self._loop, AsyncPregelLoop):
            return await asyncio.to_thread(call) if self._is_async else call()
        if self._is_async:
            return await asyncio.shield(getattr(saver, f"a{method}")(config, *args))
        with spare_worker():
            return call()


def _notes_in(writes: list[PendingWrite]) -> dict[str, Any]:
    notes: dict[str, Any] = {}
    for _, channel, value in writes:
        if channel == _NOTE:
            notes.update(value)
    return notes
