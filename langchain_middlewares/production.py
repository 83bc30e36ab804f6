"""The middlewares that every production agent needs, in one call."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, InterruptOnConfig
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from langchain_middlewares._core.tool_names import names_option
from langchain_middlewares.human_in_the_loop import HumanInTheLoopMiddleware
from langchain_middlewares.model_call_limit import ModelCallLimitMiddleware
from langchain_middlewares.model_fallback import ModelFallbackMiddleware
from langchain_middlewares.model_retry import ModelRetryMiddleware
from langchain_middlewares.pii import PIIMiddleware
from langchain_middlewares.summarization import SummarizationMiddleware


def production_stack(
    model: str | BaseChatModel,
    *,
    approve: Sequence[BaseTool | str] | Mapping[str, bool | InterruptOnConfig] = (),
    fallback: str | BaseChatModel | Sequence[str | BaseChatModel] = (),
    run_limit: int = 50,
    pii_strategy: str = "pseudonymize",
    pii: PIIMiddleware | bool | None = True,
) -> list[AgentMiddleware[Any, Any, Any]]:
    """Return a plain list for `create_agent(middleware=...)`, to use as it is or to add to.

    Args:
        model: The model that writes summaries. The agent's own will do.
        approve: The tools, names or glob patterns that need a person's approval, or a mapping
            like `interrupt_on`. The agent then needs a checkpointer.
        fallback: The models to try when the agent's has failed its retries.
        run_limit: Model calls in one user turn. The last is told to answer.
        pii_strategy: What models see of personal data. By default a placeholder, while your
            app, its tools and reviewers have the real value.
        pii: Your own `PIIMiddleware` in place of that one, or `False` for none.
    """
    stack: list[AgentMiddleware[Any, Any, Any]] = []
    if pii is True:
        stack.append(PIIMiddleware(strategy=pii_strategy))
    elif pii_strategy != "pseudonymize":
        raise ValueError("Give pii or pii_strategy, and not both.")
    elif isinstance(pii, PIIMiddleware):
        stack.append(pii)
    elif pii is not None and pii is not False:
        raise TypeError(f"pii must be a PIIMiddleware or False, got {type(pii).__name__}.")
    stack.append(SummarizationMiddleware(model, keep_history=True))
    if not isinstance(approve, Mapping):
        approve = dict.fromkeys(names_option("approve", approve), True)
    if approve:
        stack.append(HumanInTheLoopMiddleware(approve))
    stack.append(ModelCallLimitMiddleware(run_limit=run_limit, exit_behavior="answer"))
    if isinstance(fallback, str | Runnable):
        fallback = [fallback]
    if fallback:
        stack.append(ModelFallbackMiddleware(*fallback))
    return [*stack, ModelRetryMiddleware()]
