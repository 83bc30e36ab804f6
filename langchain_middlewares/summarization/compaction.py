"""What a thread has decided to leave out of its requests, and what one model call adds to that."""

from typing import Any, NamedTuple, TypedDict

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import AnyMessage, HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_middlewares._core.step import Step
from langchain_middlewares._core.view.carried import carried, carrying
from langchain_middlewares._core.view.growing import folded
from langchain_middlewares.summarization.shortening import shortened, without_media
from langchain_middlewares.summarization.summary import Cut, Summary, new_summary

KEY = "summarization"
"""In state, and in the `response_metadata` of a reply, since a parent graph keeps only messages."""


class Saved(TypedDict, total=False):
    """One middleware's decisions, as checkpoints hold them."""

    summary: Summary
    shortened: dict[str, int]
    """For each message id, how many characters of that result the model is shown."""
    without_media: list[str]
    """The ids of the messages whose images and files are no longer sent."""
    failures: int
    """Summaries that have failed in a row."""
    retry_at: int
    """The length of the history at which to try again."""


class Compaction:
    """It is a note of the step, so a summary is paid for once however often a call is tried."""

    def __init__(self, step: Step, owner: str) -> None:
        self._step, self._owner = step, owner
        self.history: list[AnyMessage] = step.state["messages"]
        self.before = self._stored()
        self.saved = self.before
        self.failure: Exception | None = None

    @property
    def has_new_summary(self) -> bool:
        """Whether this model call has written one."""
        return self.saved.get("summary") is not self.before.get("summary")

    def cut(self, saved: Saved) -> Cut | None:
        """Return the summary that `saved` holds, if it still applies."""
        if "summary" not in saved:
            return None
        summary = saved["summary"]
        cuts: dict[str, Cut | None] = self._step.invocation.note(dict, (Cut, self._owner))
        if summary["id"] not in cuts:
            cuts[summary["id"]] = Cut.find(summary, self.history)
            for older in list(cuts)[:-2]:
                del cuts[older]
        return cuts[summary["id"]]

    def summarized(self, saved: Saved, messages: list[AnyMessage]) -> list[AnyMessage]:
        """Return `messages` with the summary in place."""
        cut = self.cut(saved)
        return cut.apply(messages) if cut else messages

    def view(self, saved: Saved, messages: list[AnyMessage]) -> list[AnyMessage]:
        """Return `messages` as the model is to see them."""
        if not saved:
            return messages
        return folded(self.summarized(saved, messages), _View(saved, []), _extend).shown

    def replace(self, messages: list[AnyMessage], summary: HumanMessage) -> None:
        """Put `summary` in place of `messages`, and of all that an earlier one replaced."""
        replaced = {str(message.id) for message in messages}
        earlier = self.cut(self.saved)
        if earlier:
            replaced |= earlier.replaced | {str(earlier.message.id)}
        saved = Saved(summary=new_summary(summary, self.history, replaced))
        caps = {k: cap for k, cap in self.saved.get("shortened", {}).items() if k not in replaced}
        if caps:
            saved["shortened"] = caps
        bare = [key for key in self.saved.get("without_media", ()) if key not in replaced]
        if bare:
            saved["without_media"] = bare
        self.saved, self.failure = saved, None
        cut = self.cut(saved)
        assert cut is not None
        cut.replaced |= replaced  # This call's request still shows the earlier summary.

    def fail(self, failure: Exception) -> None:
        """Wait twice as long after each failure, so that a broken summarizer costs little."""
        failures = self.saved.get("failures", 0) + 1
        retry_at = len(self.history) + min(2**failures, 64)
        self.saved = {**self.saved, "failures": failures, "retry_at": retry_at}
        self.failure = failure

    def save(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """Write what has changed to state, and to the reply."""
        if self.saved == self.before:
            return response
        self._step.merge(KEY, {self._owner: self.saved})
        return carrying(response, KEY, self._owner, self.saved)

    def remove_replaced(self) -> None:
        """Make the summary part of the history, in place of what it replaces.

        A parent graph would merge that history into its own by id, and so undo the removal.
        """
        cut = self.cut(self.saved)
        if cut is None or (self._step.task and self._step.task.is_nested):
            return
        history = map(_without_decisions, cut.apply(self.history))
        # Not returned from the node, where `stream_mode="messages"` would show it to the user.
        self._step.updates["messages"] = [RemoveMessage(REMOVE_ALL_MESSAGES), *history]
        left = {k: v for k, v in self.saved.items() if k in ("shortened", "without_media")}
        self._step.merge(KEY, {self._owner: left})

    def _stored(self) -> Saved:
        stored: dict[str, Saved] = self._step.state.get(KEY, {})
        if self._owner in stored:
            return stored[self._owner]
        saved: Saved = carried(self._step, KEY, self._owner) or Saved()
        return saved


def _without_decisions(message: AnyMessage) -> AnyMessage:
    """Return `message` without the decisions that it carries."""
    if KEY not in message.response_metadata:
        return message
    metadata = {key: value for key, value in message.response_metadata.items() if key != KEY}
    return message.model_copy(update={"response_metadata": metadata})


class _View(NamedTuple):
    saved: Saved
    shown: list[AnyMessage]


def _extend(earlier: _View, messages: list[AnyMessage]) -> _View:
    caps = earlier.saved.get("shortened", {})
    bare = earlier.saved.get("without_media", ())
    shown = list(earlier.shown)
    for message in messages:
        if message.id in caps:
            message = shortened(message, caps[message.id])
        if message.id in bare:
            message = without_media(message)
        shown.append(_without_decisions(message))
    return _View(earlier.saved, shown)
