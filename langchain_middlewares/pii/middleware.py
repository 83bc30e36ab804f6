"""The middleware: its options, and the three places where it acts."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, cast

from langchain.agents.middleware import (
    ModelRequest,
    ModelResponse,
    PIIMatch,
    ToolCallRequest,
)
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.types import Command

from langchain_middlewares._core import log
from langchain_middlewares._core.boundary.current import current_step
from langchain_middlewares._core.boundary.guards import PrivacyGuard
from langchain_middlewares._core.failures import must_propagate
from langchain_middlewares._core.hooks.io import BLOCKING, SUSPENDING, run_sync
from langchain_middlewares._core.options import check_number
from langchain_middlewares._core.record.history import not_run
from langchain_middlewares._core.stack import StackMember
from langchain_middlewares._core.step import State, Step
from langchain_middlewares.base import IO, ModelHandler, ToolHandler, ToolResult
from langchain_middlewares.pii import tools
from langchain_middlewares.pii.finding.detector import Detector
from langchain_middlewares.pii.model_calls import clean_messages, cleaned, presented
from langchain_middlewares.pii.pseudonyms import PseudonymState
from langchain_middlewares.pii.rewriting import Policy
from langchain_middlewares.pii.screen import Screen, acknowledged, refusal_in
from langchain_middlewares.pii.strategies import stand_in, strategies_by_type
from langchain_middlewares.pii.stream import relayed

_serials = count()


class PIIMiddleware(PrivacyGuard, StackMember):
    """Keep personal data and secrets from models, and if asked from the agent's answers.

    Args:
        pii_type: A type, several, or a mapping from types to strategies. `None` is the default set.
        strategy: `"redact"`, `"mask"`, `"hash"`, `"block"`, `"pseudonymize"` or a Presidio
            `OperatorConfig`; or a mapping that gives one for some types, the rest being redacted.
        detector: A regex, or a function from text to matches, in place of the built-in detection.
        apply_to_input: Cover the history that a model is sent, apart from tool results.
        apply_to_output: Cover the model's text, reasoning and structured response, as it streams.
        apply_to_tool_results: Cover tool results and errors.
        apply_to_system_prompt: Cover the agent's own system prompt.
        allow: Values to leave as they are.
        hash_key: A secret for `"hash"`. Without one, a guessed value can be confirmed.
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
        apply_to_system_prompt: bool = False,
        allow: Iterable[str] = (),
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
        check_number("score_threshold", score_threshold)
        self.pii_type = pii_type if isinstance(pii_type, str | None) else tuple(strategies)
        self.strategy = strategy
        self.apply_to_input = apply_to_input
        self.apply_to_output = apply_to_output
        self.apply_to_tool_results = apply_to_tool_results
        self._hash_key = hash_key.encode() if isinstance(hash_key, str) else hash_key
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
        pseudonymizes = "pseudonymize" in (*strategies.values(), fallback)
        surfaces = {
            "input": apply_to_input,
            "replies": apply_to_input or pseudonymizes,  # A restored answer must not go back.
            "tool_results": apply_to_tool_results,
            "system_prompt": apply_to_system_prompt,
            "output": apply_to_output,
            "pseudonyms": pseudonymizes,
        }
        self._policy = Policy(
            serial=next(_serials),
            detector=self._detector,
            find=self.detector,
            replace=self.replacement,
            strategies=strategies,
            fallback=fallback,
            surfaces=frozenset(name for name, covered in surfaces.items() if covered),
            is_opaque=self._detector.is_opaque or type(self).detector is not PIIMiddleware.detector,
        )
        if pseudonymizes:
            self.state_schema = PseudonymState
        super().__init__()

    @property
    def name(self) -> str:
        """The class name and the types, so that several instances can share a list."""
        types = ",".join(_listed(self.pii_type or ()))
        return f"{type(self).__name__}[{types}]" if types else type(self).__name__

    def detector(self, text: str) -> list[PIIMatch]:
        """Return the values in `text`. Override it to add or drop matches."""
        return self._detector(text)

    def replacement(self, match: PIIMatch) -> str:
        """Return what stands in for a value that is not pseudonymized. Override it to restyle."""
        return stand_in(match, self._policy.strategy(match["type"]), self._hash_key)

    def clean_input[T](self, value: T) -> T:
        """Clean text, messages or an agent's input before `invoke`, which checkpoints it as given.

        Values to pseudonymize are left for the agent, since their mapping belongs to a thread.

        Raises:
            PIIDetectionError: A value's strategy is `"block"`.
        """
        screen = Screen(self.name, [self._policy], None)

        def clean(message: BaseMessage) -> BaseMessage:
            if error := refusal_in(message := screen.clean(message)):
                raise error
            return message

        safe: Any
        if isinstance(value, str):
            safe = clean(HumanMessage(value)).content
        elif isinstance(value, list):
            safe = [*map(clean, convert_to_messages(value))]
        elif isinstance(value, BaseMessage | Command) or (
            isinstance(value, dict) and "messages" in value
        ):
            safe = tools.in_update(value, clean)
        else:
            raise TypeError(
                "clean_input takes text, a message, a list of messages, a Command, "
                f"or a dict with a 'messages' key, got {type(value).__name__}."
            )
        screen.report("input")
        return safe  # type: ignore[no-any-return]

    def reveal[T](self, state: State, value: T) -> T:
        """Restore placeholders in text, data or messages, given `agent.get_state(...).values`."""
        return self._screen(state).reveal(value)

    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        """Clean the history in the state, where other middlewares' nodes read it."""
        return run_sync(self._clean_state(state, BLOCKING))

    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        """Clean the history in the state, without holding up the event loop."""
        return await self._clean_state(state, SUSPENDING)

    async def _clean_state(self, state: State, io: IO) -> dict[str, Any] | None:
        if not (reader := self._place(state)):
            return None
        screen, stored = self._screen(state), state["messages"]
        messages = [*map(acknowledged, stored)] if reader == "first" else stored
        messages = await screen.history(messages, io, reader)
        changed = [] if messages == stored else _replacements(stored, messages)
        screen.report("input")
        update = screen.vault.update() if screen.vault else {}
        return {**update, "messages": changed} if changed else update or None

    async def around_model(
        self, request: ModelRequest[Any], handler: ModelHandler, io: IO
    ) -> ModelResponse[Any]:
        """Clean whatever has joined the request since, and present the response."""
        if not (reader := self._place(request.state)):
            return await handler(request)
        screen = self._screen(request.state)
        request = await cleaned(screen, request, io, reader)
        if reader != "first" or not (screen.vault or screen.covers("output")):
            return await handler(request)
        for member in self._team(request.state):
            if member.apply_to_output and io.is_async and not member._detector.is_quick:
                await io.offload(member._detector.load)  # Tokens are rewritten on the event loop.
        present = screen.rewriter("output", counted=False).present
        with relayed(present, arguments=request.response_format is not None):
            response = await handler(request)
        response = await screen.run(io, partial(presented, screen, response), response.result)
        screen.finish("output")
        return response

    async def around_tool(
        self, request: ToolCallRequest, handler: ToolHandler, io: IO
    ) -> ToolResult:
        """Give the tool real values, and clean its result before it is stored or streamed."""
        if not (reader := self._place(request.state)):
            return await handler(request)
        screen, call = self._screen(request.state), request.tool_call
        if screen.vault:
            if unknown := tools.unknown_placeholders(screen.vault, request):
                log.record(self.name, "unknown placeholder", tool=call["name"])
                text = f"Not run: {unknown[0]} stands for no value in this conversation."
                return not_run(call, text, self.name)
            request = request.override(tool_call={**call, "args": screen.reveal(call["args"])})
        if not (change := screen.change("tool_results")):
            return await handler(request)
        try:
            result = await handler(tools.outside_tools_stream(request))
        except Exception as error:
            if not must_propagate(error):  # An outer layer may turn its text into a result.
                await io.offload(partial(tools.clean_error, error, change))
                screen.finish("tool error")
            raise
        if isinstance(result, ToolMessage):
            [result] = await screen.clean_all([result], io)
        else:
            result = await io.offload(partial(tools.in_update, result, screen.clean))
        screen.finish("tool result")
        is_answer = isinstance(result, ToolMessage) and result.status == "success"
        if screen.vault and reader == "first" and is_answer and tools.is_final_answer(request):
            return screen.vault.carried_on(screen.reveal(cast(ToolMessage, result)))
        return result

    async def _protect[T](
        self,
        step: Step,
        model: object,
        prompt: Any,
        call: Callable[[Any], Awaitable[T]],
        io: IO,
        *,
        is_own: bool,
    ) -> T:
        if not is_own:
            return await call(await io.offload(partial(self._conceal, step, prompt)))
        screen = self._screen(step.state)
        system = [await screen.clean_prompt(m, io) for m in prompt[:1] if m.type == "system"]
        return await call(system + await clean_messages(screen, prompt[len(system) :], io, "inner"))

    def _conceal[T](self, step: Step, value: T) -> T:
        screen = self._screen(step.state)
        safe = tools.in_update(value, partial(screen.clean, may_block=False))
        screen.finish("side call")
        return cast("T", safe)

    def _reveal[T](self, step: Step, value: T) -> T:
        return self.reveal(step.state, value)

    def _team(self, state: State) -> list[PIIMiddleware]:
        """All instances in the list work as one, so their order does not matter."""
        return current_step().all(PIIMiddleware) or [self]

    def _place(self, state: State) -> str | None:
        """The first and the last instance act for all: the layers between them may add text."""
        team = self._team(state)
        return "first" if self is team[0] else "last" if self is team[-1] else None

    def _screen(self, state: State) -> Screen:
        team = self._team(state)
        name = self.name if len(team) == 1 else "PIIMiddleware"
        return Screen(name, [member._policy for member in team], state)


def _replacements[MessageT: BaseMessage](
    stored: list[MessageT], clean: list[MessageT]
) -> list[MessageT]:
    """Return the messages that changed. Only one that no reply follows may stop this run."""
    changed, answered = [], False
    for old, new in zip(reversed(stored), reversed(clean), strict=True):
        answered = answered or old.type == "ai"
        if new is not old:
            changed.append(acknowledged(new) if answered else new)
    return changed[::-1]


def _listed(value: Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
