"""Scores point sets by their exact star discrepancy, one case in each cascade stage.

A stage reports the score so far, with later cases counted as 0, so stopping early never pays.
"""

from __future__ import annotations

import functools
import importlib.util
import sys
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Case(NamedTuple):
    size: int
    dimensions: int
    halton_discrepancy: float


CASES = (
    Case(100, 2, 0.050239197530864255),
    Case(64, 3, 0.08958333333333324),
    Case(32, 4, 0.20325491307634158),
)


class BadPointsError(Exception):
    """What the solution returned is not a set of points in the unit cube."""


def evaluate_stage1(path: str) -> dict[str, object]:
    return score(path, CASES[:1])


def evaluate_stage2(path: str) -> dict[str, object]:
    return score(path, CASES[:2])


def evaluate_stage3(path: str) -> dict[str, object]:
    return score(path, CASES)


def evaluate(path: str) -> dict[str, object]:
    return score(path, CASES)


def score(path: str, cases: tuple[Case, ...]) -> dict[str, object]:
    total = 0.0
    metrics = {}
    notes = []
    for case in cases:
        call = f"points({case.size}, {case.dimensions})"
        try:
            discrepancy, worst_box = measure(path, case)
        except BadPointsError as fault:
            return {"combined_score": 0.0, "valid": False, "feedback": f"{call} {fault}"}
        earned = case.halton_discrepancy / discrepancy
        total += earned
        metrics[f"discrepancy_{case.dimensions}d"] = discrepancy
        notes.append(f"{call}: discrepancy {discrepancy:.5f} earns {earned:.3f}; {worst_box}")
    if len(cases) < len(CASES):
        notes.append("Later cases have not run: the second needs a score of 0.3, the third 0.6.")
    feedback = "\n".join(notes)
    return {"combined_score": total / len(CASES), "valid": True, "feedback": feedback, **metrics}


@functools.lru_cache
def measure(path: str, case: Case) -> tuple[float, str]:
    return star_discrepancy(checked(load(path).points(case.size, case.dimensions), case))


@functools.lru_cache
def load(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("solution", path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules["solution"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def checked(returned: object, case: Case) -> NDArray[np.float64]:
    # A plain copy: masks and array subclasses do not survive it.
    try:
        given = np.array(returned)
    except ValueError as error:
        raise BadPointsError(f"returned no rectangular array: {error}") from None
    if given.shape != (case.size, case.dimensions):
        raise BadPointsError(f"returned an array of shape {given.shape}")
    if given.dtype.kind != "f":
        raise BadPointsError(f"returned an array of {given.dtype}, not of floats")
    points = given.astype(np.float64)
    # Written so that NaN fails too.
    outside = np.argwhere(~((points >= 0) & (points < 1)))
    if len(outside):
        row, axis = outside[0]
        raise BadPointsError(f"has {points[row, axis]} at [{row}, {axis}], outside [0, 1)")
    return points


def star_discrepancy(points: NDArray[np.float64]) -> tuple[float, str]:
    """Tries every box whose far corner is made of the points' coordinates and 1."""
    size, dimensions = points.shape
    grids = [np.append(np.unique(column), 1.0) for column in points.T]
    # Counted one cell further along each axis, so that the two slices below give the points in
    # each box with and without its far faces.
    counts = np.zeros([len(grid) + 1 for grid in grids], dtype=np.int16)
    cells = tuple(np.searchsorted(grid, column) + 1 for grid, column in zip(grids, points.T))
    np.add.at(counts, cells, 1)
    for axis in range(dimensions):
        np.cumsum(counts, axis=axis, out=counts)
    volumes = functools.reduce(np.multiply.outer, grids)
    excess = counts[(slice(1, None),) * dimensions] / size - volumes
    lack = volumes - counts[(slice(None, -1),) * dimensions] / size
    gaps, word = (excess, "many") if excess.max() >= lack.max() else (lack, "few")
    worst = np.unravel_index(gaps.argmax(), gaps.shape)
    corner = ", ".join(f"{grid[index]:.4f}" for grid, index in zip(grids, worst))
    return float(gaps.max()), f"the box up to ({corner}) has too {word} points"
