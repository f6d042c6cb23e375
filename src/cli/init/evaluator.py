"""Scores a solution. Higher is better, and the agent sees the feedback."""

import importlib.util
import itertools
import math

COUNT = 12


def evaluate(path: str) -> dict[str, object]:
    spec = importlib.util.spec_from_file_location("solution", path)
    if spec is None or spec.loader is None:
        raise ImportError(path)
    solution = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(solution)

    # Check what the solution returns, and work out the score here: never take its word for it.
    points = [(float(x), float(y)) for x, y in solution.place(COUNT)]
    if len(points) != COUNT:
        return {"valid": False, "feedback": f"Expected {COUNT} points, but got {len(points)}."}
    if not all(0 <= x <= 1 and 0 <= y <= 1 for x, y in points):
        return {"valid": False, "feedback": "A point lies outside the unit square."}
    pairs = itertools.combinations(points, 2)
    distance, one, other = min((math.dist(a, b), a, b) for a, b in pairs)
    return {"combined_score": distance, "feedback": f"The closest points are {one} and {other}."}
