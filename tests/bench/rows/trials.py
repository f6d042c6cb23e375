"""Measures whole trials, alone and many at once."""

from __future__ import annotations

import json
import time
from statistics import median
from typing import Iterator

import floor
from context import Context
from engine import Engine
from findings import Finding, mb, ms
from process import machine_busy_seconds

ROUNDS = 3
PAIRS_IN_A_ROUND = 5
SWEEP_JOBS = 16
MEMORY_JOBS = 32
HARBOR_AT_ONCE = 40


def trial(context: Context) -> Iterator[Finding]:
    # Neither side pays for a cold page cache.
    context.sandbox.trivial_trial()
    floor.trial(context.engine, context.image)
    ours, floors, harbors, busy, stopping = [], [], [], [], []
    for _ in range(ROUNDS):
        for _ in range(PAIRS_IN_A_ROUND):
            ours.append(context.sandbox.trivial_trial().seconds)
            floors.append(floor.trial(context.engine, context.image))
        if context.harbor:
            began, busy_before = time.time(), machine_busy_seconds()
            harbors.append(context.harbor.sweep(1, 1).seconds)
            busy.append(machine_busy_seconds() - busy_before)
            stopping.append(seconds_stopping(context.engine, began))
    us, least = median(ours), median(floors)
    yield Finding(
        "one whole trial",
        ms(us),
        f"floor {ms(least)}",
        f"{us / least:.2f} x the time",
        "at most 1 x",
        us <= least,
        {"seconds": ours, "floor_seconds": floors},
    )
    if not harbors:
        return
    them, idle = median(harbors), median(stopping)
    yield Finding(
        "one whole trial",
        ms(us),
        f"Harbor {them:.1f} s",
        f"{them / us:.1f} x faster",
        "at least 15 x",
        them >= 15 * us,
        {"seconds": ours, "harbor_seconds": harbors},
    )
    yield Finding(
        "Harbor's idle wait for its container to stop",
        "",
        f"{idle:.1f} s; {median(busy):.1f} s of processor time in all",
        f"{idle / them:.0%} of its time; {(them - idle) / us:.1f} x faster without",
        "",
        None,
        {"harbor_stopping_seconds": stopping, "machine_busy_seconds": busy},
    )


def seconds_stopping(engine: Engine, since: float) -> float:
    """Returns the time from the first signal to a compose container until its death."""
    log = engine.send("GET", f"/events?since={since:.6f}&until={time.time():.6f}")
    signalled: dict[str, int] = {}
    nanoseconds = 0
    for event in map(json.loads, log.splitlines()):
        name, labels = event["Actor"]["ID"], event["Actor"]["Attributes"] or {}
        if event["Action"] == "kill" and "com.docker.compose.project" in labels:
            signalled.setdefault(name, event["timeNano"])
        elif event["Action"] == "die" and name in signalled:
            nanoseconds += event["timeNano"] - signalled.pop(name)
    return nanoseconds / 1e9


def sweep(context: Context) -> Iterator[Finding]:
    trials = context.trials
    our_seconds, floor_seconds = [], []
    # The two alternate, since a shared machine's speed drifts by more than they differ.
    for _ in range(ROUNDS):
        our_seconds.append(context.sandbox.trivial_sweep(trials, SWEEP_JOBS).seconds)
        floor_seconds.append(floor.sweep(context.engine, context.image, trials, SWEEP_JOBS))
    ours, others = trials / median(our_seconds), [("floor", median(floor_seconds), 0.95)]
    if context.harbor:
        others.append(("Harbor", context.harbor.sweep(trials, SWEEP_JOBS).seconds, 3.5))
    for name, seconds, target in others:
        theirs = trials / seconds
        yield Finding(
            f"a sweep of {trials} at --jobs {SWEEP_JOBS}",
            f"{ours:.2f} trials/s",
            f"{name} {theirs:.2f} trials/s",
            f"{ours / theirs:.2f} x the rate",
            f"at least {target} x",
            ours >= target * theirs,
            {"trials_a_second": ours, f"{name.lower()}_trials_a_second": theirs},
        )


def crowd(context: Context) -> Iterator[Finding]:
    sandbox, trials = context.sandbox, context.trials
    run, succeeded = sandbox.try_sweep(sandbox.trivial_plan(trials), trials)
    figures: dict[str, object] = {"failed": trials - succeeded, "seconds": run.seconds}
    other = ""
    if context.harbor:
        theirs = min(trials, HARBOR_AT_ONCE)
        figures["harbor_failed"] = lost = theirs - context.harbor.try_sweep(theirs, theirs)[1]
        other = f"Harbor: {lost} of {theirs} fail"
    ours = f"{trials - succeeded} fail"
    yield Finding(f"{trials} trials at once", ours, other, "", "none", succeeded == trials, figures)


def memory(context: Context) -> Iterator[Finding]:
    ours = median(context.sandbox.trivial_trial().peak_bytes for _ in range(ROUNDS))
    if harbor := context.harbor:
        theirs = harbor.sweep(1, 1).peak_bytes
        yield Finding(
            "memory of one trial",
            mb(ours),
            f"Harbor {mb(theirs)}",
            f"{ours / theirs:.2f} x",
            "at most 0.25 x",
            ours <= 0.25 * theirs,
            {"bytes": ours, "harbor_bytes": theirs},
        )
    else:
        yield Finding("memory of one trial", mb(ours), "", "", "", None, {"bytes": ours})
    peak = context.sandbox.trivial_sweep(context.trials, MEMORY_JOBS).peak_bytes
    work = f"memory of a sweep of {context.trials} at --jobs {MEMORY_JOBS}"
    yield Finding(work, mb(peak), "", "", "under 100 MB", peak < 100e6, {"bytes": peak})
