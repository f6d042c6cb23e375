"""Compares the `speedup_score` of Galapagos's AlgoTune seeds, sealed and direct.

    python tests/bench/sealing.py TASKS [NAME ...] [--repeats N] [--harness FOLDER ...]

The harness runs as host processes of this interpreter, which needs numpy and scipy. Each round
scores a task directly, sealed and directly again; the two direct series show the noise. The tasks
`arrays_*` are this script's own, and make calls of a set length. Progress goes to stderr, and one
JSON object to stdout.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

HARNESS = Path(__file__).resolve().parents[2] / "images" / "harness"
PATIENCE = 300
# Tasks are grouped by a direct call's milliseconds, with these upper bounds.
BANDS = (0.1, 1.0, 10.0, float("inf"))
ARRAY_CALL_MS = (0.1, 1, 2, 5, 10)
ARRAY_SOLUTION = """
import numpy as np
def solve(array, steps):
    for _ in range(steps):
        array = np.sqrt(array)
    return array
"""
# Each call passes an 80 kB array each way, with new numbers every time.
ARRAY_EVALUATOR = """
import runpy, statistics, time
def seconds(function, steps, rng=np.random.default_rng(0)):
    array = rng.random(10_000)
    start = time.perf_counter()
    function(array, steps)
    return time.perf_counter() - start
def evaluate(path):
    theirs = runpy.run_path(path)["solve"]
    steps = max(1, round(CALL_MS / 10 / min(seconds(solve, 100) for _ in range(10))))
    pairs = [(seconds(solve, steps), seconds(theirs, steps)) for _ in range(40)]
    own, other = (statistics.quantiles(series)[0] for series in zip(*pairs))
    performance = 1 / (1 + other * 1000)
    return dict(speedup_score=own / other, performance_score=performance, correctness_score=1)
