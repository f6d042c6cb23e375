"""Finds out from the kernel whether any process of the solution has run, and for how long.

A process's CPU clock misses the newest slice of a thread that is running. So a reading is exact
only if no thread is running, and otherwise too low.
"""

from __future__ import annotations

import os
from time import clock_gettime_ns, monotonic_ns, sleep

from .clocks import cpu_clock_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Limits the wait for the processes to stop, and for those that the switch does not reach to sleep.
_STOP_WAIT_NS, _SLEEP_WAIT_NS = 1_000_000_000, 2_000_000
# The pid counter cannot come full circle in this time, so a younger list of processes is trusted.
_LIST_LIFE_NS = 10_000_000
# Up to this many threads keep a descriptor open, which makes the check before a call faster.
_MAX_OPEN = 256
# These index the fields of a `stat` file, from the one after the program's name.
_STATE, _GROUP, _THREADS = 0, 2, 17


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 1024)
    finally:
        os.close(descriptor)


def _fields(stat: bytes) -> list[bytes]:
    return stat.rpartition(b")")[2].split(None, _THREADS + 1)


class _KernelFile:
    """Keeps a file of `/proc` open, since opening it costs several times more than reading it."""

    _descriptor: int | None = None

    def __init__(self, path: str, *, keeps_open: bool = True) -> None:
        self._path = path
        if keeps_open:
            self._descriptor = os.open(path, os.O_RDONLY)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._descriptor is not None:
            close(self._descriptor)

    def read(self) -> bytes:
        return _read(self._path) if self._descriptor is None else os.pread(self._descriptor, 512, 0)


class _Process:
    """Watches one process. Its methods raise OSError once the process is gone."""

    def __init__(self, pid: int, threads: list[str], *, keeps_open: bool) -> None:
        paths = [f"/proc/{pid}/task/{thread}/stat" for thread in threads]
        self._stats = [_KernelFile(path, keeps_open=keeps_open) for path in paths]
        self._is_stopped = False

    def group(self) -> int:
        return int(_fields(self._stats[0].read())[_GROUP])

    def is_running(self) -> bool:
        """Returns whether any thread is running, or waiting for a core."""
        states = set(map(_state, self._stats))
        self._is_stopped = states == {b"T"}
        return b"R" in states

    def has_woken(self) -> bool:
        """Does what `is_running` does, but faster, for a process that has not run since that."""
        # SIGCONT wakes every thread of a stopped process.
        return b"R" in map(_state, self._stats[:1] if self._is_stopped else self._stats)

    def is_busy(self) -> bool:
        """Returns True as soon as it finds a running thread, and looks at the first one last."""
        return b"R" in map(_state, reversed(self._stats))


def _state(stat: _KernelFile) -> bytes:
    return stat.read().rpartition(b")")[2][1:2]


class Sample:
    """Holds the CPU time that the known processes had used, at least, by `moment`."""

    __slots__ = ("clocks", "cpu", "moment", "newest_pid")

    def __init__(self, clocks: list[int], newest_pid: int) -> None:
        self.clocks, self.newest_pid = clocks, newest_pid
        self.cpu: int | None
        try:
            self.cpu = sum(map(clock_gettime_ns, clocks))
        except OSError:
            self.cpu = None
        self.moment = monotonic_ns()

    def longest_run(self, end: Sample) -> int | None:
        """Bounds the time in which anything ran from here to `end`, which must be exact."""
        is_comparable = (self.clocks, self.newest_pid) == (end.clocks, end.newest_pid)
        if not is_comparable or self.cpu is None or end.cpu is None:
            return None
        return end.cpu - self.cpu


