"""Measures the trivial task under Inspect. This row has no target."""

from __future__ import annotations

from statistics import median
from typing import Iterator

from context import Context
from findings import Finding, mb, ms

from .trials import ROUNDS, SWEEP_JOBS


def against_inspect(context: Context) -> Iterator[Finding]:
    sandbox, inspect, trials = context.sandbox, context.inspect, context.trials
    # The first of each warms the page cache.
    pairs = [(sandbox.trivial_trial(), inspect.sweep(1, 1)) for _ in range(ROUNDS + 1)][1:]
    us, them = (median(run.seconds for run in side) for side in zip(*pairs))
    figures: dict[str, object] = {"seconds": us, "inspect_seconds": them}
    ratio = f"{them / us:.1f} x faster"
    yield Finding("one whole trial", ms(us), f"Inspect {them:.1f} s", ratio, "", None, figures)

    us, them = (median(run.peak_bytes for run in side) for side in zip(*pairs))
    figures, ratio = {"bytes": us, "inspect_bytes": them}, f"{us / them:.2f} x"
    yield Finding("memory of one trial", mb(us), f"Inspect {mb(them)}", ratio, "", None, figures)

    us = trials / sandbox.trivial_sweep(trials, SWEEP_JOBS).seconds
    them = trials / inspect.sweep(trials, SWEEP_JOBS).seconds
    yield Finding(
        f"a sweep of {trials} at --jobs {SWEEP_JOBS}",
        f"{us:.2f} trials/s",
        f"Inspect {them:.2f} trials/s",
        f"{us / them:.2f} x the rate",
        "",
        None,
        {"trials_a_second": us, "inspect_trials_a_second": them},
    )
