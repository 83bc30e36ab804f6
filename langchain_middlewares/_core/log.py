"""One log record for each intervention."""

import logging

logger = logging.getLogger("langchain_middlewares")


def record(middleware: str, event: str, level: int = logging.INFO, **facts: object) -> None:
    """Log an event. `facts` are names, counts and types: never message text or a value."""
    if logger.isEnabledFor(level):
        details = "".join(f" {key}={value}" for key, value in facts.items())
        extra = {"middleware": middleware, "event": event, "facts": facts}
        logger.log(level, "%s: %s%s", middleware, event, details, extra=extra)
