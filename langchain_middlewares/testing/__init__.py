"""Test doubles and conformance checks for any middleware."""

from langchain_middlewares.testing.conformance import (
    CheckResult,
    MiddlewareConformance,
    Report,
    check_middleware,
)
from langchain_middlewares.testing.declarations import Declarations
from langchain_middlewares.testing.scripted_model import ModelCall, ScriptedModel, tool_call

__all__ = [
    "CheckResult",
    "Declarations",
    "MiddlewareConformance",
    "ModelCall",
    "Report",
    "ScriptedModel",
    "check_middleware",
    "tool_call",
]
