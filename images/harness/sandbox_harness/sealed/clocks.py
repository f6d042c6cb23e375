"""Takes the seal's work at the two ends of a timed stretch out of the evaluator's measurement.

The clocks stay true, so deadlines do too. Only the difference of two readings is shortened: by the
encoding before its first call, and by what follows the result of its last. All between counts,
because there the solution has an input and a result still to give.
"""

from __future__ import annotations

import os
import time
from time import perf_counter, thread_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The solution has a say in how long the work after its result takes, and could use that time for
# a later call. So no more is taken out than this, or than was counted for the call.
MAX_TAIL_SECONDS = 0.001


class _Gap:
    """The time between two calls, with the seconds to take out before and after it."""

    __slots__ = ("lead", "tail")

    def __init__(self, tail: float, lead: list[float]) -> None:
        self.tail = tail
        # Empty until the next call has ended.
        self.lead = lead


class Stopwatch:
    """The moments of one call, all taken on the evaluator's side."""

    __slots__ = ("_began", "_fixed", "_lead", "_own", "_sent", "_tail_ends")

    def __init__(self) -> None:
        # Not the wall clock: by crowding the cores, a solution could stretch that.
        self._began = thread_time()
        self._lead = self._sent = self._fixed = self._own = self._tail_ends = 0.0

    def sending(self) -> None:
        """No byte of the input has left yet."""
        self._lead = thread_time() - self._began
        self._sent = perf_counter()

    def received(self) -> None:
        """The result lies in this process's own memory."""
        self._fixed = perf_counter()

    def decoded(self) -> None:
        self._own = perf_counter() - self._fixed

    def unchanged(self) -> None:
        """No argument was changed, so the result was the whole output."""
        # Looking for changes and freeing the values is about as much work as making them.
        allowance = self._own + 3 * (self._lead + self._own)
        self._tail_ends = self._fixed + min(allowance, self._fixed - self._sent, MAX_TAIL_SECONDS)

    def credits(self) -> tuple[float, float]:
        return self._lead, max(0.0, min(perf_counter(), self._tail_ends) - self._fixed)


class Ledger:
    def __init__(self) -> None:
        self._start_process()
        os.register_at_fork(
            after_in_parent=lambda: self._calls.append(None), after_in_child=self._start_process
        )

    def _start_process(self) -> None:
        self._last = _Gap(0.0, [])
        # None while the solution may be at work for anyone: a thread, a callback or a child.
        self.gap: _Gap | None = self._last
        self._calls: list[Stopwatch | None] = []
        self._is_crowded = False

    def install(self) -> None:
        for name in ("perf_counter", "monotonic", "time"):
            setattr(time, name, Clock(name, _Seconds, self))
            setattr(time, name + "_ns", Clock(name + "_ns", _Nanoseconds, self))

    def begin(self) -> Stopwatch:
        stopwatch = Stopwatch()
        self._calls.append(stopwatch)
        self.gap = None
        if len(self._calls) > 1:
            self._is_crowded = True
        return stopwatch

    def end(self, stopwatch: Stopwatch, *, gave_input: bool) -> None:
        if stopwatch not in self._calls:
            return  # A callback has forked, and this is the child.
        self._calls.remove(stopwatch)
        if self._calls:
            return
        lead, tail = (0.0, 0.0) if self._is_crowded else stopwatch.credits()
        if gave_input or self._is_crowded:
            self._last.lead.append(lead)
            self._last = _Gap(tail, [])
        else:
            # In `program.solve(problem)`, the call is still the first to bring an input.
            self._last = _Gap(0.0, self._last.lead)
        self._is_crowded = False
        self.gap = self._last


class Clock:
    """Stands for a function of `time`, and like one does not become a method in a class."""

    def __init__(self, name: str, reading: Any, ledger: Ledger) -> None:
        self.__module__, self.__name__, self.__qualname__ = "time", name, name
        self._read, self._reading, self._ledger = getattr(time, name), reading, ledger

    def __call__(self) -> Any:
        gap = self._ledger.gap
        now = self._read()
        if gap is None or gap is not self._ledger.gap:
            return now
        reading = self._reading(now)
        reading.gap = gap
        return reading

    def __reduce__(self) -> str:
        return self.__name__


def _credit(later: Any, earlier: Any) -> float:
    if type(earlier) is not type(later):
        return 0.0
    first, last = getattr(earlier, "gap", None), getattr(later, "gap", None)
    if first is None or last is None or first.lead is last.lead:
        return 0.0
    return float(sum(first.lead) + last.tail)


class _Seconds(float):
    __slots__ = ("gap",)

    def __sub__(self, other: float) -> float:
        passed = float.__sub__(self, other)
        credit = _credit(self, other)
        return passed - credit if credit and passed > credit else passed

    def __reduce__(self) -> Any:
        return float, (float(self),)


class _Nanoseconds(int):
    def __sub__(self, other: int) -> int:
        passed = int.__sub__(self, other)
        credit = int(_credit(self, other) * 1e9)
        return passed - credit if credit and passed > credit else passed

    def __reduce__(self) -> Any:
        return int, (int(self),)
