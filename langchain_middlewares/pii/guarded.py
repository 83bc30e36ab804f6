"""A request that stays clean while the layers inside ours add to it.

No hook of ours runs between those layers and the model. So the request cleans what is new in it
whenever it is read, which is the last thing that happens before the model is called.
"""

from dataclasses import fields
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import convert_to_messages

from langchain_middlewares._core.hooks.io import BLOCKING, run_sync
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
        own, shared = vars(self), notes(self.state)
        held = own["messages"]
        if _SCREEN in shared and held != shared[_PASSED]:
            added = convert_to_messages(held)
            clean = run_sync(clean_messages(shared[_SCREEN], added, BLOCKING, "inner"))
            shared[_PASSED] = list(clean)
            if own["was_read"]:  # A hook has added to this list, and may add more.
                held[:] = clean
            else:
                held = own["messages"] = clean
        own["was_read"] = True
        return held

    @messages.setter
    def messages(self, value: Any) -> None:
        vars(self).update(messages=value, was_read=False)

    @property
    def system_message(self) -> Any:
        held, screen = vars(self)["system_message"], notes(self.state).get(_SCREEN)
        return run_sync(screen.clean_prompt(held, BLOCKING)) if held and screen else held

    @system_message.setter
    def system_message(self, value: Any) -> None:
        vars(self)["system_message"] = value
