"""Compares `score --entries` with bare scorings of the same files, and times it with no change."""

from __future__ import annotations

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Iterator

import workload
from context import Context
from findings import BenchError, Finding
from ours import Sandbox
from process import measure

ENTRANTS = 200
TASKS = ("first", "second")
# The two sides take turns on this many parts of the entrants, since a machine's speed drifts.
ROUNDS = 4


def entries(context: Context) -> Iterator[Finding]:
    sandbox, folder = context.sandbox, context.sandbox.new_path()
    jobs, count = len(os.sched_getaffinity(0)), ENTRANTS * len(TASKS)
    for task in TASKS:
        workload.native_task(folder / "tasks" / task, {"image": context.image})
    bare = ours = 0.0
    for part in range(ROUNDS):
        numbers = range(part, ENTRANTS, ROUNDS)
        files = {f"{number}/{task}.py": number for number in numbers for task in TASKS}
        sources = {name: f"def answer():\n    return {score}\n" for name, score in files.items()}
        workload.write(folder / "entries", sources)
        bare += score_bare(sandbox, folder, files, jobs)
        ours += score_entries(sandbox, folder, jobs, len(files))
    yield Finding(
        f"{ENTRANTS} entrants x {len(TASKS)} tasks, {jobs} at a time",
        f"{count / ours:.2f} entries/s",
        f"bare scorings {count / bare:.2f}",
        f"{bare / ours:.2f} x the rate",
        "at least 0.9 x",
        bare / ours >= 0.9,
        {"seconds": ours, "bare_seconds": bare},
    )
    again = median(score_entries(sandbox, folder, jobs, 0) for _ in range(3))
    work = "the same, with nothing changed"
    yield Finding(work, f"{again:.2f} s", "", "", "under 2 s", again < 2, {"seconds": again})


def score_bare(sandbox: Sandbox, folder: Path, files: dict[str, int], jobs: int) -> float:
    """Scores each file with a `sandbox score` that records nothing, and returns the seconds."""

    def score(name: str) -> None:
        task, file = folder / "tasks" / Path(name).stem, folder / "entries" / name
        run = measure([sandbox.binary, "score", task, file, "--public"], sandbox.environment)
        if f"score {files[name]}, valid" not in run.output:
            raise BenchError(f"{name} did not score {files[name]}:\n{run.output[-2000:]}")

    began = time.monotonic()
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(score, files))
    return time.monotonic() - began


def score_entries(sandbox: Sandbox, folder: Path, jobs: int, new: int) -> float:
    """Submits all entries, of which `new` are to be scored, and returns the seconds."""
    paths: list[str | Path] = ["--entries", folder / "entries", "--out", folder / "board"]
    flags = ["--public", "--json", "--jobs", str(jobs)]
    run = measure([sandbox.binary, "score", folder / "tasks", *paths, *flags], sandbox.environment)
    if run.exit_code:
        raise BenchError(f"the entries were not all scored:\n{run.output[-2000:]}")
    result = json.loads(run.output[run.output.index("{") :])
    are_right = all(entry["score"] == int(entry["entrant"]) for entry in result["entries"])
    if not are_right or result["counts"].get("scored", 0) != new:
        raise BenchError(f"{new} entries were to get their scores:\n{run.output[-2000:]}")
    return run.seconds
