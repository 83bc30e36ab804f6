"""Reading `interrupt_on`."""

from collections.abc import Mapping
from typing import get_args

from langchain.agents.middleware import InterruptOnConfig
from langchain.agents.middleware.human_in_the_loop import DecisionType

from langchain_middlewares._core.options import check_choice, check_text

_DECISIONS = get_args(DecisionType)


def gated_tools(
    interrupt_on: Mapping[str, bool | InterruptOnConfig],
) -> dict[str, InterruptOnConfig]:
    """Return the checked config of each tool that needs review."""
    if not isinstance(interrupt_on, Mapping):
        raise TypeError(f"interrupt_on maps tool names to True or a config, got {interrupt_on!r}")
    gated = {}
    for name, config in interrupt_on.items():
        check_text("Each key of interrupt_on", name)
        if config is True:
            gated[name] = InterruptOnConfig(allowed_decisions=list(_DECISIONS))
        elif config is not False:
            _check(f"`interrupt_on` config for tool '{name}'", config)
            gated[name] = config
    return gated


def _check(where: str, config: InterruptOnConfig) -> None:
    allowed = config.get("allowed_decisions") if isinstance(config, Mapping) else None
    if not allowed or not isinstance(allowed, list | tuple):
        raise ValueError(
            f"Invalid {where}: `allowed_decisions` must be a non-empty list of decision types."
        )
    for key in config:
        check_choice(f"key in the {where}", key, InterruptOnConfig.__annotations__)
    for decision in allowed:
        check_choice(f"decision in the {where}", decision, _DECISIONS)
    if config.get("when") is not None and not callable(config["when"]):
        raise TypeError(f"Invalid {where}: `when` must be a function of the request.")
    if not isinstance(config.get("args_schema") or {}, Mapping):
        raise TypeError(f"Invalid {where}: `args_schema` must be a JSON schema, as a dict.")
    if not callable(description := config.get("description")):
        check_text(f"`description` in the {where}", description, optional=True)
