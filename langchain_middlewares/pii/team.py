"""The PII middlewares of one list, which work as one, during one `invoke`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import PIIMatch
from langchain_core.messages import BaseMessage

from langchain_middlewares._core.hooks.io import IO
from langchain_middlewares._core.log import emit
from langchain_middlewares._core.step import State, Step
from langchain_middlewares.pii.content import Walker
from langchain_middlewares.pii.policy import Policies, Surface
from langchain_middlewares.pii.replacing.text import Replacer, Rules, Scanner
from langchain_middlewares.pii.replacing.view import View
from langchain_middlewares.pii.replacing.withholding import last_reply
from langchain_middlewares.pii.thread.state import STATE_KEY, Thread

_QUICK_CHARACTERS = 20_000
_QUICK_MESSAGES = 200


class Team:
    """It holds the thread's memory, and the views that later steps build on."""

    def __init__(
        self,
        name: str,
        policies: Policies,
        state: State,
        context: object = None,
        outer: Sequence[Thread] = (),
    ) -> None:
        self.name, self.policies = name, policies
        self.thread = Thread(policies, state, context, outer)
        self.has_one_way = any(policy.one_way_surfaces for policy in policies)
        self.system_prompt: list[BaseMessage] = []
        """That of the agent's latest call."""
        self._is_key_carried = False
        self._learner = View(name, self.thread, policies)
        self._own_views = {policies: self._new_view(policies, is_own=True)}

    @contextmanager
    def view(self, step: Step, policies: Policies, *, is_own: bool) -> Iterator[View]:
        """Lend the view that the last call left. One that fails, or runs beside it, starts anew."""
        views: dict[Policies, View] = self._own_views if is_own else step.note(dict, View)
        view = views.pop(policies, None) or self._new_view(policies, is_own=is_own)
        yield view
        views[policies] = view

    def record(self, *, may_block: bool = True, is_kept: bool = False) -> View:
        """Return a view for what is stored, under the one-way strategies alone."""
        return View(
            self.name,
            self.thread,
            self.policies,
            for_record=True,
            may_block=may_block,
            is_kept=is_kept,
        )

    def rules(self, surface: Surface) -> Rules:
        """Return the one-way rules of a surface."""
        return Rules(self.thread, self.policies, surface, one_way_only=True)

    def learn_from_state(self, step: Step) -> None:
        """Learn from what no model has seen yet. A hook may keep it out of this very request."""
        has_learnt: set[Team] = step.note(set, Team)
        if self not in has_learnt:
            self.learn_from(step.state["messages"])
            has_learnt.add(self)

    def learn_from(self, messages: Sequence[BaseMessage]) -> None:
        """Learn from the thread's history, as far back as its memory may not reach."""
        start = 0 if self.thread.is_new else last_reply(messages)
        self._learner.learn(messages[start:])
        self.thread.is_new = False

    def conceal(self, step: Step, value: Any, policies: Policies) -> Any:
        """Return text, messages or data as a side call may send them."""
        self.learn_from_state(step)
        view = self._new_view(policies, is_own=False)
        return self.replace(view, Rules(self.thread, policies, Surface.REPLIES), value, "side call")

    def replace(self, view: View, rules: Rules, value: Any, where: str) -> Any:
        """Replace the values in anything: in messages by their roles, and elsewhere by `rules`."""
        if isinstance(value, list) and all(isinstance(item, BaseMessage) for item in value):
            replaced = view.show(value)
        else:
            found: list[PIIMatch] = []
            Scanner(rules, found).data(value)
            self.thread.finder.learn(found)
            replaced = _ByRole(view, Replacer(rules, view.counts)).data(value)
        self.report(view.counts, where)
        return replaced

    def is_key_in(self, messages: Sequence[BaseMessage]) -> bool:
        """Whether a reply in the history carries the thread's key."""
        if not self._is_key_carried:
            carried = (message.response_metadata.get(STATE_KEY, {}) for message in messages)
            self._is_key_carried = any(memory.get("key") == self.thread.key for memory in carried)
        return self._is_key_carried

    def report(self, counts: Counter[str], where: str) -> None:
        """Report what has been replaced since the last report."""
        if counts:
            emit(self.name, "replaced", where=where, types=dict(counts))
            counts.clear()

    async def run[T](self, io: IO, work: Callable[[], T], to_read: Any, history: int = 0) -> T:
        """Do some reading, on a thread unless it is sure to be brief."""
        is_quick = all(p.detector.is_quick and not p.is_opaque for p in self.policies)
        if not io.is_async or (is_quick and history < _QUICK_MESSAGES and _is_brief(to_read)):
            return work()
        return await io.offload(work)

    def _new_view(self, policies: Policies, *, is_own: bool) -> View:
        if is_own:
            return View(self.name, self.thread, policies, may_block=True, is_kept=True)
        return View(self.name, self.thread, policies, input_surface=Surface.REPLIES)


class _ByRole(Walker):
    def __init__(self, view: View, replacer: Replacer) -> None:
        self._view, self._replacer = view, replacer

    def text(self, text: str, label: str = "") -> str:
        return self._replacer.text(text, label)

    def message[MessageT: BaseMessage](self, message: MessageT) -> MessageT:
        shown: MessageT = self._view.show([message])[0]
        return shown


def _is_brief(value: Any) -> bool:
    """Whether this holds little text. It stops counting once it does not."""
    left, pending = _QUICK_CHARACTERS, [value]
    while pending and left > 0:
        item = pending.pop()
        left -= len(item) if isinstance(item, str | bytes) else 50
        if isinstance(item, BaseMessage):
            pending += item.content, getattr(item, "tool_calls", "")
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
    return left > 0
