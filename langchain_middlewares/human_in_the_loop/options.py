"""Reading `interrupt_on`."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import get_args

from langchain.agents.middleware import InterruptOnConfig
from langchain.agents.middleware.human_in_the_loop import DecisionType

from langchain_middlewares._core.failures import MisconfiguredError
from langchain_middlewares._core.options import check_choice, check_text
from langchain_middlewares._core.tool_names import is_pattern

_DECISIONS = get_args(DecisionType)


class Rules:
    """Which tools need review, by name or by glob pattern."""

    def __init__(self, interrupt_on: Mapping[str, bool | InterruptOnConfig]) -> None:
        if not isinstance(interrupt_on, Mapping):
            raise TypeError(f"interrupt_on maps names to True or a config, got {interrupt_on!r}")
        self.gated: dict[str, InterruptOnConfig] = {}
        self._exempt: set[str] = set()
        for name, config in interrupt_on.items():
            check_text("Each key of interrupt_on", name)
            if config is True:
                self.gated[name] = InterruptOnConfig(allowed_decisions=list(_DECISIONS))
            elif config is False:
                self._exempt.add(name)
            else:
                _check(f"`interrupt_on` config for tool '{name}'", config)
                self.gated[name] = config
        self._patterns = [name for name in interrupt_on if is_pattern(name)]

    def __getitem__(self, name: str) -> InterruptOnConfig:
        config = self.config_for(name)
        if config is None:
            raise KeyError(name)
        return config

    def config_for(self, name: str) -> InterruptOnConfig | None:
        """Go by the name, or else the narrowest pattern. Where two only overlap, the gate holds."""
        if name in self.gated or name in self._exempt:
            return self.gated.get(name)
        matching = [pattern for pattern in self._patterns if fnmatchcase(name, pattern)]
        for pattern in matching:
            if pattern in self.gated and not any(_is_within(other, pattern) for other in matching):
                return self.gated[pattern]
        return None

    def check_covers(self, replaced: Mapping[str, InterruptOnConfig]) -> None:
        """Refuse to take the place of deepagents' approvals, unless ours are as strict."""
        lost = [
            name for name in replaced if not _is_as_strict(self.config_for(name), replaced[name])
        ]
        if lost:
            raise MisconfiguredError(
                f"deepagents would replace its own approvals for {lost}, from `interrupt_on` or "
                "`permissions`, with the HumanInTheLoopMiddleware in your list. To keep both, list "
                "a subclass, which has another name: "
                "`class Approvals(HumanInTheLoopMiddleware): ...`. Or gate these tools in yours."
            )


def _is_within(narrow: str, wide: str) -> bool:
    return fnmatchcase(narrow, wide) and not fnmatchcase(wide, narrow)


def _is_as_strict(ours: InterruptOnConfig | None, theirs: InterruptOnConfig) -> bool:
    if ours is None or ours.get("when") not in (None, theirs.get("when")):
        return False
    return set(ours["allowed_decisions"]) <= set(theirs["allowed_decisions"])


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
    description = config.get("description")
    if not callable(description):
        check_text(f"`description` in the {where}", description, optional=True)
