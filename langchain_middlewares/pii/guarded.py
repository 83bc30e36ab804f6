"""A request that stays clean while the layers inside ours add to it.

No hook of ours runs between those layers and the model. So the request cleans what is new in it
whenever it is read, which is the last thing that happens before the model is called.
"""

from dataclasses import fields
from typing import Any

from langchain.agents.middleware import ModelRequest

from langchain_middlewares._core.io import BLOCKING, run_sync
from langchain_middlewares._core.stack import notes
from langchain_middlewares.pii.model_calls import clean_messages
from langchain_middlewares.pii.screen import Screen

_SCREEN, _PASSED = "pii_screen", "pii_passed"


def guarded(screen: Screen, request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Keep `request`, which is clean now, and those that are derived from it, clean."""
    notes(request.state).update({_SCREEN: screen, _PASSED: list(request.messages)})
    return _Guarded(**{field.name: getattr(request, field.name) for field in fields(ModelRequest)})


class _Guarded(ModelRequest[Any]):
    @property
    def messages(self) -> Any:
        held, shared = vars(self)["messages"], notes(self.state)
        if _SCREEN in shared and held != shared[_PASSED]:
            held = run_sync(clean_messages(shared[_SCREEN], held, BLOCKING, "inner"))
            vars(self)["messages"], shared[_PASSED] = held, list(held)
        return held

    @messages.setter
    def messages(self, value: Any) -> None:
        vars(self)["messages"] = value

    @property
    def system_message(self) -> Any:
        held, screen = vars(self)["system_message"], notes(self.state).get(_SCREEN)
        return run_sync(screen.clean_prompt(held, BLOCKING)) if held and screen else held

    @system_message.setter
    def system_message(self, value: Any) -> None:
        vars(self)["system_message"] = value
