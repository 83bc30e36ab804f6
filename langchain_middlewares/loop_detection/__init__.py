"""Noticing an agent that goes round in circles."""

from langchain_middlewares.loop_detection.middleware import (
    LoopDetectedError,
    LoopDetectionMiddleware,
)

__all__ = ["LoopDetectedError", "LoopDetectionMiddleware"]
