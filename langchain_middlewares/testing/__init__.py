"""Test doubles, conformance checks and a hook trace, for any middleware."""

from langchain_middlewares.testing.conformance import (
    CheckResult,
    MiddlewareConformance,
    Report,
    check_middleware,
)
from langchain_middlewares.testing.declarations import Declarations
from langchain_middlewares.testing.scripted_model import ModelCall, ScriptedModel, tool_call
from langchain_middlewares.testing.trace import HookTrace

__all__ = [
    "CheckResult",
    "Declarations",
    "HookTrace",
    "MiddlewareConformance",
    "ModelCall",
    "Report",
    "ScriptedModel",
    "check_middleware",
    "tool_call",
]
