"""Measures the time from a solution's write to its `captured` event, during other scorings."""

from __future__ import annotations

from datetime import datetime, timezone
from pathlib import Path
from statistics import median
from typing import Iterator

import workload
from context import Context
from findings import BenchError, Finding, ms, percentile
from ours import python_command

VERSIONS = 30
# The interval is no multiple of a poll's period, and stays within the limit on captures.
SECONDS_APART = 0.31


def capture(context: Context) -> Iterator[Finding]:
    yield measure(context, "a solution", context.sandbox.task, "solution.py")
    task = workload.folder_task(context.scratch / "folder", context.image)
    yield measure(context, "a file of a folder solution", task, "solution/deep/answer.py")


def measure(context: Context, what: str, task: Path, file: str) -> Finding:
    command = python_command("save.py", file, VERSIONS, SECONDS_APART)
    trial = context.sandbox.run(task, "--command", command)
    _seed, *captures = trial.events("captured")
    if len(captures) != VERSIONS:
        raise BenchError(f"{VERSIONS} versions of {what} gave {len(captures)} checkpoints")
    delays = [epoch(event["time"]) - begun for event, begun in zip(captures, trial.result())]
    p95 = percentile(delays, 0.95)
    ours = f"p95 {ms(p95)} (median {ms(median(delays))})"
    work, target = f"{what} written, to captured", "p95 under 100 ms"
    return Finding(work, ours, "", "", target, p95 < 0.1, {"seconds": delays})


def epoch(text: str) -> float:
    whole, _, fraction = text.rstrip("Z").partition(".")
    second = datetime.fromisoformat(whole).replace(tzinfo=timezone.utc)
    return second.timestamp() + float(f"0.{fraction}")
