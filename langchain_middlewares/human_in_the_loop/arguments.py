"""Checking the arguments that a reviewer typed."""

import json
import re
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, ValidationError

from langchain_middlewares._core.schemas import describe, schema_errors
from langchain_middlewares._core.tool_names import Tool

# Approval forms send numbers and flags as text, and tools convert them.
_TYPED_AS_TEXT = re.compile(r" *(-?(0|[1-9]\d*)(\.\d+)?|true|false) *", re.IGNORECASE | re.ASCII)


def schema_of(tool: Tool) -> dict[str, Any]:
    """Return the JSON schema of the arguments, as the model sees it."""
    schema: dict[str, Any] = convert_to_openai_tool(tool).get("function", {}).get("parameters", {})
    return schema


def schema_problems(args: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    """Say what is wrong with `args` by their JSON schema."""
    problems = [describe(error) for error in schema_errors(_converted(args, schema), schema)]
    known = schema.get("properties")
    if known and not schema.get("additionalProperties"):
        # A tool would ignore a misspelt name, and run with that argument's default.
        problems += [f"{name}: not one of {list(known)}" for name in args if name not in known]
    return problems


def _converted(args: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """Return `args` as the tool will read them, so that the schema's bounds apply to text too."""
    converted: Any = deepcopy(args)
    for error in schema_errors(args, schema):
        typed = isinstance(error.instance, str) and _TYPED_AS_TEXT.fullmatch(error.instance)
        if typed and error.validator in ("type", "anyOf", "oneOf"):
            *parents, last = error.path
            reduce(getitem, parents, converted)[last] = json.loads(typed[0].lower())
    return dict(converted)


def tool_problems(args: dict[str, Any], tool: BaseTool | None) -> list[str]:
    """Say what the tool's own validators find wrong with `args`."""
    if tool and isinstance(tool.args_schema, type) and issubclass(tool.args_schema, BaseModel):
        try:
            tool.args_schema.model_validate(args)
        except ValidationError as failure:
            return [
                f"{'.'.join(map(str, error['loc'])) or 'args'}: {error['msg']}"
                for error in failure.errors()
                if not error["loc"] or error["loc"][0] in tool.args  # Injected ones come later.
            ]
    return []
