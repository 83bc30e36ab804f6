"""The exchange with a reviewer: what is shown, and which answers are accepted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from langchain.agents.middleware import ToolCallRequest
from langchain.agents.middleware.human_in_the_loop import DecisionType
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from langchain_core.utils.json_schema import dereference_refs
from langgraph.config import get_config
from langgraph.runtime import Runtime
from langgraph.types import Interrupt, interrupt
from pydantic import AfterValidator, WithJsonSchema

from langchain_middlewares._core.framework.pauses import Pauses
from langchain_middlewares._core.framework.task import Task
from langchain_middlewares._core.step import State
from langchain_middlewares.human_in_the_loop.arguments import schema_problems, tool_problems

type Decision = dict[str, Any]
type Mode = Literal["batched", "per_call"]
type Pause = Callable[[Any, Any], Any]
"""Takes a payload and the type of a valid answer, and returns the answer."""


def _interrupt(payload: Any, accepted: Any) -> Any:
    Pauses(Task(get_config())).drop_old_answer()
    return interrupt(payload, response_schema=accepted)


@dataclass
class Review:
    """One call put to a reviewer."""

    call: ToolCall
    allowed: list[DecisionType]
    description: str
    args_schema: dict[str, Any] | None
    tool: BaseTool | None = None
    check_rename: Callable[[str], None] | None = None
    """Raises if the call may not be edited into that tool. Without it, the tool is fixed."""

    def ask(self, mode: Mode, pause: Pause = _interrupt) -> Decision:
        """Pause for a decision on this call alone, with the payload of `mode`."""
        if mode == "batched":
            return ask_together([self], pause)[0]
        identity = {"type": "tool_approval", "tool_call_id": self.call["id"]}
        payload = {**identity, **self.action(), **self.schema_entry()}
        decision: Decision = pause(payload, _accepting(self.check, self.decision_schema()))
        return decision

    def check(self, decision: Any) -> None:
        """Raise a `ValueError` that says why `decision` cannot be carried out."""
        name = self.call["name"]
        kind = decision.get("type") if isinstance(decision, dict) else decision
        if not isinstance(decision, dict) or kind not in self.allowed:
            raise ValueError(
                f"Decision type {kind!r} is not allowed for tool '{name}'. "
                f"Expected one of {self.allowed}, as in {{'type': {self.allowed[0]!r}}}."
            )
        message = decision.get("message")
        if not isinstance(message, str) and (kind == "respond" or (kind == "reject" and message)):
            raise ValueError(f"The 'message' of a {kind!r} decision must be text.")
        if kind == "edit":
            self._check_edit(decision.get("edited_action"))

    def _check_edit(self, action: Any) -> None:
        match action:
            case {"name": str(name), "args": dict(args)}:
                pass
            case _:
                raise ValueError("An edit needs 'edited_action': {'name': ..., 'args': {...}}.")
        if name == self.call["name"]:
            problems = schema_problems(args, self.args_schema or {})
            problems = problems or tool_problems(args, self.tool)
            if problems:
                raise ValueError(f"Invalid arguments for '{name}': {'; '.join(problems)}")
        elif self.check_rename:
            self.check_rename(name)
        else:
            raise ValueError(f"This edit can change the arguments of '{self.call['name']}' only.")

    def decision_schema(self) -> dict[str, Any]:
        """Return the JSON schema of an answer, from which a UI can build its form."""
        text = {"type": "string"}
        action = _object(
            name=text if self.check_rename else {**text, "const": self.call["name"]},
            args=dereference_refs(self.args_schema or {"type": "object"}),
        )
        extras: dict[str, dict[str, Any]] = {
            "edit": {"edited_action": action},
            "respond": {"message": text},
        }
        forms = {k: _object(type={**text, "const": k}, **extras.get(k, {})) for k in self.allowed}
        if "reject" in forms:
            forms["reject"]["properties"]["message"] = text
        for form in forms.values():
            form["properties"]["reviewer"] = text
        return {"oneOf": list(forms.values())}

    def action(self) -> dict[str, Any]:
        """Return the call as a payload shows it."""
        return {
            "name": self.call["name"],
            "args": self.call["args"],
            "description": self.description,
        }

    def schema_entry(self) -> dict[str, Any]:
        """Return the payload's `args_schema` entry, if the schema is known."""
        return {"args_schema": self.args_schema} if self.args_schema else {}


def ask_together(reviews: Sequence[Review], pause: Pause = _interrupt) -> list[Decision]:
    """Pause for one decision on each call."""

    def check(answer: Any) -> None:
        decisions = answer.get("decisions") if isinstance(answer, dict) else None
        if not isinstance(decisions, list | tuple):
            raise ValueError("Resume with {'decisions': [...]}, one decision for each action.")
        if len(decisions) != len(reviews):
            raise ValueError(
                f"Number of human decisions ({len(decisions)}) does not match "
                f"number of hanging tool calls ({len(reviews)})."
            )
        for review, decision in zip(reviews, decisions, strict=True):
            review.check(decision)

    payload = {
        "action_requests": [review.action() for review in reviews],
        "review_configs": [
            {"action_name": r.call["name"], "allowed_decisions": r.allowed, **r.schema_entry()}
            for r in reviews
        ],
    }
    decisions = {"type": "array", "prefixItems": [r.decision_schema() for r in reviews]}
    return list(pause(payload, _accepting(check, _object(decisions=decisions)))["decisions"])


def lets_run(decision: Decision) -> bool:
    """Whether the tool is to run."""
    return decision["type"] in ("approve", "edit")


def actions_in(pause: Interrupt) -> list[Any]:
    """Return the calls that an interrupt put to a reviewer, in either mode."""
    match pause.value:
        case {"action_requests": [*actions]}:
            return actions
        case {"type": "tool_approval"}:
            return [pause.value]
    return []


def is_action(action: Mapping[str, Any], call: ToolCall) -> bool:
    """Whether a payload's action shows `call`."""
    if action.get("name") != call["name"]:
        return False
    if "tool_call_id" in action:
        return bool(action["tool_call_id"] == call["id"])
    return action.get("args") == call["args"]


def request_for(
    call: ToolCall, state: State, runtime: Runtime[Any], tool: BaseTool | None = None
) -> ToolCallRequest:
    """Make the request that a rule reads, for a call that is not in our wrap hook."""
    shared = ("context", "store", "stream_writer", "execution_info", "server_info")
    tool_runtime: ToolRuntime[Any, Any] = ToolRuntime(
        state=state,
        config=get_config(),
        tool_call_id=call["id"],
        **{name: getattr(runtime, name) for name in shared},
    )
    return ToolCallRequest(call, tool, state, tool_runtime)


def _accepting(check: Callable[[Any], None], schema: dict[str, Any]) -> Any:
    def decision(answer: Any) -> Any:
        check(answer)
        return answer

    # LangGraph stores an answer only after it passes `response_schema`. One that we refused
    # later would be replayed, and refused again, on every resume.
    return Annotated[Any, AfterValidator(decision), WithJsonSchema(schema)]


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}
