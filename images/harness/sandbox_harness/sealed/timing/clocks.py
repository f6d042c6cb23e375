"""Replaces the clocks of `time` with ones that can pause, and that include the solution's work."""

from __future__ import annotations

import os
import resource
import time
from time import clock_gettime_ns, monotonic_ns

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_NEVER = 1 << 63


class Clock:
    """Replaces a function of `time`. Like a built-in, it does not become a method in a class."""

    def __init__(self, name: str, read: Callable[..., float]) -> None:
        self.__module__, self.__name__, self.__qualname__ = "time", name, name
        self._read = read

    def __call__(self, *arguments: object) -> float:
        return self._read(*arguments)

    def __reduce__(self) -> str:
        return self.__name__


def _replace(name: str, read_ns: Callable[..., int]) -> None:
    setattr(time, name, Clock(name, lambda *arguments: read_ns(*arguments) / 1e9))
    setattr(time, name + "_ns", Clock(name + "_ns", read_ns))


def _replace_by_number(numbers: tuple[int, ...], read_ns: Callable[[int], int]) -> None:
    """Has `clock_gettime` read these clocks with `read_ns`."""
    others = time.clock_gettime_ns
    _replace("clock_gettime", lambda n: read_ns(n) if n in numbers else others(n))


def _offset_of(number: int) -> int:
    """Returns how far a clock is ahead of the monotonic one. A delay can only raise a reading."""
    return min(-monotonic_ns() + clock_gettime_ns(number) for _ in range(5))


def replace_wall_clocks(read_ns: Callable[[], int]) -> None:
    """Makes `read_ns` the monotonic clock, and has the other wall clocks lag as much as it does."""
    offsets = {n: _offset_of(n) for n in (time.CLOCK_MONOTONIC_RAW, time.CLOCK_REALTIME)}
    offsets[time.CLOCK_MONOTONIC] = 0
    _replace("perf_counter", read_ns)
    _replace("monotonic", read_ns)
    _replace("time", lambda: read_ns() + offsets[time.CLOCK_REALTIME])
    _replace_by_number(tuple(offsets), lambda number: read_ns() + offsets[number])


def cpu_clock_of(pid: int) -> int:
    """Returns the number of the clock for a process's CPU time, which any user may read."""
    return ~pid << 3 | 2


class PausableClock:
    """Tells the monotonic time, less the pauses. All values are in nanoseconds."""

    def __init__(self) -> None:
        # Holds the sum of the earlier pauses, and the true time at which the present one began.
        self._state = (0, _NEVER)
        # This is the CPU time that the harness has used for timed calls.
        self.harness_cpu = 0
        # This is the true time of the evaluator's last reading, or 0 if it has made none.
        self.last_reading = 0
        self._highest = 0

    @property
    def lag(self) -> int:
        return self._state[0]

    @property
    def paused_at(self) -> int:
        return self._state[1]

    @property
    def is_paused(self) -> bool:
        return self._state[1] != _NEVER

    def read(self) -> int:
        while True:
            lag, paused_at = state = self._state
            now = self.last_reading = monotonic_ns()
            if state is self._state:
                # Another thread may pause the clock at a moment that this one has already passed.
                shown = (now if now < paused_at else paused_at) - lag
                shown = self._highest = shown if shown > self._highest else self._highest
                return shown

    def pause(self, moment: int) -> None:
        """Pauses from `moment` on, or from a later reading that another thread has made."""
        self._state = (self._state[0], max(moment, self.last_reading))

    def resume(self, moment: int | None, added: int) -> None:
        """Leaves out the pause until `moment`, or none of it, and then jumps ahead by `added`."""
        lag, paused_at = self._state
        left_out = 0 if moment is None else max(0, moment - paused_at)
        self._state = (lag + left_out - added, _NEVER)


class CpuClocks:
    """Adds the worker's CPU time to this process's, which is where it would be with no seal."""

    def __init__(self, wall: PausableClock) -> None:
        self._wall = wall
        self._start_process()
        os.register_at_fork(after_in_child=self._start_process)

    def _start_process(self) -> None:
        self._worker: int | None = None
        self._of_earlier_workers = self._of_worker = self._wall.harness_cpu = 0

    def follow(self, pid: int) -> None:
        """Counts the time of a new worker from now on."""
        self._worker = cpu_clock_of(pid)
        self._of_earlier_workers += self._of_worker
        self._of_worker = 0

    def install(self) -> None:
        getrusage, times = resource.getrusage, os.times

        def read(number: int) -> int:
            self._wall.read()
            return clock_gettime_ns(number) + self._added()

        def with_user_time(own: Any) -> Any:
            self._wall.read()
            return type(own)((own[0] + self._added() / 1e9, *own[1:]))

        def new_getrusage(who: int, /) -> Any:
            usage = getrusage(who)
            return usage if who == resource.RUSAGE_CHILDREN else with_user_time(usage)

        _replace("process_time", lambda: read(time.CLOCK_PROCESS_CPUTIME_ID))
        _replace("thread_time", lambda: read(time.CLOCK_THREAD_CPUTIME_ID))
        _replace_by_number((time.CLOCK_PROCESS_CPUTIME_ID, time.CLOCK_THREAD_CPUTIME_ID), read)
        vars(resource).update(getrusage=new_getrusage)
        vars(os).update(times=lambda: with_user_time(times()))

    def _added(self) -> int:
        if self._worker is not None:
            try:
                self._of_worker = max(self._of_worker, clock_gettime_ns(self._worker))
            except OSError:
                self._worker = None
        return self._of_earlier_workers + self._of_worker - self._wall.harness_cpu
