"""Random stacks and conversations, and the promises that every one of them must keep.

Run many with `python -m tests.stacks.draws 10000`.
"""

import gc
import json
import logging
import random
import re
import sys
import tempfile
import zlib
from collections import Counter

from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.exceptions import ModelAPIError, ModelError, ModelInvalidRequestError
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

import langchain_middlewares as lm
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.stacks import strangers
from tests.support import Runner, assert_valid_history, node_hook, on_thread

RAW = re.compile(r"\w+@example\.com")
SUBAGENT_TICKETS = 1000
CONFIG = {"recursion_limit": 300}
EXPECTED_ERRORS = (
    ModelError,
    ConnectionError,
    lm.ModelCallLimitExceededError,
    lm.ToolCallLimitExceededError,
    lm.BudgetExceededError,
    lm.LoopDetectedError,
    strangers.StepFailedError,
)


class Verdict(BaseModel):
    """The verdict."""

    text: str


class Draw:
    """One stack and one conversation, both decided by the seed alone."""

    def __init__(self, seed, folder):
        self.seed, self.rng = seed, random.Random(seed)
        self.script_rng = random.Random(f"script {seed}")
        self.models, self.sent, self.ran, self.events = [], [], [], []
        self.answered, self.approved = [], set()  # The turn of each reply; approved tickets.
        self.paid = []  # The turn of each reply by any model.
        self.turn = self.ticket = 0
        self.hung_up = False
        self.raced = False
        self.structured = self.rng.random() < 0.25
        self.stubborn = self.rng.random() < 0.15
        self.model = self._model(self._reply)
        self.stack = self._stack(folder)
        self.agent = create_agent(
            self.model,
            self._tools(),
            middleware=self.stack,
            checkpointer=InMemorySaver(),
            response_format=ToolStrategy(Verdict) if self.structured else None,
        )

    def _model(self, reply):
        def paid_reply(call):
            # As text, since a hook may edit these messages later.
            self.sent.append(
                str([(m.content, getattr(m, "tool_calls", ())) for m in call.messages])
            )
            answer = reply(call)
            if not isinstance(answer, Exception):
                self.paid.append(self.turn)
            return answer

        self.models.append(ScriptedModel(paid_reply, count_tokens=lambda _: 50))
        return self.models[-1]

    def _stack(self, folder):
        pick, count = self.rng.choice, self.rng.randint
        exits = ["end", "error", "answer"]
        retry = {"initial_delay": 0, "max_retries": count(0, 2)}
        summarizer = self._model(lambda _: "They asked about orders.")
        selector = self._model(lambda c: tool_call(c.tool_names[0], tools=["lookup", "refund"]))
        makers = [
            lambda: lm.HumanInTheLoopMiddleware(
                {"refund": True}, interrupt_mode=pick(["batched", "per_call"])
            ),
            lambda: lm.PIIMiddleware(
                "email",
                strategy=pick(["redact", "mask", "hash", "pseudonymize"]),
                apply_to_output=pick([True, False]),
            ),
            lambda: lm.PIIMiddleware("ip"),
            lambda: lm.ModelCallLimitMiddleware(
                run_limit=count(1, 6), thread_limit=count(6, 12), exit_behavior=pick(exits)
            ),
            *(
                lambda name=name: lm.ToolCallLimitMiddleware(
                    tool_name=name,
                    run_limit=count(0, 4),
                    thread_limit=count(4, 7),
                    exit_behavior=pick([*exits, "continue", "continue"]),
                )
                for name in (None, "refund")
            ),
            lambda: lm.BudgetMiddleware(run_tokens=100 * count(2, 12), exit_behavior=pick(exits)),
            lambda: lm.LoopDetectionMiddleware(exit_behavior=pick(exits)),
            lambda: lm.ModelRetryMiddleware(on_failure=pick(["error", "continue"]), **retry),
            lambda: lm.ToolRetryMiddleware(**retry),
            # A breaker runs on the clock, which sync and async runs do not share.
            lambda: lm.ModelFallbackMiddleware(self._model(self._reply), breaker_cooldown=1e6),
            lambda: lm.SummarizationMiddleware(
                summarizer,
                trigger=("messages", count(4, 10)),
                keep=("messages", count(1, 3)),
                keep_history=pick([True, False]),
            ),
            lambda: lm.ContextEditingMiddleware(
                edits=[lm.ClearToolUsesEdit(trigger=count(1, 200), keep=count(0, 2))]
            ),
            lm.ToolOutputMiddleware,
            lm.TodoListMiddleware,
            lambda: lm.LLMToolSelectorMiddleware(model=selector, max_tools=2),
            lambda: lm.LLMToolEmulator(
                tools=["notify"], model=self._model(lambda _: "told made.up@example.com")
            ),
            lambda: lm.FilesystemFileSearchMiddleware(root_path=folder),
            lambda: lm.ShellToolMiddleware(folder),
            lambda: lm.EventsMiddleware(self.events.append),
        ]
        density = pick([0.3, 0.6, 0.9])
        stack = [make() for make in makers if self.rng.random() < density]
        stack += [hook for hook in self._strangers() if self.rng.random() < 0.2]
        self.rng.shuffle(stack)
        return stack

    def _strangers(self):
        judge = lm.concealed(self._model(lambda _: "Yes."))
        node = self.rng.choice(["before_agent", "before_model", "after_model"])
        return [
            node_hook("after_model", self._skip_to_tools),
            strangers.skips_the_other_starts(),
            strangers.asking_node(node, judge),
            strangers.AsksAModel(judge),
            strangers.RebuildsTheRequest(),
            strangers.EditsInPlace(),
            strangers.StripsTheState(),
            strangers.RaisesAfterAReply(self.rng.randint(1, 6)),
        ]

    def _skip_to_tools(self, state):
        last = state["messages"][-1]
        return {"jump_to": "tools"} if getattr(last, "tool_calls", None) and self.turn % 2 else None

    def _tools(self):
        def act(name, ticket):
            self.ran.append((name, ticket, self.turn))
            if zlib.crc32(f"{self.seed} {ticket}".encode()) % 8 == 0:
                raise ConnectionError("no answer from ops@example.com")
            owner = f"customer{ticket % 3}@example.com"
            if ticket % 5 == 0:
                return json.dumps([{"owner": owner, "line": n} for n in range(9)], indent=2)
            return f"{name} done for {owner}"

        @tool
        def lookup(ticket: int, note: str = "") -> str:
            """Look up."""
            return act("lookup", ticket)

        @tool
        def refund(ticket: int, note: str = "") -> str:
            """Refund."""
            return act("refund", ticket)

        @tool
        def notify(ticket: int, note: str = "") -> str:
            """Notify."""
            return act("notify", ticket)

        # With no middleware of ours and a plain model, it is refused what must be hidden.
        model, stack = self._model(self._subagent_reply), []
        match self.rng.choice(["plain", "concealed", "one of ours", "its own gate"]):
            case "concealed":
                model = lm.concealed(model)
            case "one of ours":
                stack = [lm.TodoListMiddleware()]
            case "its own gate":
                stack = [lm.HumanInTheLoopMiddleware({"refund": True})]
        subagent = create_agent(model, [refund], middleware=stack)

        @tool
        def delegate(ticket: int) -> str:
            """Ask a sub-agent."""
            self.ran.append(("delegate", ticket, self.turn))
            task = f"{SUBAGENT_TICKETS + ticket} is for vip@example.com"
            return subagent.invoke({"messages": task})["messages"][-1].text

        return [lookup, refund, notify, delegate]

    def _subagent_reply(self, call):
        if any(message.type == "tool" for message in call.messages):
            return "Settled."
        return tool_call("refund", ticket=int(re.search(r"(\d+) is for", call.text)[1]))

    def _reply(self, call):
        rng = self.script_rng
        roll = rng.random()
        if roll < 0.12:
            return rng.choice([ModelAPIError, ModelAPIError, ModelInvalidRequestError])("fault")
        self.answered.append(self.turn)
        if self.answered.count(self.turn) > 8 or (roll > 0.8 and not self.stubborn):
            return tool_call("Verdict", text="fine") if self.structured else "All done."
        if self.stubborn:
            return tool_call("lookup", ticket=-1 - self.turn)
        calls = [self._call(call) for _ in range(rng.choice([1, 1, 2, 3]))]
        spenders = {"delegate", "notify"} if self._all(lm.LLMToolEmulator) else {"delegate"}
        if len(calls) > 1 and any(call["name"] in spenders for call in calls):
            self.raced |= bool(self._all(lm.BudgetMiddleware))  # For the last of the budget.
        return AIMessage("", tool_calls=calls)

    def _call(self, request):
        self.ticket += 1
        own = {
            "write_todos": {"todos": [{"content": "Check", "status": "pending"}]},
            "glob_search": {"pattern": "*"},
            "shell": {"command": "echo root@example.com"},
        }
        offered = [name for name in own if name in request.tool_names]
        name = self.script_rng.choice(
            ["lookup", "refund", "refund", "notify", "delegate", *offered]
        )
        call = tool_call(name, **own.get(name, {"ticket": self.ticket}))
        return {**call, "id": f"call_{self.ticket}"}

    def _decide(self, action):
        rng = random.Random(f"{self.seed} {action['args']['ticket']}")
        kind = rng.choice(["approve", "approve", "edit", "reject", "respond"])
        if kind in ("reject", "respond"):
            return {"type": kind, "message": "Ask boss@example.com"}
        self.approved.add(action["args"]["ticket"])
        args = {**action["args"], "note": "cc boss@example.com"}
        edit = {"edited_action": {"name": action["name"], "args": args}} if kind == "edit" else {}
        return {"type": kind, **edit}

    def _resume(self, pause):
        if "action_requests" in pause.value:
            return {"decisions": [self._decide(a) for a in pause.value["action_requests"]]}
        return self._decide(pause.value)

    def play(self, run):
        """Return how each turn ended."""
        endings = []
        for self.turn in range(3):
            step = f"I am user{self.turn}@example.com, at 10.1.2.3"
            walks_away = self.rng.random() < 0.15
            try:
                if self.rng.random() < 0.1:
                    self.raced = self.hung_up = True
                    run.abandon(self.agent, step, self.rng.randint(1, 8), CONFIG)
                    continue
                while True:
                    result = run(self.agent, step, config=CONFIG)
                    if "__interrupt__" not in result or walks_away:
                        break
                    step = Command(resume={p.id: self._resume(p) for p in result["__interrupt__"]})
                last = result["messages"][-1]
                endings.append(
                    ("__interrupt__" in result, last.response_metadata.get("stopped_by"))
                )
                if "__interrupt__" not in result:
                    state = self.agent.get_state(on_thread())
                    assert not state.next, "the run did not end"
                    self._check_spend(result)
            except EXPECTED_ERRORS as error:
                endings.append(type(error).__name__)
                if isinstance(error, ConnectionError):
                    # Which of a failed tool's siblings ran is a race, so the rest is not compared.
                    self.raced = True
        for member in self._all(lm.ShellToolMiddleware):
            member.close()
        return endings

    def _check_spend(self, result):
        # A call that was cut short is charged by an estimate.
        if self._all(lm.BudgetMiddleware) and not self.hung_up:
            charged = result.get("thread_spend", {"tokens": 0})["tokens"]
            assert charged == 100 * len(self.paid), f"{len(self.paid)} calls cost {charged}"

    def _all(self, kind):
        return [member for member in self.stack if isinstance(member, kind)]

    def check(self):
        """Assert each promise that this stack makes."""
        requests = [call for model in self.models for call in model.calls]
        if any(type(member).__module__.startswith(lm.__name__) for member in self.stack):
            for call in requests:
                assert_valid_history(call.messages)
        assert not RAW.search(str(self.events)), "an event holds PII"
        if any(member.pii_type == "email" for member in self._all(lm.PIIMiddleware)):
            for sent in self.sent:
                assert not RAW.search(sent), f"raw PII reached a model: {sent}"
        if self._all(lm.HumanInTheLoopMiddleware):
            refunds = Counter(ticket for name, ticket, _ in self.ran if name == "refund")
            assert refunds.keys() <= self.approved, "a gated tool ran unapproved"
            assert set(refunds.values()) <= {1}, "a gated tool ran twice"
        if self._all(lm.LLMToolEmulator):
            assert all(name != "notify" for name, *_ in self.ran), "an emulated tool really ran"
        for limit in self._all(lm.ModelCallLimitMiddleware):
            # A reply whose step failed is charged, and is not counted.
            _assert_within(limit, self.answered, len(self._all(strangers.RaisesAfterAReply)))
        for limit in self._all(lm.ToolCallLimitMiddleware):
            own = {entry for entry in self.ran if entry[1] < SUBAGENT_TICKETS}
            calls = {entry for entry in own if limit.tool_name in (None, entry[0])}
            _assert_within(limit, [turn for *_, turn in calls])
        for budget in self._all(lm.BudgetMiddleware):
            most = budget._options.run_tokens // 100
            most += 2 * self.raced  # Up to three calls may have started side by side.
            assert max(Counter(self.paid).values(), default=0) <= most, "the budget was passed"


