"""Each middleware by itself, beside its namesake."""

from benchmarks.tables import header, row
from benchmarks.workload import Case, side_model
from langchain_middlewares.testing import ScriptedModel, tool_call


def selector():
    return ScriptedModel(lambda c: tool_call(c.tool_names[0], tools=["fetch"]), count_tokens=None)


def summarization(trigger):
    return lambda m: m.SummarizationMiddleware(side_model(), trigger=("tokens", trigger))


def clearing(trigger):
    return lambda m: m.ContextEditingMiddleware(edits=[m.ClearToolUsesEdit(trigger=trigger)])


MIDDLEWARES = {
    "Approvals": lambda m: m.HumanInTheLoopMiddleware({"refund": True}),
    "Model call limit": lambda m: m.ModelCallLimitMiddleware(run_limit=1000),
    "Tool call limit": lambda m: m.ToolCallLimitMiddleware(run_limit=1000),
    "Model retry": lambda m: m.ModelRetryMiddleware(),
    "Tool retry": lambda m: m.ToolRetryMiddleware(),
    "Model fallback": lambda m: m.ModelFallbackMiddleware(side_model()),
    "PII, email": lambda m: m.PIIMiddleware("email", apply_to_tool_results=True),
    "Summarization, idle": summarization(100_000),
    "Summarization, firing": summarization(16_000),
    "Context editing, idle": clearing(100_000),
    "Context editing, firing": clearing(8000),
    "To-do list": lambda m: m.TodoListMiddleware(),
    "Tool selector": lambda m: m.LLMToolSelectorMiddleware(model=selector(), max_tools=1),
    "Tool emulator": lambda m: m.LLMToolEmulator(model=side_model("In transit.")),
}
OURS_ONLY = {
    "Budget": lambda m: m.BudgetMiddleware(run_tokens=10**9),
    "Loop detection": lambda m: m.LoopDetectionMiddleware(),
}


def main():
    header("ms added a round", "`invoke`: built-in", "ours", "`ainvoke`: built-in", "ours")
    for name, make in (MIDDLEWARES | OURS_ONLY).items():
        cells = []
        for mode in ("invoke", "ainvoke"):
            case = Case(name, lambda package, _, make=make: [make(package)], mode=mode, repeats=7)
            bare, *others = (cost.milliseconds for cost in case.compare(name in MIDDLEWARES))
            cells += ["", *(time - bare for time in others)][-2:]
        row(name, *cells)


if __name__ == "__main__":
    main()
