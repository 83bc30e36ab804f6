"""What one search keeps while it runs."""

import time
import unicodedata
from collections import Counter
from dataclasses import dataclass, field


class OutOfTimeError(Exception):
    """The search must stop with what it has. Unlike `TimeoutError`, it is no `OSError`."""


@dataclass
class Search:
    """One search's deadline, and what it leaves out."""

    deadline: float
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of files that could not be searched, by cause."""
    selected: int = 0
    """The number of files that were chosen by name."""
    met_ignored: bool = False
    """Whether an ignore file kept the walk from something."""
    candidates: set[str] | None = None
    """Once ripgrep has run: the files that may match, and the directories above them."""

    def time_left(self) -> float:
        """Return the seconds that remain, or raise `OutOfTimeError`."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTimeError("The search ran out of time. Narrow it with `path`.")
        return left


def nfc(text: str) -> str:
    """Compose letters. macOS saves Korean names decomposed, and people type them composed."""
    return unicodedata.normalize("NFC", text)