class SolutionProcesses:
    """Watches every process of the solution's uid except its supervisor, which is trusted."""

    def __init__(self, uid: int, worker: int, supervisor: int | None) -> None:
        self._uid, self._worker, self._supervisor = uid, worker, supervisor
        self._processes: list[_Process] = []
        self._clocks: list[int] = []
        self._newest_pid = self._listed_at = 0
        self._load: _KernelFile | None = None
        # This is an exact sample, since which nothing should have run.
        self._rest: Sample | None = None

    def are_visible(self) -> bool:
        """Returns whether this kernel shows all that is needed."""
        try:
            clock_gettime_ns(cpu_clock_of(self._worker))
            return self._read_newest_pid() > 0 and self._worker in self._find()
        except (OSError, ValueError, IndexError):
            return False

    def sample(self) -> Sample:
        return Sample(self._clocks, self._newest_pid)

    def expect_running(self) -> None:
        self._rest = None

    def have_run(self) -> bool:
        """Returns False only if nothing has run since `settle` succeeded."""
        rest = self._rest
        try:
            if rest is None or any(map(_Process.has_woken, self._processes)):
                return True
            return sum(map(clock_gettime_ns, rest.clocks)) != rest.cpu
        except OSError:
            return True

    def have_rested(self, *, alone: bool) -> bool:
        """Negates `have_run`. If `alone`, no pid that is new can then be the solution's."""
        try:
            newest_pid = self._read_newest_pid()
        except OSError:
            return False
        if self.have_run():
            return False
        if alone and self._rest is not None:
            self._newest_pid = self._rest.newest_pid = newest_pid
        return True

    def may_stay_asleep(self) -> bool:
        """Returns whether no thread of the known processes seems to run."""
        os.sched_yield()
        try:
            return not any(map(_Process.is_busy, reversed(self._processes)))
        except OSError:
            return False

    def settle(self, since: Sample, stop: Callable[[], None]) -> tuple[int, Sample]:
        """Waits until nothing runs, or gives up.

        It calls `stop` unless it finds only the worker and its server, and both asleep. It returns
        a bound on the time in which anything has run after `since`, and the last sample.
        """
        self._rest = None
        samples = [since, self.sample()]
        while True:
            try:
                last, running = self._look()
            except (OSError, IndexError):
                last, running = self.sample(), []  # A process or a thread has just ended.
                self._processes = []
            if len(samples) == 2 and (self._rest is None or len(self._processes) > 2):
                self._rest = None
                stop()
                samples.append(self.sample())
                continue
            if self._rest is not None:
                bounds = [(early.moment, early.longest_run(last)) for early in (*samples, last)]
                ends = [moment + run for moment, run in bounds if run is not None]
                return min(ends) - since.moment, last
            waited = last.moment - samples[1].moment
            is_out_of_reach = any(group != self._worker for group in running)
            if waited > (_SLEEP_WAIT_NS if is_out_of_reach else _STOP_WAIT_NS):
                return last.moment - since.moment, last
            if running:
                sleep(1e-5)

    def _look(self) -> tuple[Sample, list[int]]:
        """Returns a sample and the groups of the running processes, and notes if all is at rest."""
        newest_pid = self._read_newest_pid()
        is_old = monotonic_ns() - self._listed_at > _LIST_LIFE_NS
        if newest_pid != self._newest_pid or is_old or not self._processes:
            self._list(newest_pid)
        sample = self.sample()
        if sample.cpu is None:
            raise ProcessLookupError
        running = [process.group() for process in self._processes if process.is_running()]
        # A process that keeps forking can hide from a list, but not from the pid counter.
        if (
            not running
            and self.sample().cpu == sample.cpu
            and self._read_newest_pid() == newest_pid
        ):
            self._rest = sample
        return sample, running

    def _list(self, newest_pid: int) -> None:
        listed_at, pids = monotonic_ns(), self._find()
        threads = {pid: os.listdir(f"/proc/{pid}/task") for pid in pids}
        keeps_open = sum(map(len, threads.values())) <= _MAX_OPEN
        self._processes = [_Process(*item, keeps_open=keeps_open) for item in threads.items()]
        self._clocks = list(map(cpu_clock_of, pids))
        self._newest_pid, self._listed_at = newest_pid, listed_at

    def _read_newest_pid(self) -> int:
        self._load = self._load or _KernelFile("/proc/loadavg")
        return int(self._load.read().split()[-1])

    def _find(self) -> list[int]:
        # If both sides have one uid, as when the harness runs outside a container, sessions differ.
        session = os.getsid(self._worker) if self._uid == os.getuid() else None
        pids = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            try:
                if pid == self._supervisor or (session is not None and os.getsid(pid) != session):
                    continue
                if os.stat(f"/proc/{pid}").st_uid == self._uid:
                    fields = _fields(_read(f"/proc/{pid}/stat"))
                    if (fields[_STATE], fields[_THREADS]) != (b"Z", b"1"):
                        pids.append(pid)
            except (FileNotFoundError, ProcessLookupError):
                continue
        return pids
