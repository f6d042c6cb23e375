"""Holds the values that a CORAL grader is given and returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Task:
    id: str
    name: str
    description: str
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class Score:
    value: float | None
    name: str
    explanation: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class ScoreBundle:
    scores: dict[str, Score]
    aggregated: float | None = None
    is_public: bool = True
    feedback: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    def get(self, name: str) -> Score | None:
        return self.scores.get(name)

    def get_score_value(self, name: str, default: float = 0.0) -> float:
        value = getattr(self.get(name), "value", None)
        return default if value is None else float(value)

    def compute_aggregated(self, weights: dict[str, float] | None = None) -> float:
        """Returns the weighted mean of the scores that have a value."""
        names = [name for name, score in self.scores.items() if score.value is not None]
        shares = {name: (weights or {}).get(name, 1.0) for name in names}
        total = sum(shares.values())
        weighted = sum(self.get_score_value(name) * share for name, share in shares.items())
        return weighted / total if total > 0 else 0.0
