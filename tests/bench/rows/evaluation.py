"""Compares `run_eval.sh` with Galapagos' ContainerEvaluator, on its tasks and in one image."""

from __future__ import annotations

from statistics import median
from typing import Iterator

from compare import agree
from context import Context
from findings import BenchError, Finding, ms
from ours import python_command

ROUNDS = 2
TIMES = 4


def with_numpy(context: Context) -> Iterator[Finding]:
    yield against_galapagos(context, "circle_packing", "numpy", 0.25)


def with_scipy(context: Context) -> Iterator[Finding]:
    yield against_galapagos(context, "heilbronn_convex_13", "scipy", 0.2)


def against_galapagos(context: Context, task: str, library: str, target: float) -> Finding:
    galapagos, ours, theirs = context.galapagos, [], []
    flags = ["--image", galapagos.image, "--command", python_command("evaluate.py", TIMES, 1)]
    for _ in range(ROUNDS):
        trial = context.sandbox.run(galapagos.tasks / task, *flags)
        if trial.summary()["checkpoints_scored"] != TIMES:
            raise BenchError(f"not every version of {task} was scored:\n{trial.run.output}")
        ours += trial.result()
        theirs += galapagos.evaluate(task, TIMES)
    for one, other in zip(ours, theirs):
        if not (one["valid"] and other["valid"] and agree(one, other)):
            raise BenchError(f"the verdicts on {task} differ or are invalid: {one}, {other}")
    our_seconds, their_seconds = ([one["seconds"] for one in side] for side in (ours, theirs))
    us, them = median(our_seconds), median(their_seconds)
    return Finding(
        f"run_eval.sh on {task} ({library})",
        ms(us),
        f"Galapagos {ms(them)}",
        f"{us / them:.2f} x the time",
        f"at most {target} x",
        us <= target * them,
        {"seconds": our_seconds, "galapagos_seconds": their_seconds},
    )
