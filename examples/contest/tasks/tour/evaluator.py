"""Scores a trip on the private instances if they are there, and else on the public ones."""

from __future__ import annotations

import math
import random
import runpy
from pathlib import Path
from statistics import mean

HERE = Path(__file__).parent


def evaluate(path: str) -> dict[str, object]:
    tour = runpy.run_path(path)["tour"]
    private = HERE / "private" / "seeds.txt"
    seeds = (private if private.exists() else HERE / "seeds.txt").read_text().split()
    lengths = []
    for seed in seeds:
        generator = random.Random(seed)
        points = [(generator.random(), generator.random()) for _ in range(30)]
        order = [int(index) for index in tour(list(points))]
        if sorted(order) != list(range(len(points))):
            return {"valid": False, "feedback": "The trip must visit each point once."}
        legs = zip(order, order[1:] + order[:1])
        lengths.append(sum(math.dist(points[start], points[end]) for start, end in legs))
    return {"combined_score": mean(lengths)}
