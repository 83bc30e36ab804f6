"""Read a hook's source, for the branches that the stub agent does not set off."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from langchain_middlewares._core.hooks.pairing import NODE_HOOKS, Hook
from langchain_middlewares.testing.recording import AnyMiddleware, own_forms


def written_updates(middleware: AnyMiddleware) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each node hook with each dict literal that it returns. Computed values are `None`."""
    for hook in NODE_HOOKS:
        for form in own_forms(middleware, hook).values():
            for literal in _returned_dicts(_as_written(form)):
                yield (
                    hook,
                    {
                        key.value: value.value if isinstance(value, ast.Constant) else None
                        for key, value in zip(literal.keys, literal.values, strict=True)
                        if isinstance(key, ast.Constant) and isinstance(key.value, str)
                    },
                )


def _as_written(form: Hook) -> Any:
    """The hook decorators, ours and LangChain's, close over the user's function as `func`."""
    form = inspect.unwrap(form)
    if inspect.isfunction(form) and "func" in form.__code__.co_freevars:
        return inspect.getclosurevars(form).nonlocals["func"]
    return form


def _returned_dicts(function: Any) -> Iterator[ast.Dict]:
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    except OSError, SyntaxError, TypeError, ValueError:
        return  # No source to read: the runs are the only evidence.
    if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        yield from _dicts_in(definition, returned=False)


def _dicts_in(node: ast.AST, *, returned: bool) -> Iterator[ast.Dict]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Dict) and returned:
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            still = returned and isinstance(child, ast.IfExp)
            yield from _dicts_in(child, returned=still or isinstance(child, ast.Return))
