"""Measures how time and memory grow with ten times the checkpoints, turns or trials."""

from __future__ import annotations

from typing import Callable, Iterator

from context import Context
from findings import BenchError, Finding, mb
from ours import Sandbox, python_command
from process import Run

JOBS = 4
# These allow for a summary's memory, and for the difference between two equal runs' peaks.
SUMMARY_BYTES = 4000
NOISE_BYTES = 1_500_000


def checkpoints(sandbox: Sandbox, count: int) -> Run:
    trial = sandbox.run(sandbox.task, "--command", python_command("evaluate.py", count, 0))
    if trial.summary()["checkpoints_scored"] != count or not all(
        v["valid"] for v in trial.result()
    ):
        raise BenchError(f"not all of {count} checkpoints were valid:\n{trial.run.output[-2000:]}")
    return trial.run


def turns(sandbox: Sandbox, count: int) -> Run:
    tool = {"name": "Glob", "input": {"pattern": "*.py"}}
    script = sandbox.script([{"tools": [tool], "times": count - 1}, {"text": "Done."}])
    trial = sandbox.run(sandbox.task, "--script", script, "--turns", str(count))
    if trial.summary()["actual_turns"] != count:
        raise BenchError(f"the CLI did not take {count} turns:\n{trial.run.output[-2000:]}")
    return trial.run


def trials(sandbox: Sandbox, count: int) -> Run:
    return sandbox.trivial_sweep(count, JOBS)


def scale(context: Context) -> Iterator[Finding]:
    context.sandbox.build(context.sandbox.task)
    for work, count in ((checkpoints, 15), (turns, 20), (trials, JOBS)):
        yield tenfold(context.sandbox, work, count * context.scale)


def tenfold(sandbox: Sandbox, work: Callable[[Sandbox, int], Run], count: int) -> Finding:
    small, large = work(sandbox, count), work(sandbox, 10 * count)
    ratio, growth = large.seconds / small.seconds, large.peak_bytes - small.peak_bytes
    allowed = NOISE_BYTES + 9 * count * SUMMARY_BYTES
    return Finding(
        f"{10 * count} {work.__name__}",
        f"{large.seconds:.1f} s, {mb(large.peak_bytes)}",
        f"{count}: {small.seconds:.1f} s, {mb(small.peak_bytes)}",
        f"{ratio:.1f} x the time, {growth / 1e6:+.1f} MB",
        f"at most 11 x, +{mb(allowed)}",
        ratio <= 11 and growth <= allowed,
        {
            "counts": [count, 10 * count],
            "seconds": [small.seconds, large.seconds],
            "bytes": [small.peak_bytes, large.peak_bytes],
        },
    )
