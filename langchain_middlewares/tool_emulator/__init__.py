"""Have a model make up tool results, so that an agent can be tried without side effects."""

from langchain_middlewares.tool_emulator.middleware import LLMToolEmulator

LLMToolEmulatorMiddleware = LLMToolEmulator

__all__ = ["LLMToolEmulator", "LLMToolEmulatorMiddleware"]
