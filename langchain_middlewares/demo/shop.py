"""The demo's world: a shop's tools and files, and a provider that can go down."""

from itertools import cycle
from pathlib import Path
from typing import Any

from langchain.agents.middleware import ModelCallResult, ModelRequest
from langchain_core.exceptions import ModelAPIError
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, tool

from langchain_middlewares.base import IO, AgentMiddleware, ModelHandler

SYSTEM_PROMPT = "You are a shop's support agent. Use your tools without asking, and be brief."


def shop_tools(*, flaky_carrier: bool) -> list[BaseTool]:
    """Return the tools. A flaky carrier fails every other call."""
    carrier_is_up = cycle([not flaky_carrier, True])

    @tool
    def track(order: int) -> str:
        """Ask the carrier where an order is."""
        if not next(carrier_is_up):
            raise ConnectionError("the carrier did not answer")
        return f"Order {order} arrives on Friday."

    @tool
    def order_log(order: int) -> str:
        """Read an order's warehouse log."""
        return f"Order {order}: waiting for stock. " + "Shelf checked, no change. " * 40

    @tool
    def refund(order: int, dollars: int) -> str:
        """Refund an order."""
        return f"Refunded ${dollars} for order {order}."

    @tool
    def send_email(to: str, text: str) -> str:
        """Send an email."""
        print(f"  {'(mail)':>8}  delivered to {to}")
        return "Sent."

    return [track, order_log, refund, send_email]


def write_policies(folder: Path) -> None:
    """Put the shop's policy file in `folder`."""
    (folder / "returns.txt").write_text("Returns are free within 30 days.\n", encoding="utf-8")


class Outage(AgentMiddleware):
    """Makes every call to one model fail, as a provider's outage would."""

    def __init__(self, model: BaseChatModel) -> None:
        self.model = model

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelCallResult[Any]:
        """Fail, unless a fallback has chosen another model."""
        if request.model is self.model:
            raise ModelAPIError("503 Service Unavailable")
        return await handler(request)