"""


class UnscoredError(Exception):
    """The seed got no valid, timed score."""


def select(folder: Path, names: list[str]) -> list[Path]:
    """Returns the AlgoTune tasks that need only numpy and scipy, and match one of `names`."""
    tasks = []
    for card in sorted(folder.glob("algotune_*/card.yaml")):
        found = re.search(r"^library: \[(.*)\]$", card.read_text(encoding="utf-8"), re.MULTILINE)
        is_plain = found is not None and set(found[1].split(", ")) <= {"numpy", "scipy"}
        if is_plain and any(name in card.parent.name for name in names or [""]):
            tasks.append(card.parent)
    return tasks


def write_array_tasks(folder: Path, names: list[str]) -> list[Path]:
    tasks = []
    for milliseconds in ARRAY_CALL_MS:
        task = folder / f"arrays_{milliseconds}ms"
        if any(name in task.name for name in names or [""]):
            task.mkdir()
            (task / "initial_program.py").write_text(ARRAY_SOLUTION)
            evaluator = f"CALL_MS = {milliseconds}{ARRAY_SOLUTION}{ARRAY_EVALUATOR}"
            (task / "evaluator.py").write_text(evaluator)
            tasks.append(task)
    return tasks


@contextmanager
def started(script: Path, task: Path, request: dict[str, object]) -> Iterator[socket.socket]:
    """Runs one side of the harness, and gives the other end of its descriptor 3."""
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)

    def become_descriptor_3() -> None:
        os.dup2(theirs.fileno(), 3)
        os.set_inheritable(3, True)

    with ours:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-B", str(script)],
                cwd=task,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                close_fds=False,
                start_new_session=True,
                preexec_fn=become_descriptor_3,
            )
        try:
            assert process.stdin is not None
            with process.stdin:
                process.stdin.write(json.dumps(request).encode() + b"\n")
            yield ours
        finally:
            # A timed worker has a group of its own, in the same session.
            for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
                with suppress(ProcessLookupError):
                    if os.getsid(pid) == process.pid:
                        os.killpg(os.getpgid(pid), signal.SIGKILL)
            process.wait()


def evaluate(
    harness: Path, task: Path, scratch: str, seal: dict[str, object] | None
) -> dict[str, float]:
    request: dict[str, object] = {
        "evaluator": str(task / "evaluator.py"),
        "solution": str(task / "initial_program.py"),
        "scratch": scratch,
        "seal": seal,
        "timed": True,
    }
    # A scoring sends so few notes that they fit in the socket unread.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notes:
        notes.bind(f"{scratch}/notes")
        with started(harness / "main.py", task, request) as channel, channel.makefile() as lines:
            report: Any = json.loads(lines.readline() or "{}")
    if report.get("outcome") != "returned":
        raise UnscoredError(report.get("message", "the evaluator gave no result"))
    if not report["result"].get("speedup_score"):
        raise UnscoredError("the seed is invalid")
    return {**report["result"], "seal_share": report.get("seal_share") or 0.0}


def score(harness: Path, task: Path, *, sealed: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        if not sealed:
            return evaluate(harness, task, scratch, None)
        path, uid = f"{scratch}/socket", os.getuid()
        request = {"socket": path, "scorer_uid": uid, "folder": str(task), "shunned": []}
        with started(harness / "candidate.py", task, request) as channel:
            if channel.recv(6) != b"ready\n":
                sys.exit("the solution's side of the harness did not start")
            return evaluate(harness, task, scratch, {"socket": path, "uid": uid})


def measure(others: list[Path], task: Path, repeats: int) -> dict[str, Any]:
    harnesses = {"direct": HARNESS, "sealed": HARNESS, "control": HARNESS}
    harnesses.update((str(other), other) for other in others)
    order = list(harnesses)
    results: dict[str, list[dict[str, float]]] = {series: [] for series in order}
    for _ in range(repeats):
        for series in order:
            try:
                sealed = series not in ("direct", "control")
                results[series].append(score(harnesses[series], task, sealed=sealed))
            except UnscoredError as error:
                raise UnscoredError(f"{series}: {error}") from None
        order.append(order.pop(0))

    def middle(series: str, metric: str) -> float:
        return median(result[metric] for result in results[series])

    def ratio(series: str) -> float:
        return round(middle(series, "speedup_score") / middle("direct", "speedup_score"), 4)

    def call_ms(series: str) -> float:
        # The evaluators report the mean of 1 / (1 + milliseconds).
        return round(1 / middle(series, "performance_score") - 1, 4)

    return {
        "ratio": ratio("sealed"),
        "control_ratio": ratio("control"),
        "other_ratios": {str(other): ratio(str(other)) for other in others},
        "seal_share": middle("sealed", "seal_share"),
        "direct_call_ms": call_ms("direct"),
        "sealed_call_ms": call_ms("sealed"),
        "same_correctness": (
            middle("sealed", "correctness_score") == middle("direct", "correctness_score")
        ),
    }


def summarise(rows: list[dict[str, Any]]) -> dict[str, object]:
    bands = []
    for low, high in zip((0.0, *BANDS), BANDS):
        ratios = [row["ratio"] for row in rows if low <= row["direct_call_ms"] < high]
        if ratios:
            bands.append({"from_ms": low, "tasks": len(ratios), "ratio": round(median(ratios), 4)})
    others = rows[0]["other_ratios"]
    return {
        "median_ratio": round(median(row["ratio"] for row in rows), 4),
        "median_control_ratio": round(median(row["control_ratio"] for row in rows), 4),
        "median_control_deviation": round(median(abs(row["control_ratio"] - 1) for row in rows), 4),
        "median_other_ratios": {n: median(r["other_ratios"][n] for r in rows) for n in others},
        "over_the_share_limit": sum(row["seal_share"] > 0.1 for row in rows),
        "by_direct_call_time": bands,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Times AlgoTune's seeds, sealed against direct.")
    parser.add_argument("tasks", type=Path, help="the folder galapagos/tasks of open-galapagos")
    parser.add_argument("names", nargs="*", help="only the tasks whose name holds one of these")
    parser.add_argument("--repeats", type=int, default=3, help="rounds for each task (3)")
    parser.add_argument(
        "--harness", type=Path, action="append", default=[], help="a changed images/harness to add"
    )
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    others, load = [other.resolve() for other in options.harness], os.getloadavg()[0]
    rows, skipped = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        own = write_array_tasks(Path(folder), options.names)
        tasks = own + select(options.tasks.resolve(), options.names)
        if len(tasks) == (0 if options.names else len(own)):
            parser.error(f"{options.tasks} has no such task that needs only numpy and scipy")
        for task in tasks:
            try:
                rows[task.name] = measure(others, task, options.repeats)
            except (UnscoredError, OSError) as error:
                skipped[task.name] = str(error)
            print(task.name, rows.get(task.name) or skipped[task.name], file=sys.stderr)
    if not rows:
        sys.exit("no task could be scored; does this interpreter have numpy and scipy?")
    arrays = {task.name: rows.pop(task.name) for task in own if task.name in rows}
    summary = summarise(list(rows.values())) if rows else {}
    conditions = {"repeats": options.repeats, "load": [load, os.getloadavg()[0]]}
    print(
        json.dumps({**summary, **conditions, "arrays": arrays, "tasks": rows, "skipped": skipped})
    )


if __name__ == "__main__":
    main()
