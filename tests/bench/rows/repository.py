"""Measures what a one-line edit costs in a repository of 20,000 files and 200 MB."""

from __future__ import annotations

import json
import random
from pathlib import Path
from statistics import median
from typing import Iterator

from context import Context
from findings import BenchError, Finding, mb, ms
from ours import Trial, python_command
from process import measure, output

from rows.capture import epoch

FOLDERS, FILES_IN_FOLDER, FILE_BYTES = 200, 100, 10_000
EDITS = 8
# Each edit's scoring has ended before the next edit.
SECONDS_APART = 4


def repository(context: Context) -> Iterator[Finding]:
    task = large_task(context.scratch / "repository", context.image)
    command = python_command("append.py", "solution/150/50.txt", EDITS, SECONDS_APART)
    sandbox, folder = context.sandbox, context.sandbox.new_path()
    # A bench that does nothing has only noise to confirm.
    flags = ["--out", str(folder), "--command", command, "--no-confirm"]
    trial = Trial(measure([sandbox.binary, "run", task, *flags], sandbox.environment), folder)
    if trial.run.exit_code:
        raise BenchError(f"the trial on a repository failed:\n{trial.run.output[-2000:]}")
    _seed, *captures = trial.events("captured")
    if len(captures) != EDITS:
        raise BenchError(f"{EDITS} edits of a repository gave {len(captures)} checkpoints")
    delays = [epoch(event["time"]) - begun for event, begun in zip(captures, trial.result())]
    ours = f"at most {ms(max(delays))} (median {ms(median(delays))})"
    work = "a line of a 20,000-file repository written, to captured"
    yield Finding(work, ours, "", "", "under 1 s", max(delays) < 1, {"seconds": delays})

    folders = sorted((trial.folder / "checkpoints").iterdir())
    sizes = [sum(file.stat().st_size for file in folder.iterdir()) for folder in folders]
    ours, is_met = f"at most {max(sizes) / 1e3:.1f} kB", max(sizes) < 100_000
    yield Finding("its checkpoint", ours, "", "", "under 100 kB", is_met, {"bytes": sizes})

    seconds = [event["verdict"]["seconds"] for event in trial.events("scored")]
    ours = f"{ms(median(seconds[1:]))} ({ms(seconds[0])} from clean)"
    yield Finding("its scoring by `bench: true`", ours, "", "", "", None, {"seconds": seconds})
    yield Finding("the runner's peak memory", mb(trial.run.peak_bytes), "", "", "", None)


def large_task(folder: Path, image: str) -> Path:
    draw = random.Random(1)
    for number in range(FOLDERS * FILES_IN_FOLDER):
        path = folder / str(number // FILES_IN_FOLDER) / f"{number % FILES_IN_FOLDER}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (f"{draw.getrandbits(396):099x}\n" for _ in range(FILE_BYTES // 100))
        path.write_text("".join(lines))
    settings = ["user.name=a", "user.email=a@b.invalid", "core.compression=0", "gc.auto=0"]
    git = ["git", "-C", str(folder), *(word for setting in settings for word in ("-c", setting))]
    for arguments in (["init"], ["add", "."], ["commit", "-qm", "Start"]):
        output(*git, *arguments)
    task = {
        "description": "Change a line.",
        "repository": ".",
        "scorer": {"bench": "true"},
        "environment": {"image": image},
    }
    (folder / "task.yaml").write_text(json.dumps(task))
    return folder
