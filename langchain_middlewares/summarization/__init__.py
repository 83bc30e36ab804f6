"""Replace old messages with a summary, so that a thread always fits the model's window."""

from langchain.agents.middleware import TriggerClause
from langchain.agents.middleware.summarization import ContextSize

from langchain_middlewares.summarization.middleware import SummarizationMiddleware

__all__ = ["ContextSize", "SummarizationMiddleware", "TriggerClause"]
