from __future__ import annotations


def tour(points: list[tuple[float, float]]) -> list[int]:
    return list(range(len(points)))
