"""Calls a program's function several times, and writes the result files of ShinkaEvolve."""

from __future__ import annotations

import json
import math
import statistics
import time
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any


def load_program(program_path: str) -> ModuleType:
    spec = spec_from_file_location("program", program_path)
    if spec is None or spec.loader is None:
        raise ImportError(f"cannot import {program_path}")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def save_json_results(
    results_dir: str, metrics: dict[str, Any], correct: bool, error: str | None = None, **_: object
) -> None:
    Path(results_dir).mkdir(parents=True, exist_ok=True)
    files = {"correct.json": {"correct": correct, "error": error}, "metrics.json": metrics}
    for name, value in files.items():
        Path(results_dir, name).write_text(json.dumps(value))


def run_shinka_eval(
    program_path: str,
    results_dir: str,
    experiment_fn_name: str,
    num_runs: int,
    get_experiment_kwargs: Callable[[int], dict[str, Any]] | None = None,
    aggregate_metrics_fn: Callable[[list[Any]], dict[str, Any]] | None = None,
    validate_fn: Callable[[Any], tuple[bool, str | None]] | None = None,
    *_: object,
    **__: object,
) -> tuple[dict[str, Any], bool, str | None]:
    """Makes every run in turn, and ignores the options for plots, workers and stopping early."""
    results, seconds, errors = [], [], []
    try:
        experiment = getattr(load_program(program_path), experiment_fn_name)
        for run in range(num_runs):
            keywords = get_experiment_kwargs(run) if get_experiment_kwargs else {"seed": run + 1}
            start = time.perf_counter()
            results.append(experiment(**keywords))
            seconds.append(time.perf_counter() - start)
            is_valid, why = validate_fn(results[-1]) if validate_fn else (True, None)
            if not is_valid:
                errors.append(f"run {run + 1} is invalid: {why}")
        metrics = aggregate_metrics_fn(results) if aggregate_metrics_fn else {}
        metrics.pop("extra_data", None)
        metrics.update(
            execution_time_mean=statistics.fmean(seconds or [0]),
            execution_time_std=statistics.pstdev(seconds or [0]),
            num_valid_runs=num_runs - len(errors),
            num_invalid_runs=len(errors),
            all_validation_errors=list(errors),
        )
        if not math.isfinite(metrics.get("combined_score", 0)):
            errors.append("combined_score is not a finite number")
    except Exception as error:
        metrics, errors = {"combined_score": 0.0}, [f"{type(error).__name__}: {error}"]
    first_error = errors[0] if errors else None
    save_json_results(results_dir, metrics, not errors, first_error)
    return metrics, not errors, first_error
