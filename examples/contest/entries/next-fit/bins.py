"""Fills one bin at a time. This entrant has no entry for the other task."""

from __future__ import annotations


def pack(sizes: list[int], capacity: int) -> list[int]:
    bins, number, load = [], 0, 0
    for size in sizes:
        if load + size > capacity:
            number, load = number + 1, 0
        bins.append(number)
        load += size
    return bins
