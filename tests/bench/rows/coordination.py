"""Measures what a worker does on the shared file system so that others can work beside it."""

from __future__ import annotations

import re
from typing import Iterator

from context import Context
from findings import BenchError, Finding, ms

TRIALS = 16
# This counts a lease's files and the moves of a run directory, but not the records inside it.
LEASE = re.compile(r'/\.leases(/[^/">]+){0,4}[">]|/trivial/[^/">]+/\d+[">]')
SECONDS = re.compile(r"<(\d+\.\d+)>$")


def coordination(context: Context) -> Iterator[Finding]:
    sandbox, trace = context.sandbox, context.scratch / "calls"
    strace = ["strace", "-ff", "-T", "-y", "--seccomp-bpf", "-e", "%file,write,read,close"]
    run, succeeded = sandbox.try_sweep(sandbox.trivial_plan(TRIALS), 1, [*strace, "-o", str(trace)])
    if succeeded != TRIALS:
        raise BenchError(f"{succeeded} of {TRIALS} trials succeeded under strace:\n{run.output}")
    lines = [line for log in trace.parent.glob("calls.*") for line in log.read_text().splitlines()]
    calls = [
        float(took[1]) for line in lines if LEASE.search(line) and (took := SECONDS.search(line))
    ]
    if not calls:
        raise BenchError("strace saw no call about a lease")
    each, seconds = len(calls) / TRIALS, sum(calls) / TRIALS
    yield Finding(
        "coordination of one trial",
        f"{each:.0f} file system calls, {ms(seconds)}",
        f"the trial {ms(run.seconds / TRIALS)}",
        f"{sum(calls) / run.seconds:.2%}",
        "",
        None,
        {"calls_a_trial": each, "seconds_a_trial": seconds},
    )
