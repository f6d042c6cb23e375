"""The trivial task that we, Harbor and the floor all work on."""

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
    """The same, with the function in a folder solution."""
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
