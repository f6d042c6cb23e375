"""Scores binary codes by their merit factor, in exact integer arithmetic."""

from __future__ import annotations

import importlib.util
import sys
from types import ModuleType

LENGTHS = (103, 199, 307)


class BadCodeError(Exception):
    """What the solution returned is not a binary code of the right length."""


def evaluate(path: str) -> dict[str, object]:
    solution = load(path)
    merits: dict[str, float] = {}
    notes = []
    for length in LENGTHS:
        try:
            code = checked(solution.code(length), length)
        except BadCodeError as fault:
            return {"combined_score": 0.0, "valid": False, "feedback": f"code({length}) {fault}"}
        sidelobes = [sum(a * b for a, b in zip(code, code[shift:])) for shift in range(1, length)]
        # Never zero: the last sidelobe is 1 or -1.
        energy = sum(value * value for value in sidelobes)
        merit = merits[f"merit_{length}"] = length * length / (2 * energy)
        peak = max(map(abs, sidelobes))
        notes.append(f"length {length}: merit factor {merit:.3f}, energy {energy}, peak {peak}")
    score = sum(merits.values()) / len(merits)
    return {"combined_score": score, "valid": True, "feedback": "\n".join(notes), **merits}


def load(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("solution", path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules["solution"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def checked(code: object, length: int) -> list[int]:
    # Exact types, because a subclass could redefine equality or multiplication.
    if type(code) is not list:
        raise BadCodeError(f"returned {type(code).__name__}, not a list")
    copy = list(code)
    if len(copy) != length:
        raise BadCodeError(f"returned {len(copy)} entries")
    for index, entry in enumerate(copy):
        if type(entry) is not int or entry not in (1, -1):
            raise BadCodeError(f"has {entry!r:.40} at index {index}; only the ints 1 and -1 count")
    return copy
