"""Loads the task's evaluator and calls its functions."""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location

from .imports import StandardLibraryFirst, load_late

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Awaitable

_STAGES = ("evaluate_stage1", "evaluate_stage2", "evaluate_stage3")


class Evaluator:
    """Imports an evaluator's file, and calls its stages."""

    def __init__(self, path: str, adapter: dict[str, object] | None) -> None:
        self._file_name = os.path.basename(path)
        self._loop: AbstractEventLoop | None = None
        self._module: object
        if adapter is not None:
            self._module = load_late(f"adapters/{adapter['kind']}.py").Adapter(path, adapter)
            return
        # The module keeps its own name if it can, because spawned workers import it by that name.
        name = os.path.splitext(self._file_name)[0]
        if "." in name or name in sys.modules:
            name = "_evaluator"
        loader = SourceFileLoader(name, path)
        spec = spec_from_file_location(name, path, loader=loader)
        if spec is None:
            raise ImportError(f"cannot import {path}")
        self._module = sys.modules[name] = module_from_spec(spec)
        loader.exec_module(sys.modules[name])

    def stages(self, *, cascade: bool) -> list[str]:
        """Returns the names of the functions to call, in order."""
        found: list[str] = []
        for name in _STAGES if cascade else ():
            if not self._has(name):
                break
            found.append(name)
        if not found and not self._has("evaluate"):
            raise AttributeError(f"{self._file_name} has no function evaluate(path)")
        return found or ["evaluate"]

    def call(self, stage: str, solution: str) -> dict[object, object]:
        """Calls one stage with the solution's path, and returns its result as a dict."""
        value = getattr(self._module, stage)(solution)
        if hasattr(type(value), "__await__"):
            value = self._wait_for(value)
        return _as_dict(value, stage)

    def _has(self, name: str) -> bool:
        return callable(getattr(self._module, name, None))

    def _wait_for(self, pending: Awaitable[object]) -> object:
        # `asyncio.run` would wait for leftover threads, and give each stage a different loop.
        if self._loop is None:
            with StandardLibraryFirst():
                import asyncio

                self._loop = asyncio.new_event_loop()
                asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(pending)


def _as_dict(value: object, stage: str) -> dict[object, object]:
    """Converts a stage's result, which is a dict or an object with `metrics`, to a dict."""
    metrics = value if isinstance(value, dict) else getattr(value, "metrics", None)
    if not isinstance(metrics, dict):
        raise TypeError(
            f"{stage}() returned {type(value).__name__}; "
            'it must return a dict, such as {"combined_score": 1.0}'
        )
    result = dict(metrics)
    artifacts = getattr(value, "artifacts", None)
    if isinstance(artifacts, dict) and artifacts:
        inner = result.get("artifacts")
        result["artifacts"] = {**inner, **artifacts} if isinstance(inner, dict) else artifacts
    return result
