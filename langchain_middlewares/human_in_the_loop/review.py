"""The exchange with a reviewer: what is shown, and which answers are accepted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, cast

from langchain.agents.middleware.human_in_the_loop import DecisionType
from langchain_core.messages import ToolCall
from langchain_core.tools import BaseTool
from langchain_core.utils.json_schema import dereference_refs
from langgraph.types import interrupt
from pydantic import AfterValidator, WithJsonSchema

from langchain_middlewares.human_in_the_loop.arguments import schema_problems, tool_problems

Decision = dict[str, Any]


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
            if problems := problems or tool_problems(args, self.tool):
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


def ask_together(reviews: Sequence[Review]) -> list[Decision]:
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
    return list(_ask(payload, check, _object(decisions=decisions))["decisions"])


def ask_alone(review: Review) -> Decision:
    """Pause for a decision on one call, in the per-call format."""
    identity = {"type": "tool_approval", "tool_call_id": review.call["id"]}
    payload = {**identity, **review.action(), **review.schema_entry()}
    return _ask(payload, review.check, review.decision_schema())


def _ask(payload: Any, check: Callable[[Any], None], schema: dict[str, Any]) -> dict[str, Any]:
    def decision(answer: Any) -> Any:
        check(answer)
        return answer

    # LangGraph stores an answer only after it passes `response_schema`. One that we refused
    # later would be replayed, and refused again, on every resume.
    accepted = Annotated[Any, AfterValidator(decision), WithJsonSchema(schema)]
    return interrupt(payload, response_schema=cast(type[dict[str, Any]], accepted))


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}