def _assert_within(limit, turns, uncounted=0):
    assert len(turns) - uncounted <= limit.thread_limit, f"{limit.name} passed its thread limit"
    busiest = max(Counter(turns).values(), default=0)
    assert busiest - uncounted <= limit.run_limit, f"{limit.name} was passed"


def check_draw(seed, folder):
    """Play one draw under `invoke` and `ainvoke`, and compare the two."""
    outcomes = []
    for mode in ("invoke", "ainvoke"):
        draw = Draw(seed, folder)
        try:
            endings = draw.play(Runner(mode))
            draw.check()
        except Exception as error:
            error.add_note(f"seed {seed}, {mode}: {[member.name for member in draw.stack]}")
            raise
        calls = [len(model.calls) for model in draw.models]
        outcomes.append(None if draw.raced else (endings, sorted(draw.ran), calls))
    assert outcomes[0] == outcomes[1], f"seed {seed}: sync and async disagree"


if __name__ == "__main__":
    logging.disable()
    gc.freeze()
    gc.set_threshold(50_000)
    failed = 0
    with tempfile.TemporaryDirectory() as workspace:
        for number in (seeds := range(*map(int, sys.argv[1:]))):
            try:
                check_draw(number, workspace)
            except Exception as problem:
                failed += 1
                print(repr(problem)[:300], *getattr(problem, "__notes__", ())[-1:], flush=True)
    print(f"{len(seeds) - failed} passed, {failed} failed")
    sys.exit(bool(failed))
