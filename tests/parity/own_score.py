"""Scores a task's seed with the tool that the task was written for, and prints the score as JSON.

It runs in the task's image, with the tool's checkout at /checkout. Its arguments are the format,
and the task's path from the checkout. It prints the score, or null if the tool gives no valid one,
and whether that is the mean of a result's numbers.
"""

from __future__ import annotations

import asyncio
import json
import os
import runpy
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

CHECKOUT = Path("/checkout")


class Mean(float):
    """A score that is the mean of a result's numbers."""


def skip_initialisers(*packages: str) -> None:
    """Makes packages importable without their `__init__.py`, which imports the whole tool."""
    for name in packages:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(CHECKOUT.joinpath(*name.split(".")))]


def first(task: Path, *patterns: str) -> Path:
    return next(path for pattern in patterns for path in sorted(task.glob(pattern)))


def coral(task: Path) -> Any:
    skip_initialisers("coral")
    config = import_module("coral.config").CoralConfig.from_yaml(task / "task.yaml").grader
    module, _, name = config.entrypoint.partition(":")
    sys.path += [str(task / "grader/src"), str(task.parent / "grader/src")]
    names = vars(import_module(module)) if module else runpy.run_path(str(task / "eval/grader.py"))
    grader = names[name or "Grader"](config=config)
    grader.private_dir = str(task)
    # CORAL would have uv install the seed's packages, which the image has, and there is no network.
    grader.get_python_command = lambda: [sys.executable]
    bundle = asyncio.run(grader.grade(str(task / "seed"), []))
    print(*(score.explanation for score in bundle.scores.values()))
    return bundle.aggregated


def shinka(task: Path) -> Any:
    skip_initialisers("shinka", "shinka.core", "shinka.utils")
    run = import_module("shinka.core.wrap_eval").run_shinka_eval
    vars(sys.modules["shinka.core"])["run_shinka_eval"] = run
    seed = str(first(task, "initial.*"))
    sys.argv = ["evaluate.py", "--program_path", seed, "--results_dir", "/tmp/results"]
    runpy.run_path("evaluate.py", run_name="__main__")
    correct, metrics = (
        json.loads(Path(f"/tmp/results/{name}.json").read_text()) for name in ("correct", "metrics")
    )
    print(correct)
    return metrics["combined_score"] if correct["correct"] else None


def evaluator_keys(task: Path) -> dict[str, Any]:
    files = [
        path for path in task.glob("config*.y*ml") if path.stem in ("config", "config_phase_1")
    ]
    config = import_module("yaml").safe_load(files[0].read_text()) if files else {}
    keys = (config or {}).get("evaluator") or {}
    wanted = ("timeout", "cascade_evaluation", "cascade_thresholds")
    return {"max_retries": 0, **{key: keys[key] for key in wanted if key in keys}}


def seed_of(task: Path) -> Path:
    return first(task, "initial_program.*", "init_program.*", "initial_prompt.*")


def score_of(metrics: dict[str, Any]) -> Any:
    print(metrics)
    score = metrics.get("combined_score", metrics.get("score"))
    if metrics.get("error") is not None and not score:
        return None
    if score is None and len(metrics) > 1 and (CHECKOUT / "openevolve").is_dir():
        return Mean(import_module("openevolve.utils.metrics_utils").safe_numeric_average(metrics))
    return score


def openevolve(task: Path) -> Any:
    skip_initialisers("openevolve")
    config = import_module("openevolve.config").EvaluatorConfig(**evaluator_keys(task))
    seed = seed_of(task)
    evaluator = import_module("openevolve.evaluator").Evaluator(
        config, str(task / "evaluator.py"), suffix=seed.suffix
    )
    return score_of(asyncio.run(evaluator.evaluate_program(seed.read_text())))


def skydiscover(task: Path) -> Any:
    seed = seed_of(task)
    if os.path.exists("/benchmark/evaluate.sh"):
        # This is the command that SkyDiscover runs in the evaluator's image.
        command = ["/benchmark/evaluate.sh", str(seed), "test"]
        result = json.loads(subprocess.check_output(command, cwd="/benchmark"))
        return score_of({**result, **result["metrics"]}) if result["status"] == "success" else None
    skip_initialisers("skydiscover", "skydiscover.evaluation")
    config = import_module("skydiscover.config").EvaluatorConfig(
        evaluation_file=str(task / "evaluator.py"), file_suffix=seed.suffix, **evaluator_keys(task)
    )
    evaluator = import_module("skydiscover.evaluation.evaluator").Evaluator(config)
    return score_of(asyncio.run(evaluator.evaluate_program(seed.read_text())).metrics)


def main() -> None:
    tool, name = sys.argv[1:]
    task = Path("/tmp/copy", name)
    shutil.copytree(CHECKOUT / name, task, symlinks=True)
    if (CHECKOUT / name).with_name("grader").is_dir():
        task.with_name("grader").symlink_to((CHECKOUT / name).with_name("grader"))
    os.chdir(task)
    sys.path.insert(0, str(task))
    # The evaluator's own output goes to stderr.
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        tools = {"coral": coral, "shinka": shinka, "openevolve": openevolve}
        score = tools.get(tool, skydiscover)(task)
        sys.stdout.flush()
        json.dump([None if score is None else float(score), isinstance(score, Mean)], answer)
    os._exit(0)


if __name__ == "__main__":
    main()
