"""Holds the `grader` map of a CORAL task."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class GraderConfig:
    timeout: int = 300
    direction: str = "maximize"
    args: dict[str, Any] = field(default_factory=dict)
    private: list[str] = field(default_factory=list)
