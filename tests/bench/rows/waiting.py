"""Measures the CPU time of a trial whose CLI waits for the model."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Iterator

from context import Context
from engine import Engine
from findings import BenchError, Finding
from ours import Trial
from process import cpu_seconds

SECONDS_TO_SETTLE = 3
# The window is long enough to hold the slowest periodic work, which is measuring the disk.
SECONDS_WATCHED = 15
SECONDS_TO_ASK = 120


def waiting(context: Context) -> Iterator[Finding]:
    sandbox = context.sandbox
    sandbox.build(sandbox.task)
    script = sandbox.script([{"text": "Done.", "delay": SECONDS_TO_SETTLE + SECONDS_WATCHED + 2}])
    with sandbox.started(sandbox.task, "--script", script) as trial:
        deadline = time.monotonic() + SECONDS_TO_ASK
        while not trial.events("request"):
            if trial.events("ended") or time.monotonic() > deadline:
                raise BenchError("the CLI never asked its model")
            time.sleep(0.1)
        time.sleep(SECONDS_TO_SETTLE)
        groups = processes(context.engine, trial)
        before, began = used(groups), time.monotonic()
        time.sleep(SECONDS_WATCHED)
        after, seconds = used(groups), time.monotonic() - began
        if trial.events("response"):
            raise BenchError("the model answered before the measurement had ended")
    share = {name: (after[name] - before[name]) / seconds for name in groups}
    ours = share["host"] + share["guest"]
    yield Finding(
        "a trial that waits for its model",
        f"{ours:.2%} of a core (guest {share['guest']:.2%})",
        f"the CLI {share['cli']:.2%}, the engine {share['engine']:.2%}",
        "",
        "under 0.5%",
        ours < 0.005,
        {**share},
    )


def used(groups: dict[str, list[int]]) -> dict[str, float]:
    return {name: sum(map(cpu_seconds, pids)) for name, pids in groups.items()}


def processes(engine: Engine, trial: Trial) -> dict[str, list[int]]:
    """Returns the pids of each part. The guest includes all in the container but the CLI."""
    workspace = str((trial.folder / "workspace").resolve())
    (container,) = (
        found["Id"]
        for found in engine.request_json("GET", "/containers/json")
        if any(mount["Source"] == workspace for mount in found["Mounts"])
    )
    top = engine.request_json("GET", f"/containers/{container}/top?ps_args=-o%20pid,comm")[
        "Processes"
    ]
    cli = [int(pid) for pid, name in top if name == "claude"]
    lists = Path(f"/proc/{trial.run.pid}/task").glob("*/children")
    children = [int(pid) for listed in lists for pid in listed.read_text().split()]
    return {
        "host": [trial.run.pid, *children],
        "guest": [int(pid) for pid, _ in top if int(pid) not in cli],
        "cli": cli,
        "engine": [engine.pid()],
    }
