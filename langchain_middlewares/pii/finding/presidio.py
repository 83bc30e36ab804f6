"""Presidio and spaCy: imported on first use, run on short windows, and never left to download."""

import importlib.util
import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from langchain_middlewares.pii.errors import PIIScanError
from langchain_middlewares.pii.finding.text import Span, Text, compiled

type Finder = Callable[[Text], Iterable[Span]]

_WINDOW, _MARGIN = 4000, 500
_CONTEXT_BONUS = 0.35  # What Presidio's own engine adds for a context word.
_UNSPACED = "[\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]"


@cache
def load() -> Any:
    """Import Presidio's recognizers. This takes seconds."""
    from presidio_analyzer import predefined_recognizers

    return predefined_recognizers


def is_loaded() -> bool:
    """Whether `load` would return at once."""
    return load.cache_info().currsize > 0


@cache
def recognizer(kind: str, **options: Any) -> Any:
    """Return one of Presidio's predefined recognizers."""
    return getattr(load(), f"{kind}Recognizer")(**options)


def is_valid(kind: str, value: str, **options: Any) -> bool:
    """Whether a recognizer's checksum accepts the value."""
    return bool(recognizer(kind, **options).validate_result(value))


@cache
def pattern_recognizers() -> list[Any]:
    """Return every predefined recognizer that needs no model and no service."""
    from presidio_analyzer import PatternRecognizer

    kinds: list[Any] = [kind for kind in vars(load()).values() if isinstance(kind, type)]
    return [kind() for kind in kinds if PatternRecognizer in kind.__mro__]


def _by_window(text: str, find: Callable[[str], Iterable[Span]]) -> Iterator[Span]:
    """Keep a quadratic pattern linear, and notice the timeouts that Presidio only logs."""
    from presidio_analyzer.pattern_recognizer import REGEX_TIMEOUT_SECONDS

    for start in range(0, len(text), _WINDOW):
        offset = max(0, start - _MARGIN)
        began = time.monotonic()
        spans = list(find(text[offset : start + _WINDOW + _MARGIN]))
        if time.monotonic() - began >= REGEX_TIMEOUT_SECONDS:
            raise PIIScanError("A Presidio recognizer timed out.")
        for left, right in spans:
            if start <= offset + left < start + _WINDOW:
                yield offset + left, offset + right


def recognizer_finder(source: Any, entity: str, threshold: float) -> Finder:
    """Run a recognizer with no language model, reading its context words from the text."""
    from presidio_analyzer.nlp_engine import NoOpNlpEngine

    language = source.supported_language
    engine = NoOpNlpEngine([{"lang_code": language, "model_name": ""}])
    engine.load()
    context = "|".join(re.escape(word.lower()) for word in source.context or ()) or "(?!)"

    def in_window(window: str) -> Iterator[Span]:
        # To Presidio's `\b`, a Korean particle is part of the value before it.
        for reading in {window, compiled(_UNSPACED).sub(" ", window)}:
            artifacts = engine.process_text(reading, language)
            for found in source.analyze(reading, [entity], artifacts) or ():
                labelled = re.search(
                    context, window[max(0, found.start - 50) : found.start].lower()
                )
                score = max(found.score + _CONTEXT_BONUS, 0.4) if labelled else found.score
                if found.entity_type == entity and score >= threshold:
                    yield found.start, found.end

    return lambda text: _by_window(text.plain, in_window)


def analyzer_finder(analyzer: Any, entity: str, threshold: float) -> Finder:
    """Run the user's `AnalyzerEngine` in each of its languages that knows the entity."""
    languages = [
        language
        for language in analyzer.supported_languages
        if entity in analyzer.get_supported_entities(language)
    ]

    def in_window(window: str) -> Iterator[Span]:
        for language in languages:
            for found in analyzer.analyze(window, language, [entity], score_threshold=threshold):
                yield found.start, found.end

    return lambda text: _by_window(text.plain, in_window)


@cache
def _pipeline(model: str) -> Any:
    import spacy

    return spacy.load(model, exclude=["parser", "lemmatizer", "attribute_ruler"])


def person_finder(model: str) -> Finder:
    """Find names with an installed spaCy model."""
    if not (Path(model).is_dir() or (model.isidentifier() and importlib.util.find_spec(model))):
        raise ValueError(
            f"'person' needs the spaCy model {model!r}, which is not installed. "
            f"Install it with: python -m spacy download {model}"
        )

    def in_window(window: str) -> Iterator[Span]:
        for entity in _pipeline(model)(window.encode(errors="replace").decode()).ents:
            if entity.label_ in ("PERSON", "PER", "PS"):
                yield entity.start_char, entity.start_char + len(entity.text.removesuffix("'s"))

    return lambda text: _by_window(text.plain, in_window)
