"""A stand-in for an agent: searches on radar-codes or even-points, and submits after each round.

Usage, in the workspace: search.py random|climb|anneal [ROUNDS [together]]

With `together`, each round begins with the better of its own result and its team's, case by case.
"""

from __future__ import annotations

import functools
import math
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

SOLUTION = Path("solution.py")
TEAMS_BEST = Path("/team/best.py")


class Problem(NamedTuple):
    signature: str
    key: str
    cases: dict[Any, tuple[int, ...]]
    steps: int
    heat: float
    cost: Callable[[list[Any]], float]
    change: Callable[[Any], Any]


def energy(code: list[int]) -> float:
    size = len(code)
    bits = int("".join("1" if entry > 0 else "0" for entry in code), 2)
    return sum(
        (n - 2 * bin((bits ^ bits >> (size - n)) & ((1 << n) - 1)).count("1")) ** 2
        for n in range(1, size)
    )


def discrepancy(points: list[list[float]]) -> float:
    """An estimate, from the boxes at 2,000 fixed corners and at the points themselves."""
    import numpy as np

    cloud = np.array(points)
    corners = np.vstack([np.random.default_rng(0).random((2000, cloud.shape[1])) ** 0.6, cloud])
    inside = functools.reduce(np.logical_and, map(np.less_equal.outer, cloud.T, corners.T))
    return float(np.mean((inside.mean(axis=0) - corners.prod(axis=1)) ** 4) ** 0.25)


def nudge(point: list[float]) -> list[float]:
    return [round(min(max(axis + random.gauss(0, 0.04), 0.0), 0.9999), 4) for axis in point]


CODES = Problem(
    "code(length)",
    "length",
    {n: (n,) for n in (103, 199, 307)},
    400,
    0.012,
    energy,
    lambda entry: -entry,
)
POINTS = Problem(
    "points(count, dimensions)",
    "count",
    {100: (100, 2), 64: (64, 3), 32: (32, 4)},
    80,
    0.006,
    discrepancy,
    nudge,
)


def improve(problem: Problem, start: list[Any], method: str, heat: float) -> list[Any]:
    best = current = start
    lowest = cost = problem.cost(start)
    for _ in range(problem.steps):
        trial = list(current)
        for index in random.sample(range(len(trial)), len(trial) // 2 if method == "random" else 1):
            trial[index] = problem.change(trial[index])
        value = problem.cost(trial)
        if value < cost or (
            method == "anneal" and random.random() < math.exp((1 - value / cost) / heat)
        ):
            current, cost = trial, value
        if cost < lowest:
            best, lowest = current, cost
    return best


def submit(problem: Problem, found: dict[int, list[Any]]) -> None:
    lines = ["FOUND = {"]
    for key, entries in found.items():
        width = 20 if problem is CODES else 1
        rows = (
            ", ".join(map(str, entries[at : at + width])) for at in range(0, len(entries), width)
        )
        lines += [f"    {key}: [", *(f"        {row}," for row in rows), "    ],"]
    SOLUTION.write_text(
        "\n".join(
            [
                *lines,
                "}",
                "",
                "",
                f"def {problem.signature}:",
                f"    return FOUND[{problem.key}]",
                "",
            ]
        )
    )
    subprocess.run(["./run_eval.sh"], check=False)


def read(path: Path) -> tuple[Problem, dict[int, list[Any]]]:
    module: dict[str, Any] = {}
    exec(path.read_text(), module)
    problem, function = (CODES, module["code"]) if "code" in module else (POINTS, module["points"])
    found = {key: function(*arguments) for key, arguments in problem.cases.items()}
    return problem, {
        key: value if isinstance(value, list) else value.round(4).tolist()
        for key, value in found.items()
    }


def main(method: str, rounds: str = "4", manner: str = "apart") -> None:
    problem, found = read(SOLUTION)
    for done in range(int(rounds)):
        if manner == "together" and TEAMS_BEST.exists():
            _, theirs = read(TEAMS_BEST)
            found = {key: min(own, theirs[key], key=problem.cost) for key, own in found.items()}
        found = {
            key: improve(problem, start, method, problem.heat / 2**done)
            for key, start in found.items()
        }
        submit(problem, found)


if __name__ == "__main__":
    main(*sys.argv[1:])
