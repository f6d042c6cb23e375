"""Runs a program, and measures its time and memory."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Mapping, Sequence

from findings import BenchError

PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Run:
    """Holds a program's measurements. All but the pid are set once the program has ended."""

    pid: int
    seconds: float = 0.0
    peak_bytes: int = 0
    exit_code: int = 0
    output: str = ""


@contextmanager
def running(command: Sequence[str | Path], environment: Mapping[str, str]) -> Iterator[Run]:
    """Starts the program, and waits for it at the end of the block.

    A child's peak resident size starts at its parent's, and Python's is more than some that are
    measured here. So a shell forks the program, and this process adopts it.
    """
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        began = time.monotonic()
        launch: list[str | Path] = ["sh", "-c", '"$@" >&2 & echo $!', "sh", *command]
        run = Run(int(subprocess.check_output(launch, stderr=log, env=environment)))
        try:
            yield run
            _, status, usage = os.wait4(run.pid, 0)
        except BaseException as error:
            os.kill(run.pid, signal.SIGTERM)
            os.waitpid(run.pid, 0)
            if isinstance(error, BenchError):
                log.seek(0)
                raise BenchError(f"{error}\n{log.read()[-2000:]}") from None
            raise
        run.seconds, run.peak_bytes = time.monotonic() - began, usage.ru_maxrss * 1024
        log.seek(0)
        run.exit_code, run.output = os.waitstatus_to_exitcode(status), log.read()


def measure(command: Sequence[str | Path], environment: Mapping[str, str]) -> Run:
    with running(command, environment) as run:
        return run


def output(*command: str | Path, fix: str = "") -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        raise BenchError(f"cannot run {command[0]}: {error}\n{fix}") from None
    if done.returncode:
        raise BenchError(f"`{' '.join(map(str, command))}` failed:\n{done.stderr[-2000:]}{fix}")
    return done.stdout


def cpu_seconds(pid: int) -> float:
    """Returns the CPU time of all of a process's threads, ended ones too, to the nanosecond."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise BenchError(f"process {pid} has ended, or is not on this machine")
    return time.clock_gettime(clock.value)


def machine_busy_seconds() -> float:
    """Returns the machine's busy time, summed over the cores."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")
