"""Gives a CORAL grader the attributes and helpers that it expects."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from ..config import GraderConfig
from ..types import Score, ScoreBundle, Task


class TaskGrader:
    codebase_path: str
    private_dir: str
    # Every scoring is a full one.
    tune = False
    budget_class = "real"

    def __init__(self, config: GraderConfig) -> None:
        self.config = config
        self.tasks: list[Task] = []

    @property
    def args(self) -> dict[str, Any]:
        return self.config.args

    @property
    def timeout(self) -> int | None:
        return self.config.timeout or None

    @property
    def eval_logs_dir(self) -> Path:
        """Returns a folder that lasts for this scoring."""
        folder = Path(self.private_dir).with_name("eval_logs")
        folder.mkdir(exist_ok=True)
        return folder

    def eval_logs_worktree_path(self, abs_path: Path) -> Path:
        return Path(abs_path)

    def get_python_command(self) -> list[str]:
        """Returns the image's Python, which has the seed's dependencies."""
        return [sys.executable]

    def run_program(self, filename: str, *cmd_args: str) -> subprocess.CompletedProcess[str]:
        program = Path(self.codebase_path, filename)
        if not program.exists():
            raise FileNotFoundError(f"the solution has no {filename}")
        return self._run_python([str(program), *cmd_args], self.timeout, self.codebase_path)

    def run_script(self, script: str, *, timeout: int = 300) -> subprocess.CompletedProcess[str]:
        return self._run_python(["-c", script], timeout, None)

    def run_script_json(self, script: str, *, timeout: int = 300) -> Any:
        """Returns the script's output as JSON, or else its last line that is a JSON object."""
        ended = self.run_script(script, timeout=timeout)
        if ended.returncode:
            raise RuntimeError(ended.stderr.strip()[-2000:])
        objects = [line for line in ended.stdout.splitlines() if line.lstrip().startswith("{")]
        for text in [ended.stdout, *reversed(objects)]:
            with contextlib.suppress(ValueError):
                return json.loads(text)
        raise RuntimeError(f"the script printed no JSON\n{(ended.stdout + ended.stderr)[-1000:]}")

    def read_eval_path(self, relative_path: str) -> Path:
        return Path(self.private_dir, "eval", relative_path)

    def read_eval(self, relative_path: str) -> str:
        return self.read_eval_path(relative_path).read_text()

    def bundle(
        self,
        value: float | None,
        explanation: str = "",
        feedback: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> ScoreBundle:
        scores = {"eval": Score(value, "eval", explanation or None)}
        return ScoreBundle(scores, value, feedback=feedback, metadata=metadata or {})

    score = bundle

    def fail(self, explanation: str = "", feedback: str | None = None) -> ScoreBundle:
        return self.bundle(None, explanation, feedback)

    def _run_python(
        self, words: list[str], timeout: int | None, folder: str | None
    ) -> subprocess.CompletedProcess[str]:
        command = [*self.get_python_command(), *words]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=timeout, cwd=folder, check=False
        )
