"""Defines the result class that evaluators written for OpenEvolve or SkyDiscover import."""

from __future__ import annotations


class EvaluationResult:
    def __init__(
        self, metrics: dict[str, object], artifacts: dict[str, object] | None = None
    ) -> None:
        self.metrics = metrics
        self.artifacts = {} if artifacts is None else artifacts

    @classmethod
    def from_dict(cls, metrics: dict[str, object]) -> EvaluationResult:
        return cls(metrics)

    def to_dict(self) -> dict[str, object]:
        return self.metrics
