"""The middleware: its options, and its public methods."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, cast

from langchain.agents.middleware import PIIMatch
from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langgraph.types import Command

from langchain_middlewares._core.options import check_number
from langchain_middlewares._core.step import State
from langchain_middlewares.pii.finding.detector import Detector
from langchain_middlewares.pii.guard import PIIGuard
from langchain_middlewares.pii.policy import KnownValues, Policy, surfaces
from langchain_middlewares.pii.record import cleaned_update, in_update
from langchain_middlewares.pii.replacing.withholding import raise_refusal
from langchain_middlewares.pii.restoring.access import tool_types_option
from langchain_middlewares.pii.restoring.reply import Restorer
from langchain_middlewares.pii.strategies import stand_in, strategies_by_type
from langchain_middlewares.pii.team import Team
from langchain_middlewares.pii.trust import Model, TrustedModels

# The key that a text stands under. It travels beside the text, which is all that `detector` takes.
_label: ContextVar[str] = ContextVar("label", default="")


class PIIMiddleware(PIIGuard):
    """Keep personal data and secrets from models, and if asked from the agent's answers.

    Args:
        pii_type: A type, several, or a mapping from types to strategies. `None` is the default set.
        strategy: `"redact"`, `"mask"`, `"hash"`, `"block"`, `"pseudonymize"` or a Presidio
            `OperatorConfig`; or a mapping that gives one for some types, the rest being redacted.
        detector: A regex, or a function from text to matches, in place of the built-in detection.
        apply_to_input: Cover the history that a model is sent, apart from tool results.
        apply_to_output: Cover the model's text, reasoning and structured response, as it streams.
        apply_to_tool_results: Cover tool results and errors.
        apply_to_system_prompt: Cover the agent's system prompt. By default, only pseudonyms do.
        allow: Values to leave as they are.
        known_values: A function from the run's context to values by type, such as the signed-in
            customer's name. They are hidden from the first message.
        tool_types: The types that are restored for each tool, by its name or under `"*"`. Any
            other tool gets every type but `"secret"`.
        trusted_models: Models, or their names, that are sent real values.
        hash_key: A secret for `"hash"` and the thread's memory. Without one, a guessed value can
            be confirmed.
        phone_regions: The countries whose national forms count as phone numbers.
        recognizers: Presidio recognizers to run as well.
        analyzer: A Presidio `AnalyzerEngine` for the types that are not built in.
        spacy_model: An installed model, or its folder, to find names that have no cue.
        score_threshold: The least score that counts, from `recognizers` and other Presidio types.
    """

    def __init__(
        self,
        pii_type: str | Iterable[str] | Mapping[str, Any] | None = None,
        *,
        strategy: Any = "redact",
        detector: Callable[[str], list[PIIMatch]] | str | None = None,
        apply_to_input: bool = True,
        apply_to_output: bool = False,
        apply_to_tool_results: bool = True,
        apply_to_system_prompt: bool | None = None,
        allow: Iterable[str] = (),
        known_values: KnownValues | None = None,
        tool_types: Mapping[str, Iterable[str]] | None = None,
        trusted_models: Iterable[Model | str] = (),
        hash_key: str | bytes | None = None,
        phone_regions: Iterable[str] = ("US", "KR"),
        recognizers: Sequence[Any] = (),
        analyzer: Any = None,
        spacy_model: str | None = None,
        score_threshold: float = 0.4,
    ) -> None:
        strategies, fallback = strategies_by_type(pii_type, strategy, recognizers)
        if detector is not None and len(strategies) > 1:
            raise ValueError("detector needs one pii_type, which names what it finds.")
        if hash_key is not None and not (isinstance(hash_key, str | bytes) and hash_key):
            raise ValueError("hash_key must be text or bytes, and not empty.")
        if known_values is not None and not callable(known_values):
            raise TypeError("known_values must be a function of the run's context.")
        check_number("score_threshold", score_threshold)
        self.pii_type = pii_type if isinstance(pii_type, str | None) else tuple(strategies)
        self.strategy = strategy
        self.apply_to_input = apply_to_input
        self.apply_to_output = apply_to_output
        self.apply_to_tool_results = apply_to_tool_results
        asked = strategy if isinstance(strategy, Mapping) else ()
        self._detector = Detector(
            list(strategies),
            detector,
            allow=_listed(allow),
            phone_regions=tuple(region.upper() for region in _listed(phone_regions)),
            recognizers=recognizers,
            analyzer=analyzer,
            spacy_model=spacy_model,
            score_threshold=score_threshold,
            by_default=[name for name in strategies if pii_type is None and name not in asked],
        )
        is_overridden = type(self).detector is not PIIMiddleware.detector
        names_types = callable(detector) or is_overridden or known_values is not None
        one_way, pseudonyms = surfaces(
            [*strategies.values(), *[fallback] * names_types],
            input=apply_to_input,
            output=apply_to_output,
            tool_results=apply_to_tool_results,
            system_prompt=apply_to_system_prompt,
        )
        self._policy = Policy(
            detector=self._detector,
            find=self._find,
            replace=self.replacement,
            strategies=strategies,
            fallback=fallback,
            one_way_surfaces=one_way,
            pseudonym_surfaces=pseudonyms,
            is_opaque=self._detector.is_opaque or is_overridden,
            hash_key=hash_key.encode() if isinstance(hash_key, str) else hash_key,
            known_values=known_values,
            trusted=TrustedModels(trusted_models),
            tool_types=tool_types_option(tool_types),
        )
        super().__init__()

    @property
    def name(self) -> str:
        """The class name and the types, so that several instances can share a list."""
        types = ",".join(_listed(self.pii_type or ()))
        return f"{type(self).__name__}[{types}]" if types else type(self).__name__

    def detector(self, text: str) -> list[PIIMatch]:
        """Return the values in `text`. Override it to add or drop matches."""
        return self._detector(text, _label.get())

    def replacement(self, match: PIIMatch) -> str:
        """Return what stands in for a value that is not pseudonymized. Override it to restyle."""
        return stand_in(match, self._policy.strategy(match["type"]), self._policy.hash_key)

    def clean_input[T](self, value: T) -> T:
        """Clean text, messages or an agent's input before `invoke`, which checkpoints it as given.

        Values to pseudonymize are left, since the agent's state holds the real ones.

        Raises:
            PIIDetectionError: A value's strategy is `"block"`.
        """
        if isinstance(value, str):
            return cast("T", self.clean_input(HumanMessage(value)).content)
        is_input = isinstance(value, dict) and "messages" in value
        if not (is_input or isinstance(value, list | BaseMessage | Command)):
            raise TypeError(
                "clean_input takes text, a message, a list of messages, a Command, "
                f"or a dict with a 'messages' key, got {type(value).__name__}."
            )
        team = Team(self.name, (self._policy,), {})
        view = team.record()
        clean = cleaned_update(
            view, convert_to_messages(value) if isinstance(value, list) else value
        )
        in_update(clean, raise_refusal)
        team.report(view.counts, "input")
        return cast("T", clean)

    def reveal[T](self, state: State, value: T) -> T:
        """Restore placeholders in text, data or messages, given `agent.get_state(...).values`."""
        team = Team(self.name, (self._policy,), state)
        team.learn_from(state.get("messages", []))
        return cast("T", Restorer(team.thread).data(value))

    def _find(self, text: str, label: str) -> list[PIIMatch]:
        token = _label.set(label)
        try:
            return self.detector(text)
        finally:
            _label.reset(token)


def _listed(value: Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
