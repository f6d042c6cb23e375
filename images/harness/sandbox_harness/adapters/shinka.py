"""Runs a ShinkaEvolve `evaluate.py` as a program, and reads the files that it writes."""

from __future__ import annotations

import json
import os
import runpy
import sys
import tempfile
from typing import Any


class Adapter:
    def __init__(self, evaluator: str, _: dict[str, Any]) -> None:
        self._evaluator = evaluator

    def evaluate(self, program: str) -> dict[str, object]:
        folder = tempfile.mkdtemp(prefix="results-")
        is_confirming = os.environ.get("SANDBOX_CONFIRMING") == "1"
        sys.argv = [self._evaluator, "--program_path", program, "--results_dir", folder]
        try:
            runpy.run_path(self._evaluator, run_name="__main__")
        except SystemExit as error:
            # ShinkaEvolve reads the files whatever the exit code is.
            if error.code and not os.path.exists(os.path.join(folder, "correct.json")):
                raise
        correct, metrics = (_read(folder, name) for name in ("correct.json", "metrics.json"))
        result = {"combined_score": metrics.get("combined_score"), "valid": False}
        if correct.get("correct"):
            result["valid"] = True
        else:
            result["error"] = str(correct.get("error") or "correct.json does not say `correct`.")
        result["feedback"] = metrics.get("text_feedback")
        # The agent sees the results of all other scorings.
        for group in ("public", "private") if is_confirming else ("public",):
            result.update({f"{group}.{k}": v for k, v in (metrics.get(group) or {}).items()})
        return result


def _read(folder: str, name: str) -> dict[str, Any]:
    path = os.path.join(folder, name)
    if not os.path.lexists(path):
        return {}
    if os.lstat(path).st_uid != os.getuid():
        raise PermissionError(f"{name} was written by the solution, and not by evaluate.py")
    with open(path, "rb") as file:
        return dict(json.load(file))
