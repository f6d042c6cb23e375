"""Drives the harness as its supervisor does: a real process, with a socket as descriptor 3."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

# The tests run a copy, because a child's `__pycache__` among the sources would make cargo rebuild.
COPY = tempfile.TemporaryDirectory()
MAIN = Path(COPY.name).resolve() / "harness" / "main.py"
shutil.copytree(Path(__file__).resolve().parents[2] / "images" / "harness", MAIN.parent)
# Set this to run the harness under another interpreter than pytest's.
PYTHON = os.environ.get("HARNESS_PYTHON", sys.executable)
PATIENCE = 120
# Stands in for the guest's `sandbox-run`, and marks the programs that it runs.
RUNNER = """#!/bin/sh
until [ "$1" = --executable ]; do shift; done
program=$2; shift 4
AS_SOLUTION=1 exec "$program" "$@"
"""


class Harness:
    def __init__(self, root):
        self.task = root / "eval"
        self.solution = root / "fresh" / "solution.py"
        self.log_file = root / "log"
        self.scratch = root / "scratch"
        self.notes = []
        self.timed = False
        (self.scratch / "bin").mkdir(parents=True)
        (self.scratch / "bin" / "sandbox-run").write_text(RUNNER)
        (self.scratch / "bin" / "sandbox-run").chmod(0o755)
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
        with ours, self.log_file.open("ab") as log:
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

    @contextmanager
    def candidate(self, scorer_uid=None):
        """Runs the solution's side, under our own uid, and gives its socket."""
        ours, theirs = socket.socketpair()
        ours.settimeout(PATIENCE)
        # A socket's path must be short.
        with ours, tempfile.TemporaryDirectory() as folder, self.log_file.open("ab") as log:
            with theirs:
                process = subprocess.Popen(
                    [PYTHON, "-B", str(MAIN.with_name("candidate.py"))],
                    cwd=self.task,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    close_fds=False,
                    start_new_session=True,
                    preexec_fn=lambda: _become_descriptor_3(theirs.fileno()),
                )
            try:
                request = {
                    "socket": f"{folder}/socket",
                    "scorer_uid": os.getuid() if scorer_uid is None else scorer_uid,
                    "folder": str(self.task),
                    "shunned": [],
                }
                with process.stdin:
                    process.stdin.write(json.dumps(request).encode() + b"\n")
                assert ours.recv(6) == b"ready\n", self.log
                yield request["socket"]
            finally:
                _end_session(process.pid)
                process.wait()

    def score_with(self, evaluator, solution, sealed=True, scorer_uid=None, **options):
        """`solution` is a file's text, or a folder's as a dict."""
        if isinstance(solution, dict):
            self.solution = self.solution.with_suffix("")
            self.solution.mkdir(exist_ok=True)
            for name, source in solution.items():
                (self.solution / name).write_text(textwrap.dedent(source), encoding="utf-8")
        else:
            self.solution.write_text(textwrap.dedent(solution), encoding="utf-8")
        if not sealed:
            return self._report(evaluator, **options)
        with self.candidate(scorer_uid) as path:
            return self._report(evaluator, seal={"socket": path, "uid": os.getuid()}, **options)

    def _report(self, evaluator, thresholds=None, metric="combined_score", **fields):
        request = {
            "evaluator": str(evaluator),
            "solution": str(self.solution),
            "scratch": str(self.scratch),
            "metric": metric,
            "timed": self.timed,
            "cascade": None if thresholds is None else {"thresholds": thresholds},
            **fields,
        }
        with self._taking_notes():
            code, written = self.exchange(json.dumps(request))
        refusals = [note for note in self.notes if note.startswith("refused ")]
        if refusals:
            return {"outcome": "refused", "message": refusals[0].removeprefix("refused ")}
        assert code == 0, self.log
        assert written.endswith(b"\n")
        assert len(written) < 2**20
        levels = [level for level in ("shared", "subprocess") if level in self.notes]
        return {**json.loads(written), "isolation": [*levels, "sealed"][0]}

    @contextmanager
    def _taking_notes(self):
        folder = os.open(self.scratch, os.O_PATH)
        address = f"/proc/self/fd/{folder}/notes"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notes:
            notes.bind(address)
            self.notes = []
            received = iter(lambda: notes.recv(4096).decode(), "")
            reader = threading.Thread(target=self.notes.extend, args=[received])
            reader.start()
            try:
                yield
            finally:
                notes.sendto(b"", address)
                reader.join()
                os.remove(address)
                os.close(folder)

    def score(self, evaluator, solution="VALUE = 2", name="evaluator.py", **options):
        self.write(name, evaluator)
        return self.score_with(self.task / name, solution, **options)

    def result(self, evaluator, **options):
        report = self.score(evaluator, **options)
        assert report["outcome"] == "returned", report
        return report["result"]


def _end_session(leader):
    """Kills every group in the session that we started, since a timed worker has its own."""
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ProcessLookupError):
            if os.getsid(pid) == leader:
                os.killpg(os.getpgid(pid), signal.SIGKILL)


def _become_descriptor_3(descriptor):
    os.dup2(descriptor, 3)
    os.set_inheritable(3, True)


@pytest.fixture
def harness(tmp_path):
    return Harness(tmp_path)
