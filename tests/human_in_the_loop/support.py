"""Gates and answers that the approval tests share."""

from langgraph.types import Command

from langchain_middlewares import HumanInTheLoopMiddleware
from langchain_middlewares.testing import ScriptedModel, tool_call
from tests.support import decide

REFUND = tool_call("refund", amount=50)


def gate(mode="batched", **interrupt_on):
    return HumanInTheLoopMiddleware(interrupt_on or {"refund": True}, interrupt_mode=mode)


def edit(name, **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


def resume(mode, decision):
    """Answer whatever is open."""
    return decide(decision) if mode == "batched" else Command(resume=decision)


def answer(result, decision="approve"):
    """Give one decision on every call that `result` paused for, by interrupt id."""
    decision = {"type": decision} if isinstance(decision, str) else decision
    answers = {}
    for pause in result["__interrupt__"]:
        actions = pause.value.get("action_requests")
        answers[pause.id] = {"decisions": [decision] * len(actions)} if actions else decision
    return Command(resume=answers)


def payload(result):
    [pause] = result["__interrupt__"]
    return pause.value


def asked(result):
    """The name and arguments of each call that `result` paused for."""
    values = [pause.value for pause in result.get("__interrupt__", ())]
    actions = [action for value in values for action in value.get("action_requests", [value])]
    return [(action["name"], action["args"]) for action in actions]


def calling(*calls):
    """A model that makes `calls` and then repeats their results, on any worker."""

    def reply(request):
        results = [message.text for message in request.messages if message.type == "tool"]
        return " | ".join(results) if request.messages[-1].type == "tool" else list(calls)

    return ScriptedModel(reply)


def said(result):
    assert "__interrupt__" not in result
    return result["messages"][-1].text
