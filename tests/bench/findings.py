"""Holds what each row of the benchmark found, and formats the table."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Sequence


class BenchError(Exception):
    """Something could not be measured. The message names the cause and the fix."""


@dataclass
class Finding:
    work: str
    ours: str
    other: str
    ratio: str
    target: str
    met: bool | None
    """Whether the target was met, or None if there is no target."""
    figures: dict[str, object] = field(default_factory=dict)

    def cells(self) -> list[str]:
        outcome = {True: "met", False: "MISSED", None: ""}[self.met]
        return [self.work, self.ours, self.other, self.ratio, self.target, outcome]


def table(findings: Sequence[Finding]) -> str:
    """Returns the findings as a Markdown table, with the columns lined up."""
    rows = [["work", "sandbox", "against", "ratio", "target", ""], *(f.cells() for f in findings)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def percentile(samples: Sequence[float], share: float) -> float:
    return sorted(samples)[math.ceil(share * len(samples)) - 1]


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if abs(seconds) < 0.01 else 0}f} ms"


def mb(size: float) -> str:
    return f"{size / 1e6:.1f} MB"
