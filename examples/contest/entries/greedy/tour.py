"""Starts at a random point, and always goes on to the nearest."""

from __future__ import annotations

import math
import random


def tour(points: list[tuple[float, float]]) -> list[int]:
    order = [random.randrange(len(points))]
    while len(order) < len(points):
        left = set(range(len(points))) - set(order)
        order.append(min(left, key=lambda index: math.dist(points[order[-1]], points[index])))
    return order
