"""Runs a scripted team of four through a long search, with kills and a usage limit.

Usage: long_search.py SANDBOX [CHECKPOINTS]

It fails if a checkpoint is lost, the memory grows, scorings slow down, or the report is slow.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from findings import BenchError

AGENTS = ["claude-code", "codex", "claude-code", "codex"]
VERSIONS_PER_RETURN = 25
# The runner is killed once it has these shares of the checkpoints.
KILLS = [0.15, 0.3]
MAX_MEGABYTES = 100
MAX_GROWTH_MEGABYTES = 15
MAX_SLOWDOWN = 1.5
MAX_REPORT_SECONDS = 2
USAGE_LIMIT = {
    "status": 429,
    "body": {"error": {"message": "You have reached your usage limit"}},
    "headers": {"anthropic-ratelimit-unified-status": "rejected", "retry-after": "10"},
}
# Each member counts in a file, so that a kill makes it repeat a version and never skip one.
WORK = """for _ in $(seq {batch}); do
  n=$(($(cat count 2>/dev/null || echo 0) + 1)); [ $n -gt {last} ] && break
  echo $n.$SANDBOX_MEMBER > try; ./run_eval.sh try > verdict || break
  echo $n > next; mv next count; echo "at $n" > NOTES.md
done; cat verdict"""


def prepare(folder: Path, checkpoints: int) -> list[str]:
    """Writes the task and the scripts, and returns the arguments that start the search."""
    task = {
        "description": "Write a large number.",
        "solution": "seed.txt",
        "scorer": {"python": "evaluator.py"},
        "environment": {"image": "sandbox-base:local"},
    }
    (folder / "task").mkdir()
    (folder / "task/task.yaml").write_text(json.dumps(task))
    (folder / "task/seed.txt").write_text("0\n")
    evaluator = "def evaluate(path):\n    return {'combined_score': float(open(path).read())}\n"
    (folder / "task/evaluator.py").write_text(evaluator)
    each = checkpoints // len(AGENTS)
    line = WORK.format(batch=VERSIONS_PER_RETURN, last=each)
    pair: list[Any] = [{"tools": [{"name": "Bash", "input": {"command": line}}]}, {"text": "Done."}]
    arguments = ["run", "task", "--out", "run", "--keep-going", "--timeout", "8h"]
    for number, agent in enumerate(AGENTS, 1):
        steps = pair * (each // VERSIONS_PER_RETURN + 10)
        if number == 1:
            steps.insert(each // VERSIONS_PER_RETURN, USAGE_LIMIT)
        (folder / f"{number}.json").write_text(json.dumps({"steps": steps}))
        arguments += ["--member", json.dumps({"agent": agent, "script": f"{number}.json"})]
    return arguments


def scored_so_far(run: Path) -> int:
    path = run / "run_summary.json"
    return int(json.loads(path.read_text())["checkpoints_scored"]) if path.exists() else 0


def follow(command: list[str], folder: Path, kill_at: float) -> list[float]:
    """Runs the command, or kills it at that many checkpoints. Returns its megabytes over time."""
    environment = {**os.environ, "SANDBOX_LOCK_DIR": str(folder)}
    samples = []
    with (folder / "log").open("a") as log:
        runner = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        try:
            while runner.poll() is None and scored_so_far(folder / "run") < kill_at:
                pages = int(Path(f"/proc/{runner.pid}/statm").read_text().split()[1])
                samples.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
                time.sleep(0.5)
        finally:
            code = runner.poll()
            runner.kill()
            runner.wait()
    if code:
        raise BenchError(f"the runner exited with {code}:\n{(folder / 'log').read_text()[-2000:]}")
    return [sample for sample in samples if sample]


def events(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "events.jsonl").read_text().splitlines()]


def waits(members: list[list[dict[str, Any]]]) -> list[float]:
    """Returns the seconds from each request to its verdict, in the order of the requests."""
    spans = []
    for log in members:
        asked: dict[int, datetime] = {}
        for event in log:
            moment = datetime.strptime(
                event["time"][:-1].ljust(26, "0")[:26], "%Y-%m-%dT%H:%M:%S.%f"
            )
            if event["event"] == "resumed":
                asked.clear()
            elif event["event"] == "requested":
                asked[event["checkpoint"]] = moment
            elif event["event"] == "scored" and event["checkpoint"] in asked:
                spans.append((moment, (moment - asked[event["checkpoint"]]).total_seconds()))
    return [seconds for _, seconds in sorted(spans)]


def search(sandbox: str, folder: Path, checkpoints: int) -> dict[str, bool]:
    """Returns each finding, and whether it meets its target."""
    arguments, run, peak = prepare(folder, checkpoints), folder / "run", 0.0
    for kill_at in [*(share * checkpoints for share in KILLS), float("inf")]:
        memory = follow([sandbox, *arguments], folder, kill_at)
        arguments, peak = ["resume", "run"], max(peak, *memory)
    summary = json.loads((run / "run_summary.json").read_text())
    members = [events(member) for member in sorted((run / "members").iterdir())]
    scores = {e["verdict"]["combined_score"] for e in events(run) if e["event"] == "scored"}
    counts = range(1, checkpoints // len(AGENTS) + 1)
    lost = {float(f"{n}.{member}") for n in counts for member in range(1, len(AGENTS) + 1)} - scores
    paused = sum(any(event.get("cause") == "usage_limit" for event in log) for log in members)
    tenth = len(memory) // 10
    early, late = (
        statistics.median(memory[tenth : 2 * tenth]),
        statistics.median(memory[-2 * tenth : -tenth]),
    )
    spans = waits(members)
    first, last = statistics.median(spans[:100]), statistics.median(spans[-100:])
    began = time.monotonic()
    subprocess.run([sandbox, "report", run], check=True, capture_output=True)
    page = f"file://{run}/report.html"
    browser = [
        "chromium",
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={folder}/browser",
        "--dump-dom",
        page,
    ]
    written = time.monotonic()
    subprocess.run(browser, check=True, capture_output=True)
    writing, opening = written - began, time.monotonic() - written
    code = subprocess.run([sandbox, "verify", run], check=False, capture_output=True).returncode
    return {
        f"{summary['status']} in {summary['wall_seconds']:.0f} s; verify exits {code}": (
            summary["status"] == "completed" and code == 0
        ),
        f"{summary['checkpoints_scored']} checkpoints, {len(lost)} lost": not lost,
        f"{summary['continuations']} continuations": summary["continuations"]
        >= checkpoints // VERSIONS_PER_RETURN,
        f"{paused} members waited at the usage limit": paused == AGENTS.count(AGENTS[0]),
        f"the last runner grew from {early:.0f} to {late:.0f} MB; the peak was {peak:.0f} MB": (
            peak < MAX_MEGABYTES and late - early < MAX_GROWTH_MEGABYTES
        ),
        f"a verdict took {first:.3f} s in the first hundred, and {last:.3f} s in the last": (
            last < MAX_SLOWDOWN * first
        ),
        f"the report took {writing:.2f} s to write, and {opening:.2f} s for a new browser": (
            max(writing, opening) < MAX_REPORT_SECONDS
        ),
    }


def main(sandbox: str, checkpoints: str = "5000") -> int:
    with tempfile.TemporaryDirectory(prefix="sandbox-long-search-") as folder:
        findings = search(str(Path(sandbox).resolve()), Path(folder), int(checkpoints))
    for finding, is_met in findings.items():
        print("ok    " if is_met else "MISSED", finding)
    return 0 if all(findings.values()) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
