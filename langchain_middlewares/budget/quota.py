"""An allowance for each user or tenant over a time window, shared by all their threads."""

import asyncio
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from langchain_middlewares._core.by_context import (
    ByContext,
    check_option,
    count_for,
    from_context,
    number_for,
)
from langchain_middlewares._core.failures import GuardError, MisconfiguredError
from langchain_middlewares._core.options import check_count, check_number
from langchain_middlewares.budget.spend import Spend

_PATIENCE = 5  # Seconds.
_ANY_SIZE = 2**53
_MICRO = 1_000_000  # The store counts whole numbers.


class QuotaUnavailableError(GuardError):
    """The quota's store cannot be reached, so nothing more may be spent."""


class _Debts:
    """Amounts that have yet to reach the store, by counter."""

    def __init__(self) -> None:
        self.amounts: Counter[tuple[str, ...]] = Counter()
        self._counting, self._settling = threading.Lock(), threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        """A copy owes nothing, and a lock cannot be copied."""
        return _Debts, ()

    def add(self, counter: tuple[str, ...], amount: int) -> None:
        with self._counting:
            self.amounts[counter] += amount
            if not self.amounts[counter]:
                del self.amounts[counter]

    def settle(self, pay: Callable[[tuple[str, ...], int], None]) -> None:
        if not self.amounts:
            return
        if not self._settling.acquire(timeout=_PATIENCE):
            raise TimeoutError
        try:
            for counter, amount in dict(self.amounts).items():
                pay(counter, amount)
                self.add(counter, -amount)
        finally:
            self._settling.release()


class Quota:
    """Tokens or US dollars that one key may spend in a window, which starts at its first call.

    Args:
        key: The field of the runtime context that names the user or tenant, or a function from
            the context to that name.
        tokens: Tokens allowed in a window, or a function from the context to that.
        cost: Dollars allowed in a window, or such a function.
        per: The window, such as `"minute"`, `"6 hours"`, `"day"` or `"month"`.
        storage: A `limits` storage URI. The default counts in this object alone; use
            `"redis://host:6379"` across workers.
        name: Quotas of one name, size and window in one store share their counts.
    """

    def __init__(
        self,
        *,
        key: str | Callable[[Any], object],
        tokens: ByContext[int | None] = None,
        cost: ByContext[float | None] = None,
        per: str = "day",
        storage: str = "memory://",
        name: str | None = None,
    ) -> None:
        from limits import parse
        from limits.storage import storage_from_string
        from limits.strategies import FixedWindowRateLimiter

        if tokens is None and cost is None:
            raise ValueError("A quota needs tokens, cost or both.")
        if not isinstance(key, str) and not callable(key):
            raise TypeError(f"key must be a field name or a function, got {key!r}")
        check_option("tokens", tokens, partial(check_count, minimum=1))
        check_option("cost", cost, partial(check_number, minimum=1 / _MICRO))
        self.key, self.tokens, self.cost, self.per = key, tokens, cost, per
        self.name = name or (key if isinstance(key, str) else "quota")
        sizes = {"tokens": _counter_size(tokens, 1), "cost": _counter_size(cost, _MICRO)}
        try:
            self._windows = {unit: parse(f"{n}/{per}") for unit, n in sizes.items() if n}
        except ValueError:
            raise ValueError(
                f"per must be a span such as 'day' or '6 hours', got {per!r}"
            ) from None
        options: dict[str, Any] = {}
        if storage.startswith("redis"):  # It would wait for ever on a server that has gone quiet.
            options["socket_timeout"] = _PATIENCE
        store: Any = storage_from_string(storage, **options)
        self._store = store if storage.startswith("memory") else storage
        self._limiter = FixedWindowRateLimiter(store)
        self._owed = _Debts()

    def limits(self, context: Any) -> dict[str, float]:
        """Return the `"tokens"` and `"cost"` that this context's key may spend in a window."""
        self._owner(context)
        limits = {
            "tokens": count_for(f"The quota {self.name!r}", self.tokens, context),
            "cost": number_for(f"The quota {self.name!r}", self.cost, context),
        }
        return {unit: limit for unit, limit in limits.items() if limit is not None}

    def left(self, context: Any) -> dict[str, float]:
        """Return the `"tokens"` and `"cost"` that this context's key has left in its window."""
        owner, left = self._owner(context), {}
        self._settle()
        for unit, limit in self.limits(context).items():
            window, scale = self._windows[unit], _MICRO if unit == "cost" else 1
            with self._failing_closed():
                used = (
                    window.amount - self._limiter.get_window_stats(window, *owner, unit).remaining
                )
            left[unit] = max(0, round(limit * scale) - used) / scale
        return left

    def charge(self, context: Any, spend: Spend) -> None:
        """Record a spend, even one past the limit."""
        self.owe(context, spend, set())
        self._settle()

    def owe(self, context: Any, spend: Spend, charged: set[object]) -> None:
        """Note a spend, with no I/O, for each counter that is not yet in `charged`."""
        owner = self._owner(context)
        amounts = {"tokens": spend["tokens"], "cost": math.ceil(spend["cost"] * _MICRO)}
        for unit, window in self._windows.items():
            counter = (self._store, window.key_for(*owner, unit))
            if amounts[unit] and counter not in charged:
                charged.add(counter)
                self._owed.add((*owner, unit), amounts[unit])

    @property
    def is_owed(self) -> bool:
        """Whether a spend has yet to reach the store."""
        return bool(self._owed.amounts)

    def try_to_settle(self) -> None:
        """Send the store what is owed. If it is down, that is sent before the next model call."""
        with suppress(QuotaUnavailableError):
            self._settle()

    def settle_soon(self) -> None:
        """Try to settle now, or on a thread if this is an event loop. No cancel can stop that."""
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            self.try_to_settle()
        else:
            loop.run_in_executor(None, self.try_to_settle)

    def _settle(self) -> None:
        def pay(counter: tuple[str, ...], amount: int) -> None:
            self._limiter.hit(self._windows[counter[-1]], *counter, cost=amount)

        with self._failing_closed():
            self._owed.settle(pay)

    def _owner(self, context: Any) -> tuple[str, str]:
        if callable(self.key):
            owner = from_context(f"The key of the quota {self.name!r}", self.key, context)
        elif isinstance(context, Mapping):
            owner = context.get(self.key)
        else:
            owner = getattr(context, self.key, None)
        if owner is None or owner == "":
            raise MisconfiguredError(
                f"The quota {self.name!r} found no key in the runtime context. "
                "Pass context=... to each call, including one that resumes."
            )
        return self.name, str(owner)

    @contextmanager
    def _failing_closed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise QuotaUnavailableError(
                f"The store of the quota {self.name!r} failed with {type(error).__name__}."
            ) from error


def _counter_size(limit: ByContext[float | None], scale: int) -> int:
    """A counter's name holds its size. One that varies gets none, to outlast a change of plan."""
    return _ANY_SIZE if callable(limit) else round((limit or 0) * scale)
