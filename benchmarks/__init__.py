"""Ours beside LangChain's built-ins, in one run: `python -m benchmarks [SUITE ...]`."""
