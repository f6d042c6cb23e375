"""Keeps the solution at rest between requests, and pauses the clocks only while it is.

A request has four moments. `begin` pauses the clocks for the encoding. `start` resumes them, and
then the solution. `stop` pauses them once the reply is there, and stops the solution unless it is
all asleep. `end` resumes them after the decoding. Whatever the solution runs outside `start` to
`stop` is added to them. Checking and waking the solution takes the evaluator's own CPU time between
those two. That is left out as well, but only as far as the solution's CPU time leaves room for it.
"""

from __future__ import annotations

import _thread
import os
from time import monotonic_ns, thread_time_ns

from ..sockets import LAG, THREADS
from .clocks import PausableClock, replace_wall_clocks
from .ledger import Ledger, seal_share
from .processes import SolutionProcesses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .processes import Sample
    from .switch import Switch

# Limits the CPU time that is left out from the sending of a request until `stop`.
_MAX_WAKING_NS = 200_000
# Looking delays a stop, so a solution that was found busy is stopped at once this many times.
_STOPS_WITHOUT_LOOKING = 8
# A GPU goes on working for a process that is stopped.
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dri")


class Request:
    """Holds what is known of one request in progress."""

    __slots__ = ("began", "cpu", "lag", "own", "own_cpu", "reading", "started", "used", "waking")

    def __init__(self, began: int) -> None:
        self.began = began
        # These are the times in the task's code. The solution reports them, so they only inform.
        self.own = self.own_cpu = 0
        # This is the CPU time of both sides that counts from `start` to `stop`, if it is known.
        self.used: int | None = None
        # These are the clock's lag and last reading at `begin`, and the moment of `start`.
        self.lag = self.reading = self.started = 0
        # These are the thread's CPU time at the last moment, and the part to leave out at `end`.
        self.cpu, self.waking = thread_time_ns(), 0

    def cpu_used(self) -> int:
        """Returns the thread's CPU time since the last moment."""
        earlier, self.cpu = self.cpu, thread_time_ns()
        return self.cpu - earlier


