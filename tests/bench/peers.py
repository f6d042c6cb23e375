"""Runs Harbor, Inspect and Galapagos, from the cache that the parity checks use."""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import compare
import workload
from engine import Engine
from findings import BenchError
from process import Run, measure, output

HARBOR_VERSION = "0.26.0"
INSPECT_VERSION = "0.3.298"


def install(name: str, min_python: tuple[int, int], *packages: str) -> Path:
    """Installs a peer in a virtual environment, and returns the folder of its programs."""
    venv = compare.CACHE / name
    if not (venv / "installed").exists():
        if sys.version_info < min_python:
            needed = ".".join(map(str, min_python))
            raise BenchError(f"{name} needs Python {needed}; give make PYTHON=python{needed}")
        print(f"installing {name} in {venv}", file=sys.stderr)
        output(sys.executable, "-m", "venv", "--clear", venv, fix="install Python's venv module")
        output(venv / "bin/pip", "install", *packages, fix="let pip reach PyPI")
        (venv / "installed").touch()
    return venv / "bin"


def with_compose(engine: Engine, scratch: Path, peer: str) -> dict[str, str]:
    """Returns the environment for a peer that drives Docker's compose plug-in."""
    environment = {
        **os.environ,
        "HOME": str(scratch),
        "DOCKER_HOST": engine.host,
        "DOCKER_CONFIG": os.environ.get("DOCKER_CONFIG", str(Path.home() / ".docker")),
    }
    if compose := os.environ.get("COMPOSE"):
        plug_ins = scratch / "docker" / "cli-plugins"
        plug_ins.mkdir(parents=True)
        (plug_ins / "docker-compose").symlink_to(Path(compose).resolve())
        environment["DOCKER_CONFIG"] = str(plug_ins.parent)
    if measure(["docker", "compose", "version"], environment).exit_code:
        raise BenchError(f"{peer} needs Docker's compose plug-in; install it, or set COMPOSE")
    return environment


def offline(program: Path) -> list[str]:
    """Returns a command that runs `program` offline if it can, so that no look-up adds time."""
    can_isolate = not measure(["unshare", "--net", "true"], os.environ).exit_code
    return [*(["unshare", "--net"] * can_isolate), str(program)]


class Harbor:
    def __init__(self, engine: Engine, image: str, scratch: Path) -> None:
        self.scratch, self.numbers = scratch, itertools.count()
        self.task = workload.harbor_task(scratch / "trivial", image)
        self.environment = {
            **with_compose(engine, scratch, "Harbor"),
            "HARBOR_TELEMETRY": "0",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }
        programs = install(f"harbor-{HARBOR_VERSION}", (3, 12), f"harbor=={HARBOR_VERSION}")
        self.command = [*offline(programs / "harbor"), "run"]

    def try_sweep(self, trials: int, jobs: int) -> tuple[Run, int]:
        """Runs a sweep, and returns the run and how many trials succeeded."""
        folder = self.scratch / f"job-{next(self.numbers)}"
        flags = ["--yes", "--agent", "oracle", "--path", str(self.task), "--jobs-dir", str(folder)]
        flags += ["--n-attempts", str(trials), "--n-concurrent", str(jobs)]
        run = measure([*self.command, *flags], self.environment)
        results = [json.loads(path.read_text()) for path in folder.glob("*/*/result.json")]
        if len(results) != trials:
            raise BenchError(f"Harbor ran {len(results)} of {trials} trials:\n{run.output[-2000:]}")
        return run, sum(map(has_reward, results))

    def sweep(self, trials: int, jobs: int) -> Run:
        run, succeeded = self.try_sweep(trials, jobs)
        if succeeded != trials:
            raise BenchError(f"{succeeded} of Harbor's {trials} trials succeeded:\n{run.output}")
        return run


def has_reward(result: dict[str, Any]) -> bool:
    rewards = (result["verifier_result"] or {}).get("rewards")
    return not result["exception_info"] and rewards == {"reward": workload.CHANGED_SCORE}


class Inspect:
    def __init__(self, engine: Engine, image: str, scratch: Path) -> None:
        self.task = workload.inspect_task(scratch / "trivial", image)
        self.environment = with_compose(engine, scratch, "Inspect")
        programs = install(f"inspect-{INSPECT_VERSION}", (3, 10), f"inspect-ai=={INSPECT_VERSION}")
        self.python = offline(programs / "python")

    def sweep(self, trials: int, jobs: int) -> Run:
        run = measure([*self.python, self.task, str(trials), str(jobs)], self.environment)
        if run.output.splitlines()[-1:] != [json.dumps([workload.CHANGED_SCORE * 1.0] * trials)]:
            raise BenchError(f"some of Inspect's trials failed:\n{run.output[-2000:]}")
        return run


class Galapagos:
    def __init__(self, binary: Path, base_image: str) -> None:
        name = compare.PACKAGE.replace("==", "-")
        self.python = install(name, (3, 11), compare.PACKAGE, *compare.LIBRARIES) / "python"
        try:
            self.tasks = compare.download() / "galapagos" / "tasks"
            self.image = compare.build_image(str(binary), base_image)
        except subprocess.CalledProcessError:
            raise BenchError("cannot get Galapagos' tasks or image; let pip reach PyPI") from None

    def evaluate(self, task: str, times: int) -> Any:
        driver = Path(__file__).with_name("drive_galapagos.py")
        return json.loads(
            output(self.python, "-B", driver, self.tasks / task, self.image, str(times))
        )
