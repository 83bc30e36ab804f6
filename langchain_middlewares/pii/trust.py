"""The models that may be sent real values."""

from collections.abc import Iterable

from langchain_core.decisions import BaseDecisionModel
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import RunnableBinding

from langchain_middlewares._core.boundary.concealed import unconcealed
from langchain_middlewares._core.boundary.guards import ModelCall
from langchain_middlewares._core.framework.models import description_of, name_of_model

type Model = BaseLanguageModel[object] | BaseDecisionModel


class TrustedModels:
    """An instance stands for itself. A name stands for every model that reports it."""

    def __init__(self, models: Iterable[Model | str] | Model | str) -> None:
        if isinstance(models, str | BaseLanguageModel | BaseDecisionModel):
            models = [models]
        self._names: set[str] = set()
        self._instances: list[object] = []
        for model in models:
            if isinstance(model, str):
                self._names.add(model)
            elif isinstance(model, BaseLanguageModel | BaseDecisionModel):
                self._instances.append(unconcealed(model))
            else:
                kind = type(model).__name__
                raise TypeError(f"trusted_models takes models or their names, got {kind}.")
        self._descriptions = list(map(description_of, self._instances))

    def include(self, model: object) -> bool:
        """Whether a model that we are about to call is trusted."""
        if isinstance(model, RunnableBinding):
            model = model.bound
        if any(unconcealed(model) is instance for instance in self._instances):
            return True
        return bool(self._names) and self._is_named(*name_of_model(model))

    def made(self, call: ModelCall) -> bool:
        """Whether a call that we only hear of is a trusted model's."""
        if call.serialized:
            is_listed = any(call.serialized is known for known in self._descriptions)
        else:  # A decision model reports nothing but its name.
            deciders = [model for model in self._instances if isinstance(model, BaseDecisionModel)]
            is_listed = (call.provider, call.model) in map(name_of_model, deciders)
        return is_listed or self._is_named(call.provider, call.model)

    def _is_named(self, provider: str | None, name: str | None) -> bool:
        return name in self._names or f"{provider}:{name}" in self._names
