"""Compares the `speedup_score` of Galapagos's AlgoTune seeds, sealed and direct.

    python tests/bench/sealing.py TASKS [NAME ...] [--repeats N]

The harness runs as host processes of this interpreter, which needs numpy and scipy. Each round
scores a task directly, sealed and directly again; the two direct series show the noise. Progress
goes to stderr, and one JSON object to stdout.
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
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

HARNESS = Path(__file__).resolve().parents[2] / "images" / "harness"
PATIENCE = 300
SERIES = ("direct", "sealed", "control")
# Tasks are grouped by a direct call's milliseconds, with these upper bounds.
BANDS = (0.1, 1.0, 10.0, float("inf"))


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
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def evaluate(harness: Path, task: Path, seal: dict[str, object] | None) -> dict[str, float]:
    request: dict[str, object] = {
        "evaluator": str(task / "evaluator.py"),
        "solution": str(task / "initial_program.py"),
        "seal": seal,
    }
    with started(harness / "main.py", task, request) as channel, channel.makefile("rb") as lines:
        report: Any = next((json.loads(line) for line in lines if line.startswith(b"{")), {})
    if report.get("outcome") != "returned":
        raise UnscoredError(report.get("message", "the evaluator gave no result"))
    if seal is not None and report["isolation"] != "sealed":
        raise UnscoredError(f"its isolation was {report['isolation']}")
    result: dict[str, float] = report["result"]
    if not result.get("speedup_score"):
        raise UnscoredError("the seed is invalid")
    return result


def score(harness: Path, task: Path, *, sealed: bool) -> dict[str, float]:
    if not sealed:
        return evaluate(harness, task, None)
    with tempfile.TemporaryDirectory() as folder:
        path, uid = f"{folder}/socket", os.getuid()
        request = {"socket": path, "scorer_uid": uid, "folder": str(task), "shunned": []}
        with started(harness / "candidate.py", task, request) as channel:
            if channel.recv(6) != b"ready\n":
                sys.exit("the solution's side of the harness did not start")
            return evaluate(harness, task, {"socket": path, "uid": uid})


def measure(harness: Path, task: Path, repeats: int) -> dict[str, Any]:
    results: dict[str, list[dict[str, float]]] = {series: [] for series in SERIES}
    for turn in range(repeats):
        for series in SERIES[turn % 3 :] + SERIES[: turn % 3]:
            try:
                results[series].append(score(harness, task, sealed=series == "sealed"))
            except UnscoredError as error:
                raise UnscoredError(f"{series}: {error}") from None

    def middle(series: str, metric: str) -> float:
        return median(result[metric] for result in results[series])

    def call_ms(series: str) -> float:
        # The evaluators report the mean of 1 / (1 + milliseconds).
        return round(1 / middle(series, "performance_score") - 1, 4)

    direct = middle("direct", "speedup_score")
    return {
        "ratio": round(middle("sealed", "speedup_score") / direct, 4),
        "control_ratio": round(middle("control", "speedup_score") / direct, 4),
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
    return {
        "median_ratio": round(median(row["ratio"] for row in rows), 4),
        "median_control_ratio": round(median(row["control_ratio"] for row in rows), 4),
        "median_control_deviation": round(median(abs(row["control_ratio"] - 1) for row in rows), 4),
        "by_direct_call_time": bands,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Times AlgoTune's seeds, sealed against direct.")
    parser.add_argument("tasks", type=Path, help="the folder galapagos/tasks of open-galapagos")
    parser.add_argument("names", nargs="*", help="only the tasks whose name holds one of these")
    parser.add_argument("--repeats", type=int, default=3, help="rounds for each task (3)")
    parser.add_argument("--harness", type=Path, default=HARNESS, help="another images/harness")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    tasks = select(options.tasks.resolve(), options.names)
    if not tasks:
        parser.error(f"{options.tasks} has no such AlgoTune task that needs only numpy and scipy")
    rows, skipped = {}, {}
    for task in tasks:
        try:
            rows[task.name] = measure(options.harness.resolve(), task, options.repeats)
        except (UnscoredError, OSError) as error:
            skipped[task.name] = str(error)
        print(task.name, rows.get(task.name) or skipped[task.name], file=sys.stderr)
    if not rows:
        sys.exit("no task could be scored; does this interpreter have numpy and scipy?")
    summary = summarise(list(rows.values()))
    print(json.dumps({**summary, "repeats": options.repeats, "tasks": rows, "skipped": skipped}))


if __name__ == "__main__":
    main()
