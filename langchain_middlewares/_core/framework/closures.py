"""`create_agent` chains wrap hooks in closures, whose variables can be read and replaced."""

from types import CellType, FunctionType

FACTORY = "langchain.agents.factory"


def factory_cell(function: object, variable: str) -> CellType | None:
    """Return where a function that `create_agent` made keeps one of its outer variables."""
    if not isinstance(function, FunctionType) or function.__module__ != FACTORY:
        return None
    names = function.__code__.co_freevars
    if function.__closure__ is None or variable not in names:
        return None
    return function.__closure__[names.index(variable)]
