"""Scores a packing on the private instances if they are there, and else on the public ones."""

from __future__ import annotations

import random
import runpy
from pathlib import Path
from statistics import mean

HERE = Path(__file__).parent
CAPACITY = 100


def evaluate(path: str) -> dict[str, object]:
    pack = runpy.run_path(path)["pack"]
    private = HERE / "private" / "seeds.txt"
    seeds = (private if private.exists() else HERE / "seeds.txt").read_text().split()
    shares = []
    for seed in seeds:
        generator = random.Random(seed)
        sizes = [generator.randint(10, 70) for _ in range(60)]
        bins = [int(number) for number in pack(list(sizes), CAPACITY)]
        loads = dict.fromkeys(bins, 0)
        for number, size in zip(bins, sizes):
            loads[number] += size
        if len(bins) != len(sizes) or max(loads.values()) > CAPACITY:
            return {"valid": False, "feedback": "Each item needs a bin, and no bin may overflow."}
        shares.append(sum(sizes) / (CAPACITY * len(loads)))
    return {"combined_score": mean(shares)}