class CallTimer:
    """Times the requests of one of the evaluator's processes, in a timed task."""

    def __init__(self, clock: PausableClock, ledger: str, uid: int, supervisor: int | None) -> None:
        self._clock, self._ledger_path, self._uid, self._supervisor = clock, ledger, uid, supervisor
        self._ledger: Ledger | None = None
        self._start_process()
        os.register_at_fork(after_in_child=self._start_process)

    def _start_process(self) -> None:
        if self._ledger is not None:
            self._ledger.close()
        self._ledger = None
        self._clock.resume(None, 0)
        self._lock = _thread.RLock()
        self._requests: set[Request] = set()
        self._switch: Switch | None = None
        self._processes: SolutionProcesses | None = None
        self._notes: memoryview | None = None
        self._is_stopped = self._stays_running = False
        # A solution that has once run between calls is stopped after each, even if it is asleep.
        self._is_restless = False
        self._stops_to_come = 0
        # These are the last sample, and the solution's running time that the clocks have missed.
        self._last: Sample | None = None
        self._owed = 0
        # This is the part of that time which lies in the present pause.
        self._owed_in_pause = 0
        # This is the exact sample from before the present call, if it is the only call.
        self._rest_before: Sample | None = None

    def install(self) -> None:
        replace_wall_clocks(self._clock.read)

    def control(self, switch: Switch, worker: int, notes: memoryview) -> None:
        """Takes control of a new worker, which is running and reads the clocks' lag in `notes`."""
        processes = SolutionProcesses(self._uid, worker, self._supervisor)
        can_pause = processes.are_visible() and not any(map(os.path.exists, _GPU_DEVICES))
        with self._lock:
            self._switch, self._notes, self._is_stopped, self._last = switch, notes, False, None
            self._processes = processes if can_pause else None

    def seal_share(self) -> float | None:
        return seal_share(self._ledger_path, self._clock.last_reading)

    def let_run(self, *, for_good: bool) -> None:
        """Continues the solution, because the evaluator may be about to reach it in another way."""
        with self._lock:
            self._stays_running |= for_good
            self._open_ledger().note_other_work()
            self._run(monotonic_ns())

    def begin(self, request: Request) -> None:
        with self._lock:
            request.lag, request.reading = self._clock.lag, self._clock.last_reading
            self._requests.add(request)
            if len(self._requests) > 1 or self._stays_running:
                self._run(monotonic_ns())
                self._open_ledger().enter()
                return
            self._clock.pause(request.began)
            is_alone, was_alone = self._open_ledger().enter()
            processes = self._processes
            if processes is not None and not processes.have_rested(alone=was_alone):
                since = self._last if was_alone else None
                self._is_restless |= since is not None
                if since is None:
                    since = processes.sample()
                    self._owe(request.began, since.moment - request.began)
                self._hold(since, is_alone=is_alone)

    @property
    def is_stopped(self) -> bool:
        return self._is_stopped

    def start(self, request: Request) -> None:
        with self._lock:
            request.started = monotonic_ns()
            self._clock.harness_cpu += request.cpu_used()
            self._run(request.started)
            request.waking = request.cpu_used()

    def stop(self, request: Request, is_plain: bool) -> None:
        """`is_plain` says that the thread has only waited since `start`."""
        waking, request.waking = request.waking + min(request.cpu_used(), _MAX_WAKING_NS), 0
        sample = self._processes.sample() if self._processes else None
        with self._lock:
            self._clock.harness_cpu += waking if is_plain else 0
            if len(self._requests) > 1 or self._stays_running or self._clock.is_paused:
                return
            self._clock.pause(sample.moment if sample else monotonic_ns())
            rest = self._rest_before
            self._hold(sample, is_alone=self._open_ledger().leave())
            used = rest.longest_run(self._last) if rest and self._last else None
            if is_plain and sample and used is not None:
                room = sample.moment + self._owed - request.started - used
                request.waking = max(0, min(waking, room))
                request.used = used + waking - request.waking

    def end(self, request: Request) -> None:
        with self._lock:
            if request not in self._requests:
                return  # A callback has forked, and this is the child.
            clock, moment = self._clock, None
            try:
                if not clock.is_paused:
                    self.stop(request, False)
                # What runs after this check cannot change the reply, and counts for the next call.
                has_run = self._must_count_pause()
                # Another thread that has read the clock meanwhile must not see it go back.
                if not has_run and clock.last_reading < request.started:
                    self._owed -= request.waking
                self._record(request, has_run)
                clock.harness_cpu += request.cpu_used()
                moment = None if has_run else monotonic_ns()
            finally:
                self._requests.discard(request)
                self._resume(moment)

    def _hold(self, since: Sample | None, *, is_alone: bool) -> None:
        """Brings the solution to rest, and owes the clocks whatever it has run after `since`."""
        processes, self._last = self._processes, None
        if processes is None or since is None or not is_alone:
            self._stop_solution()
            if processes is not None:
                processes.expect_running()
            return
        # Stopping would wake each idle thread of a BLAS library twice, at the solution's cost.
        has_threads = self._notes is not None and self._notes[THREADS] > 0
        if self._is_restless or has_threads or self._stops_to_come:
            self._stop_solution()
            self._stops_to_come = max(0, self._stops_to_come - 1)
        elif not processes.may_stay_asleep():
            self._stop_solution()
            self._stops_to_come = _STOPS_WITHOUT_LOOKING
        run, self._last = processes.settle(since, self._stop_solution)
        self._owe(since.moment, run)

    def _owe(self, since: int, run: int) -> None:
        """Notes that the solution has run for at most `run` after the moment `since`."""
        self._owed += run
        self._owed_in_pause += max(0, run - max(0, self._clock.paused_at - since))

    def _must_count_pause(self) -> bool:
        """Returns whether the whole pause counts, in which case nothing more is owed for it."""
        has_run = self._processes is None or self._processes.have_run()
        if has_run:
            self._owed, self._owed_in_pause = self._owed - self._owed_in_pause, 0
        return has_run

    def _resume(self, moment: int | None) -> None:
        self._clock.resume(moment, self._owed)
        self._owed = self._owed_in_pause = 0

    def _stop_solution(self) -> None:
        if self._switch is not None:
            self._is_stopped = True
            self._switch.stop()
            os.sched_yield()

    def _run(self, moment: int) -> None:
        """Resumes the clocks, and then the solution."""
        clock, processes = self._clock, self._processes
        self._rest_before = None
        if clock.is_paused:
            # The check comes after the moment, so that it covers all that is left out.
            has_run = self._must_count_pause()
            self._resume(None if has_run else moment)
            self._rest_before = None if has_run else self._last
        if self._notes is not None:
            self._notes[LAG] = clock.lag
        if self._is_stopped and self._switch is not None:
            self._switch.resume()
            self._is_stopped = False
        if processes is not None:
            processes.expect_running()

    def _record(self, request: Request, has_run: bool) -> None:
        now = monotonic_ns()
        until = now if has_run else min(now, self._clock.paused_at)
        counted = until - request.began - (self._clock.lag - request.lag) + self._owed
        own = min(max(request.own, 0), counted)
        seal = counted - own
        if request.used is not None:
            # So waiting for a core on a busy machine is not put down to the seal.
            seal = min(seal, max(0, request.used - request.own_cpu))
        self._open_ledger().add(request.reading, own + seal, own, now - request.began - counted)

    def _open_ledger(self) -> Ledger:
        if self._ledger is None:
            self._ledger = Ledger(self._ledger_path)
        return self._ledger
