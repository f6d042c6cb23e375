from __future__ import annotations

from itertools import combinations
from pathlib import Path


def allowed(numbers: set[int]) -> bool:
    gaps = [abs(a - b) for a, b in combinations(numbers, 2)]
    return len(gaps) == len(set(gaps))


def evaluate(path: str) -> dict[str, object]:
    numbers = set(map(int, Path(path).read_text().split()))
    if numbers <= set(range(1, 101)) and allowed(numbers):
        return {"combined_score": len(numbers)}
    return {"combined_score": 0, "valid": False, "feedback": "out of range, or a repeated gap"}
