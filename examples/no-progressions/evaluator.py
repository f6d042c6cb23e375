from __future__ import annotations

from pathlib import Path


def allowed(numbers: set[int]) -> bool:
    return not any(2 * b - a in numbers for a in numbers for b in numbers if a < b)


def evaluate(path: str) -> dict[str, object]:
    chosen = {int(word) for word in Path(path).read_text().split()}
    valid = all(1 <= number <= 100 for number in chosen) and allowed(chosen)
    feedback = "" if valid else "a number is out of range, or halfway between two others"
    return {"combined_score": len(chosen) if valid else 0, "valid": valid, "feedback": feedback}
