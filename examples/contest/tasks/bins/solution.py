from __future__ import annotations


def pack(sizes: list[int], capacity: int) -> list[int]:
    return list(range(len(sizes)))
