"""Test doubles and conformance checks for any middleware."""

from langchain_middlewares.testing.scripted_model import ModelCall, ScriptedModel, tool_call

__all__ = ["ModelCall", "ScriptedModel", "tool_call"]
