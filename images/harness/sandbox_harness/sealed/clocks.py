"""Subtracts the seal's overhead at the two ends of an interval that the evaluator times.

The clocks still give the true time, so deadlines hold. Only the difference of two readings is
shortened: by the encoding before the first call between them, and by the work after the last call's
result. Everything in between counts, because there the solution has an input and still owes a
result.
"""

from __future__ import annotations

import os
import time
from time import perf_counter, thread_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Limits the overhead that is subtracted after a result, as does the time counted for the call.
# The solution can prolong that work, and could use the time for a later call.
MAX_TAIL_SECONDS = 0.001


class _Gap:
    """Represents the time between two calls, with the overhead on either side of it.

    `tail` is the overhead after the earlier call's result, and `lead` is that before the later
    call's input was sent. Both are in seconds.
    """

    __slots__ = ("lead", "tail")

    def __init__(self, tail: float, lead: list[float]) -> None:
        self.tail = tail
        # The list stays empty until the next call has ended.
        self.lead = lead


class Stopwatch:
    """Records the moments of one call, all on the evaluator's side."""

    __slots__ = ("_began", "_decoding", "_lead", "_received", "_sent", "_tail_ends")

    def __init__(self) -> None:
        # Uses CPU time, because a solution could stretch the wall time by loading the cores.
        self._began = thread_time()
        self._lead = self._sent = self._received = self._decoding = self._tail_ends = 0.0

    def sending(self) -> None:
        """Marks the moment before the first byte of the input is sent."""
        self._lead = thread_time() - self._began
        self._sent = perf_counter()

    def received(self) -> None:
        """Marks the moment when the result is in this process's own memory."""
        self._received = perf_counter()

    def decoded(self) -> None:
        """Marks the moment when the result has been decoded."""
        self._decoding = perf_counter() - self._received

    def unchanged(self) -> None:
        """Records that no argument changed, so that the work after the result is overhead."""
        # Looking for changes and freeing the values is about as much work as making them.
        allowance = self._decoding + 3 * (self._lead + self._decoding)
        self._tail_ends = self._received + min(
            allowance, self._received - self._sent, MAX_TAIL_SECONDS
        )

    def overhead(self) -> tuple[float, float]:
        """Returns the seconds to subtract before the call's input and after its result."""
        return self._lead, max(0.0, min(perf_counter(), self._tail_ends) - self._received)


class CallTracker:
    """Tracks the calls in progress, and the overhead around each gap between calls."""

    def __init__(self) -> None:
        self._start_process()
        os.register_at_fork(
            after_in_parent=lambda: self._calls.append(None), after_in_child=self._start_process
        )

    def _start_process(self) -> None:
        self._last = _Gap(0.0, [])
        # The gap is None while the solution may be working for any thread, callback or child.
        self.gap: _Gap | None = self._last
        self._calls: list[Stopwatch | None] = []
        self._calls_overlap = False

    def install(self) -> None:
        """Replaces the clocks of `time` with ones whose readings remember their gap."""
        for name in ("perf_counter", "monotonic", "time"):
            setattr(time, name, Clock(name, _Seconds, self))
            setattr(time, name + "_ns", Clock(name + "_ns", _Nanoseconds, self))

    def begin(self) -> Stopwatch:
        stopwatch = Stopwatch()
        self._calls.append(stopwatch)
        self.gap = None
        if len(self._calls) > 1:
            self._calls_overlap = True
        return stopwatch

    def end(self, stopwatch: Stopwatch, *, gave_input: bool) -> None:
        if stopwatch not in self._calls:
            return  # A callback has forked, and this is the child.
        self._calls.remove(stopwatch)
        if self._calls:
            return
        lead, tail = (0.0, 0.0) if self._calls_overlap else stopwatch.overhead()
        if gave_input or self._calls_overlap:
            self._last.lead.append(lead)
            self._last = _Gap(tail, [])
        else:
            # In `program.solve(problem)`, the call is still the first to bring an input.
            self._last = _Gap(0.0, self._last.lead)
        self._calls_overlap = False
        self.gap = self._last


class Clock:
    """Replaces a function of `time`. Like a built-in, it does not become a method in a class."""

    def __init__(self, name: str, reading: Any, tracker: CallTracker) -> None:
        self.__module__, self.__name__, self.__qualname__ = "time", name, name
        self._read, self._reading, self._tracker = getattr(time, name), reading, tracker

    def __call__(self) -> Any:
        gap = self._tracker.gap
        now = self._read()
        if gap is None or gap is not self._tracker.gap:
            return now
        reading = self._reading(now)
        reading.gap = gap
        return reading

    def __reduce__(self) -> str:
        return self.__name__


def _overhead_between(later: Any, earlier: Any) -> float:
    """Returns the seconds to subtract from the difference of two readings."""
    if type(earlier) is not type(later):
        return 0.0
    first, last = getattr(earlier, "gap", None), getattr(later, "gap", None)
    if first is None or last is None or first.lead is last.lead:
        return 0.0
    return float(sum(first.lead) + last.tail)


class _Seconds(float):
    __slots__ = ("gap",)

    def __sub__(self, other: float) -> float:
        elapsed = float.__sub__(self, other)
        overhead = _overhead_between(self, other)
        return elapsed - overhead if overhead and elapsed > overhead else elapsed

    def __reduce__(self) -> Any:
        return float, (float(self),)


class _Nanoseconds(int):
    def __sub__(self, other: int) -> int:
        elapsed = int.__sub__(self, other)
        overhead = int(_overhead_between(self, other) * 1e9)
        return elapsed - overhead if overhead and elapsed > overhead else elapsed

    def __reduce__(self) -> Any:
        return int, (int(self),)
