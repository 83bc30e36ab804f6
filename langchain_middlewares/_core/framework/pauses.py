"""Interrupts that are matched to their answers by id."""

import hashlib
from typing import Any, cast

from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt, _validate_resume
from pydantic import TypeAdapter

from langchain_middlewares._core.framework.task import Task, enclosing_loops

_OWN_ID = "a5ced000"


class Pauses:
    """The interrupts of one running task."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._loop = cast("Any", task._loop())

    @property
    def shown(self) -> list[Interrupt]:
        """The interrupts, its own or a sub-agent's, at which this task last paused."""
        for task_id, channel, value in self._loop.checkpoint_pending_writes:
            if task_id == self._task.id and channel == "__interrupt__":
                return list(value)
        return []

    @property
    def has_stray_answer(self) -> bool:
        """Whether the run starts with an answer but no question, as after `update_state`."""
        loop = self._loop
        if not isinstance(loop.input, Command) or not isinstance(loop.input.resume, dict):
            return False
        if loop.checkpoint["id"] != loop.checkpoint_id_saved:
            return False
        return all(write[1] != "__interrupt__" for write in loop.checkpoint_pending_writes)

    @property
    def is_round_resumed(self) -> bool:
        """Whether the agent was resumed after its model's last reply."""
        seen, trigger = self._loop.checkpoint["versions_seen"], "branch:to:model"
        at_reply = seen.get("model", {}).get(trigger)
        at_resume = seen.get("__interrupt__", {}).get(trigger)
        return None not in (at_reply, at_resume) and at_resume >= at_reply

    def drop_old_answer(self) -> None:
        """Forget an answer without an id that an earlier run brought.

        It stays on the parent's checkpoint, where a sub-agent's next question would take it.
        """
        inputs = [loop.input for loop in enclosing_loops(self._loop)]
        is_answering = any(isinstance(i, Command) and i.resume is not None for i in inputs)
        by_id = self._loop.config["configurable"].get("__pregel_resume_map")
        if by_id or not is_answering:
            self._task._read.args[0].get_null_resume(True)

    def ask(self, question: str, payload: Any, accepted: Any) -> Any:
        """Interrupt under an id made from `question`, so that no other question takes its answer.

        `interrupt` matches answers by position. This one takes no position, and keeps no answer.
        """
        own_id, adapter = self._id_of(question), TypeAdapter(accepted)
        if self.has_asked(question):
            self.drop_old_answer()
            by_id = self._loop.config["configurable"].get("__pregel_resume_map")
            scratchpad = self._task._read.args[0]
            answer = by_id.get(own_id) if by_id else scratchpad.get_null_resume(True)
            if answer is not None:
                return _validate_resume(adapter, answer)
        raise GraphInterrupt([Interrupt(payload, own_id, response_schema=adapter.json_schema())])

    def has_asked(self, question: str) -> bool:
        """Whether the task last paused on `question`."""
        return any(shown.id == self._id_of(question) for shown in self.shown)

    def _id_of(self, question: str) -> str:
        return _OWN_ID + hashlib.sha256(f"{self._task.id}{question}".encode()).hexdigest()[:24]


def is_from_ask(pause: Interrupt) -> bool:
    """Whether `Pauses.ask` raised this interrupt."""
    return pause.id.startswith(_OWN_ID)
