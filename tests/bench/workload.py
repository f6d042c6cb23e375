"""Writes the trivial task in the format of each tool."""

from __future__ import annotations

import json
from pathlib import Path

SEED = "def answer():\n    return 1\n"
CHANGE = "echo 'def answer(): return 2' >solution.py"
CHANGED_SCORE = 2
EVALUATOR = """\
import importlib.util


def evaluate(path):
    spec = importlib.util.spec_from_file_location("solution", path)
    solution = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(solution)
    return {"combined_score": float(solution.answer())}
"""


def write(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def native_task(folder: Path, environment: dict[str, str]) -> Path:
    task = {
        "description": "Return a larger number.",
        "solution": "solution.py",
        "scorer": {"python": "evaluator.py"},
        "environment": environment,
    }
    files = {"task.yaml": json.dumps(task), "solution.py": SEED, "evaluator.py": EVALUATOR}
    return write(folder, files)


def folder_task(folder: Path, image: str) -> Path:
    """Writes the native task with its function in a folder solution."""
    task = json.loads((native_task(folder, {"image": image}) / "task.yaml").read_text())
    files = {
        "task.yaml": json.dumps({**task, "solution": "seed"}),
        "seed/deep/answer.py": SEED,
        "evaluator.py": EVALUATOR.replace('"solution", path', '"answer", f"{path}/deep/answer.py"'),
    }
    return write(folder, files)


def harbor_task(folder: Path, image: str) -> Path:
    score = "import evaluator; print(evaluator.evaluate('/srv/solution.py')['combined_score'])"
    test = f'cd /tests && python3 -c "{score}" >/logs/verifier/reward.txt'
    files = {
        "instruction.md": "Return a larger number.\n",
        "task.toml": f"[environment]\ndocker_image = '{image}'\nworkdir = '/srv'\n",
        "solution/solve.sh": f"#!/bin/bash\n{CHANGE}\n",
        "tests/test.sh": f"#!/bin/bash\n{test}\n",
        "tests/evaluator.py": EVALUATOR,
    }
    (folder / "environment").mkdir(parents=True)
    return write(folder, files)


def inspect_task(folder: Path, image: str) -> Path:
    """Writes a program that takes the trials and the jobs, and prints the scores.

    It asks no model.
    """
    # This is the service that Inspect writes by default, apart from the image.
    service = {
        "image": image,
        "x-local": True,
        "command": "tail -f /dev/null",
        "init": True,
        "network_mode": "none",
        "stop_grace_period": "1s",
        "working_dir": "/srv",
    }
    program = f"""\
import json, os, sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def change():
    async def solve(state, generate):
        await sandbox().exec(["sh", "-c", {CHANGE!r}])
        return state
    return solve

@scorer(metrics=[mean()])
def evaluator():
    async def score(state, target):
        code = {EVALUATOR!r} + "print(evaluate('solution.py')['combined_score'])"
        return Score(value=float((await sandbox().exec(["python3", "-c", code])).stdout))
    return score

os.chdir(os.path.dirname(__file__))
trials, jobs = map(int, sys.argv[1:])
samples = [Sample(input="Return a larger number.") for _ in range(trials)]
task = Task(samples, solver=change(), scorer=evaluator(), sandbox=("docker", "compose.yaml"))
[log] = eval(task, model="mockllm/model", max_samples=jobs, max_sandboxes=jobs, display="none")
print(json.dumps([sample.scores["evaluator"].value for sample in log.samples]))
"""
    files = {"compose.yaml": json.dumps({"services": {"default": service}}), "trivial.py": program}
    return write(folder, files) / "trivial.py"
