"""A circuit breaker for each model that has been failing."""

import threading
import time
from dataclasses import dataclass

_MAX_MODELS = 64


@dataclass
class _Outage:
    model: object  # Held so that its id cannot pass to another model.
    failures: int = 0
    probe_at: float = 0.0


class Breaker:
    """Skips a model after `threshold` outages in a row, with one probe each `cooldown`."""

    def __init__(self, threshold: int | None, cooldown: float) -> None:
        self._threshold, self._cooldown = threshold, cooldown
        self._outages: dict[int, _Outage] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        """A copy starts afresh: it has other models, and a lock cannot be copied."""
        return Breaker, (self._threshold, self._cooldown)

    def allows(self, model: object) -> bool:
        """Whether to try `model` now. Of many callers, only one gets to probe."""
        outage = self._outages.get(id(model))
        if outage is None or self._threshold is None or outage.failures < self._threshold:
            return True
        with self._lock:
            if time.monotonic() < outage.probe_at:
                return False
            outage.probe_at = time.monotonic() + self._cooldown
            return True

    def succeeded(self, model: object) -> None:
        """Close the circuit."""
        if id(model) in self._outages:
            with self._lock:
                self._outages.pop(id(model), None)

    def failed(self, model: object) -> bool:
        """Note an outage, and say whether it opened the circuit."""
        with self._lock:
            outage = self._outages.pop(id(model), None) or _Outage(model)
            self._outages[id(model)] = outage
            if len(self._outages) > _MAX_MODELS:
                del self._outages[next(iter(self._outages))]
            outage.failures += 1
            outage.probe_at = time.monotonic() + self._cooldown
            return outage.failures == self._threshold
