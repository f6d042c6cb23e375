"""Puts each item, the largest first, into the first bin that has room."""

from __future__ import annotations


def pack(sizes: list[int], capacity: int) -> list[int]:
    loads, bins = [0] * len(sizes), [0] * len(sizes)
    for item in sorted(range(len(sizes)), key=lambda item: -sizes[item]):
        bins[item] = next(at for at, load in enumerate(loads) if load + sizes[item] <= capacity)
        loads[bins[item]] += sizes[item]
    return bins
