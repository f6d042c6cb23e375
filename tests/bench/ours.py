"""Runs `sandbox`, and checks that each trial did its work."""

from __future__ import annotations

import itertools
import json
import os
import shlex
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Sequence

import workload
from compare import CACHE
from engine import Engine
from findings import BenchError
from process import Run, measure, output, running

TOKEN = "sk-ant-oat01-made-up-for-the-benchmark"
INSIDE = Path(__file__).resolve().parent / "inside"


def python_command(program: str, *arguments: object) -> str:
    """Returns a shell line that runs a program of `inside/` in a container."""
    return shlex.join(["python3", "-c", (INSIDE / program).read_text(), *map(str, arguments)])


def is_sound(summary: dict[str, Any]) -> bool:
    """Returns whether the agent ended by itself, and a sealed score was confirmed."""
    ending = [summary[key] for key in ("status", "stop_reason", "return_code", "isolation")]
    flags = {*summary["flags"]} - {"scripted", "other_upstream", "limit_ignored"}
    return ending == ["completed", "finished", 0, "sealed"] and not flags


def has_changed_score(summary: dict[str, Any]) -> bool:
    scores = summary["checkpoints_scored"], summary["final_score"]
    return is_sound(summary) and scores == (1, workload.CHANGED_SCORE)


@dataclass
class Trial:
    run: Run
    folder: Path

    def summary(self) -> Any:
        return json.loads((self.folder / "run_summary.json").read_text())

    def events(self, kind: str) -> list[Any]:
        log = self.folder / "events.jsonl"
        whole_lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [event for event in map(json.loads, whole_lines) if event["event"] == kind]

    def result(self) -> Any:
        """Returns the result that a program of `inside/` wrote."""
        path = self.folder / "workspace" / "result.json"
        if not path.exists():
            printed = (self.folder / "agent.log").read_text()[-2000:]
            raise BenchError(f"the program in the container left no result:\n{printed}")
        return json.loads(path.read_text())


class Sandbox:
    def __init__(self, binary: Path, engine: Engine, image: str, scratch: Path) -> None:
        self.binary, self.scratch, self.numbers = binary, scratch, itertools.count()
        self.environment = {
            **os.environ,
            "HOME": str(workload.write(scratch / "home", {"empty": ""})),
            "XDG_CACHE_HOME": str(CACHE.parent.parent),
            "DOCKER_HOST": engine.host,
            "CLAUDE_CODE_OAUTH_TOKEN": TOKEN,
        }
        self.task = workload.native_task(scratch / "trivial", {"image": image})
        self.build(self.task, "--agent", "command")

    def new_path(self) -> Path:
        return self.scratch / f"sandbox-{next(self.numbers)}"

    def build(self, *arguments: str | Path) -> Any:
        """Runs `sandbox build` in the user's own home, where npm and pip are configured."""
        return json.loads(output(self.binary, "build", *arguments, "--json"))

    def script(self, steps: list[dict[str, object]]) -> Path:
        path = self.new_path()
        path.write_text(json.dumps({"steps": steps}))
        return path

    @contextmanager
    def started(self, task: Path, *flags: str | Path) -> Iterator[Trial]:
        folder = self.new_path()
        with running([self.binary, "run", task, "--out", folder, *flags], self.environment) as run:
            trial = Trial(run, folder)
            yield trial
        if run.exit_code or not is_sound(trial.summary()):
            log = folder / "agent.log"
            printed = log.read_text()[-1000:] if log.exists() else ""
            raise BenchError(f"a trial of ours failed:\n{run.output[-2000:]}{printed}")

    def run(self, task: Path, *flags: str | Path) -> Trial:
        with self.started(task, *flags) as trial:
            return trial

    def trivial_trial(self) -> Run:
        trial = self.run(self.task, "--command", workload.CHANGE)
        if not has_changed_score(trial.summary()):
            raise BenchError(f"a trial of ours missed the change:\n{trial.run.output}")
        return trial.run

    def try_sweep(
        self, plan: dict[str, object], jobs: int, under: Sequence[str] = ()
    ) -> tuple[Run, int]:
        """Runs a sweep with no retries, and returns the run and how many trials succeeded."""
        path, folder = self.new_path().with_suffix(".yaml"), self.new_path()
        path.write_text(json.dumps(plan))
        flags = ["--out", str(folder), "--jobs", str(jobs), "--retries", "0"]
        run = measure([*under, self.binary, "sweep", path, *flags], self.environment)
        summaries = (json.loads(path.read_text()) for path in folder.glob("*/*/*/run_summary.json"))
        return run, sum(map(has_changed_score, summaries))

    def trivial_plan(self, trials: int) -> dict[str, object]:
        agent = {"name": "change", "command": workload.CHANGE}
        return {"tasks": [str(self.task)], "agents": [agent], "repeats": trials}

    def trivial_sweep(self, trials: int, jobs: int) -> Run:
        run, succeeded = self.try_sweep(self.trivial_plan(trials), jobs)
        if run.exit_code or succeeded != trials:
            raise BenchError(f"{succeeded} of our {trials} trials succeeded:\n{run.output[-2000:]}")
        return run
