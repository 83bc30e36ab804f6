"""A `PIIMiddleware` that notes the calls which it would refuse."""

from langchain_middlewares._core.boundary.guards import ModelCall
from langchain_middlewares._core.record.content import plain_text
from langchain_middlewares._core.step import Step
from langchain_middlewares.pii import PIIMiddleware

PRIVATE_TOPIC = "walnuts@example.com"


class PrivacyProbe(PIIMiddleware):
    """Lets each call through, so that a hook which swallows errors is found out too."""

    def __init__(self) -> None:
        super().__init__("email", strategy="pseudonymize")
        self.has_seen_leak = False

    def _start_turn(self, step: Step) -> dict[str, object]:
        return {}

    def _inspect(self, step: Step, call: ModelCall) -> None:
        if any(PRIVATE_TOPIC in plain_text(message) for message in call.prompt):
            self.has_seen_leak = True
