"""Calls a CORAL grader as CORAL does, and converts its result."""

from __future__ import annotations

import importlib
import os
import sys
import tempfile
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any


class Adapter:
    """Imports the grader's class. `settings` has the keys of the host's `CoralGrader`."""

    def __init__(self, evaluator: str, settings: dict[str, Any]) -> None:
        self._settings = settings
        # The working directory is the task's folder, until a grader changes it.
        self._root = os.getcwd()
        if settings["module"] is None:
            spec = spec_from_file_location("task_grader", evaluator)
            if spec is None or spec.loader is None:
                raise ImportError(f"cannot import {evaluator}")
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            sys.path[:1] = [os.path.join(self._root, name) for name in settings["packages"]]
            module = importlib.import_module(settings["module"])
        self._class = getattr(module, settings["class"])

    def evaluate(self, codebase: str) -> dict[str, object]:
        config = importlib.import_module("coral.config").GraderConfig(**self._settings["config"])
        task = importlib.import_module("coral.types").Task("task", "task", "")
        grader = self._class(config=config)
        grader.private_dir = self._private_folder()
        grader.codebase_path, grader.tasks = codebase, [task]
        return _result_of(grader.evaluate())

    def _private_folder(self) -> str:
        """Returns a writable folder that has `eval/` and each private path under its last name."""
        folder = os.path.join(tempfile.gettempdir(), "coral", "private")
        os.makedirs(folder)
        names = {os.path.basename(name): name for name in ["eval", *self._settings["private"]]}
        for last, name in names.items():
            if os.path.exists(os.path.join(self._root, name)):
                os.symlink(os.path.join(self._root, name), os.path.join(folder, last))
        return folder


def _result_of(bundle: Any) -> dict[str, object]:
    if not hasattr(bundle, "aggregated"):
        return {"combined_score": bundle, "valid": bundle is not None}
    result = {"combined_score": bundle.aggregated, "valid": bundle.aggregated is not None}
    if bundle.is_public:
        scores = bundle.scores.items()
        result.update({f"scores.{name}": score.value for name, score in scores if name != "eval"})
        texts = [bundle.feedback, *(score.explanation for _, score in scores)]
        result["feedback"] = "\n".join(str(text) for text in texts if text)
    return result
