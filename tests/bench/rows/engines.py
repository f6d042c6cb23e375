"""Measures what a large task, a copied workspace and a distant engine add to a trial."""

from __future__ import annotations

import json
import os
import shutil
import threading
from pathlib import Path
from statistics import median
from typing import Any, Iterator, Sequence

import workload
from context import Context
from findings import BenchError, Finding, mb, ms
from ours import has_changed_score
from process import measure
from slow_link import SlowLink

PAIRS = 11
DATA_BYTES = 10**9
AT_ONCE = 16
ROUND_TRIP = 0.05
LINK_DATA_BYTES = 20 * 10**6


def task_with_data(context: Context, size: int) -> Path:
    """Writes the trivial task with data that no engine has seen."""
    task = workload.native_task(context.sandbox.new_path(), {"image": context.image})
    with (task / "data.bin").open("wb") as file:
        file.writelines(os.urandom(10**6) for _ in range(size // 10**6))
    return task


def seconds(context: Context, task: Path, flags: Sequence[str] = ()) -> float:
    trial = context.sandbox.run(task, "--command", workload.CHANGE, *flags)
    if not has_changed_score(trial.summary()):
        raise BenchError(f"a trial of ours missed the change:\n{trial.run.output}")
    return trial.run.seconds


def against_plain(context: Context, work: str, task: Path, flags: Sequence[str] = ()) -> Finding:
    pairs = [
        (seconds(context, task, flags), seconds(context, context.sandbox.task))
        for _ in range(PAIRS)
    ]
    ours, plain = (median(side) for side in zip(*pairs))
    ratio, is_met = f"{ours / plain:.2f} x the time", ours <= 1.2 * plain
    figures: dict[str, object] = {"pairs": pairs}
    return Finding(work, ms(ours), f"plain {ms(plain)}", ratio, "at most 1.2 x", is_met, figures)


def copy_mode(context: Context) -> Iterator[Finding]:
    flags = ["--workspace", "copy"]
    yield against_plain(context, "a trial with --workspace copy", context.sandbox.task, flags)


def layers(context: Context) -> set[str]:
    images = context.engine.request_json("GET", "/images/json")
    return {tag for it in images for tag in it["RepoTags"] or [] if "sandbox-files:" in tag}


def remove_layers(context: Context, kept: set[str]) -> None:
    for tag in layers(context) - kept:
        context.engine.send("DELETE", f"/images/{tag}")


def data(context: Context) -> Iterator[Finding]:
    sandbox, task, kept = context.sandbox, task_with_data(context, DATA_BYTES), layers(context)
    root = context.engine.request_json("GET", "/info")["DockerRootDir"]
    used = [shutil.disk_usage(root).used]
    first = seconds(context, task)
    yield Finding("the first trial with 1 GB of data", f"{first:.1f} s", "", "", "", None)
    yield against_plain(context, "a later trial with 1 GB of data", task)

    has_ended = threading.Event()

    def sample() -> None:
        while not has_ended.wait(0.1):
            used.append(shutil.disk_usage(root).used)

    threading.Thread(target=sample, daemon=True).start()
    plan = {**sandbox.trivial_plan(AT_ONCE), "tasks": [str(task)]}
    run, succeeded = sandbox.try_sweep(plan, AT_ONCE)
    has_ended.set()
    remove_layers(context, kept)
    if succeeded != AT_ONCE:
        raise BenchError(f"{succeeded} of {AT_ONCE} trials succeeded:\n{run.output[-2000:]}")
    peak = max(used) - used[0]
    work, copies = f"the engine's disk for {AT_ONCE} such trials at once", peak / DATA_BYTES
    yield Finding(work, mb(peak), "", f"{copies:.2f} copies", "one copy", copies < 1.1)


def sweep_over(context: Context, link: SlowLink, plan: dict[str, object]) -> list[Any]:
    """Runs a sweep one trial at a time, and returns the summaries in the order of their starts."""
    sandbox = context.sandbox
    path, out = sandbox.new_path().with_suffix(".yaml"), sandbox.new_path()
    path.write_text(json.dumps(plan))
    flags = ["--out", str(out), "--engine", f"{link.address}=1", "--workspace", "copy"]
    run = measure([sandbox.binary, "sweep", path, *flags], sandbox.environment)
    summaries = [json.loads(path.read_text()) for path in out.glob("*/*/*/run_summary.json")]
    if run.exit_code or not all(map(has_changed_score, summaries)):
        raise BenchError(f"a sweep over the link failed:\n{run.output[-2000:]}")
    return sorted(summaries, key=lambda summary: summary["repeat"])


def link(context: Context) -> Iterator[Finding]:
    sandbox, task, kept = context.sandbox, task_with_data(context, LINK_DATA_BYTES), layers(context)
    near, far = SlowLink(context.engine.host, 0), SlowLink(context.engine.host, ROUND_TRIP)
    # The tenth trial and its neighbours give a median.
    plan = {**sandbox.trivial_plan(12), "tasks": [str(task)]}
    times = [
        median(summary["wall_seconds"] for summary in sweep_over(context, it, plan)[7:])
        for it in (near, far)
    ]
    added = times[1] - times[0]
    work, other = "the tenth trial over a link of 50 ms", f"with no delay {ms(times[0])}"
    yield Finding(work, ms(times[1]), other, f"{added:.2f} s added", "under 1.5 s", added < 1.5)

    sandbox.build(task)
    tool = {"name": "Bash", "input": {"command": workload.CHANGE}}
    agent = {"name": "cli", "script": str(sandbox.script([{"tools": [tool]}, {"text": "Done."}]))}
    far.sent = 0
    sweep_over(context, far, {"tasks": [str(task)], "agents": [agent]})
    remove_layers(context, kept)
    work = f"sent for a trial of Claude Code with {mb(LINK_DATA_BYTES)} of data"
    yield Finding(work, mb(far.sent), "", "", "no CLI or data again", far.sent < 10**6)
