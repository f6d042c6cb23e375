"""Drives the harness as its supervisor does: a real process, with a socket as descriptor 3."""

import json
import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

MAIN = Path(__file__).resolve().parents[2] / "images" / "harness" / "main.py"
# Set this to run the harness under another interpreter than pytest's.
PYTHON = os.environ.get("HARNESS_PYTHON", sys.executable)
PATIENCE = 120


class Harness:
    def __init__(self, root):
        self.task = root / "eval"
        self.solution = root / "fresh" / "solution.py"
        self.log_file = root / "log"
        self.task.mkdir()
        self.solution.parent.mkdir()

    @property
    def log(self):
        return self.log_file.read_text(encoding="utf-8")

    def write(self, name, source):
        (self.task / name).write_text(textwrap.dedent(source), encoding="utf-8")

    def exchange(self, line):
        """Returns the exit code and all that was written to descriptor 3."""
        ours, theirs = socket.socketpair()
        ours.settimeout(PATIENCE)
        with ours, self.log_file.open("wb") as log:
            with theirs:
                process = subprocess.Popen(
                    [PYTHON, "-B", str(MAIN)],
                    cwd=self.task,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    close_fds=False,
                    preexec_fn=lambda: _become_descriptor_3(theirs.fileno()),
                )
            try:
                process.stdin.write(line.encode() + b"\n")
                process.stdin.close()
                with ours.makefile("rb") as channel:
                    written = channel.read()
                return process.wait(PATIENCE), written
            finally:
                process.kill()

    def score_with(self, evaluator, solution, thresholds=None, metric="combined_score"):
        self.solution.write_text(textwrap.dedent(solution), encoding="utf-8")
        request = {
            "evaluator": str(evaluator),
            "solution": str(self.solution),
            "metric": metric,
            "cascade": None if thresholds is None else {"thresholds": thresholds},
        }
        code, written = self.exchange(json.dumps(request))
        assert code == 0, self.log
        assert written.endswith(b"\n")
        assert written.count(b"\n") == 1
        assert len(written) < 2**20
        report = json.loads(written.decode())
        assert report["isolation"] == "shared"
        return report

    def score(self, evaluator, solution="VALUE = 2", name="evaluator.py", **options):
        self.write(name, evaluator)
        return self.score_with(self.task / name, solution, **options)

    def result(self, evaluator, **options):
        report = self.score(evaluator, **options)
        assert report["outcome"] == "returned", report
        return report["result"]


def _become_descriptor_3(descriptor):
    os.dup2(descriptor, 3)
    os.set_inheritable(3, True)


@pytest.fixture
def harness(tmp_path):
    return Harness(tmp_path)
