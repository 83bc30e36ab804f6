"""Every use of something that LangChain, LangGraph or LangSmith does not document.

Each has a test of its own in `tests/_core/test_framework.py`, and `pyproject.toml` allows only the
versions that pass them.
"""
