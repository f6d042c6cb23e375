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
# Up to this many processes keep a descriptor open, which makes the check before a call faster.
_MAX_OPEN = 8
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

    def __init__(self, pid: int, *, keeps_open: bool) -> None:
        self._tasks = f"/proc/{pid}/task"
        self._stat = _KernelFile(f"/proc/{pid}/stat", keeps_open=keeps_open)
        # Whether the first thread's state speaks for all: SIGCONT wakes every stopped thread.
        self._is_uniform = False

    def group(self) -> int:
        return int(_fields(self._stat.read())[_GROUP])

    def is_running(self) -> bool:
        """Returns whether any thread is running, or waiting for a core."""
        fields = _fields(self._stat.read())
        states = [fields[_STATE]]
        if fields[_THREADS] != b"1":
            threads = os.listdir(self._tasks)
            states = [_fields(_read(f"{self._tasks}/{name}/stat"))[_STATE] for name in threads]
        self._is_uniform = len(states) == 1 or set(states) == {b"T"}
        return b"R" in states

    def has_woken(self) -> bool:
        """Does what `is_running` does, but faster, for a process that has not run since that."""
        if not self._is_uniform:
            return self.is_running()
        return self._stat.read().rpartition(b")")[2][1:2] == b"R"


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

    def settle(self, since: Sample) -> tuple[int, Sample]:
        """Waits until nothing runs, or gives up.

        Returns a bound on the time in which anything has run after `since`, and the last sample.
        """
        self._rest = None
        os.sched_yield()
        samples = [since, self.sample()]
        while True:
            try:
                last, running = self._look()
            except (OSError, IndexError):
                last, running = self.sample(), []  # A process or a thread has just ended.
                self._listed_at = 0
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
        if newest_pid != self._newest_pid or monotonic_ns() - self._listed_at > _LIST_LIFE_NS:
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
        clocks = list(map(cpu_clock_of, pids))
        if clocks != self._clocks or newest_pid != self._newest_pid:
            self._processes = [_Process(pid, keeps_open=len(pids) <= _MAX_OPEN) for pid in pids]
        self._clocks, self._newest_pid, self._listed_at = clocks, newest_pid, listed_at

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
