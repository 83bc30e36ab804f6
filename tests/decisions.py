"""A decision model for LangChain's router and auto mode."""

from langchain_core.decisions import BaseDecisionModel, ClassifierResponse


class ScriptedDecisions(BaseDecisionModel):
    """Finds nothing risky, picks the first choice, and keeps what it was shown."""

    seen: list = []  # noqa: RUF012  Pydantic copies it.

    @property
    def _provider(self):
        return "scripted"

    def _classify(self, state, questions):
        self.seen.append(state)
        answers = {}
        for key, question in questions.items():
            if question.type == "choice":
                first = next(iter(question.criteria))
                odds = {"probabilities": {first: 1.0}, "confidence": 1.0}
                answers[key] = {"type": "choice", "choice": first, **odds}
            else:
                answers[key] = {"type": "noul", "noul": 0.0}
        usage = {"input_tokens": 6, "output_tokens": 1, "total_tokens": 7}
        return ClassifierResponse(model=self.model, answers=answers, usage=usage)
