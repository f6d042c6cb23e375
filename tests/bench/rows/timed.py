"""Compares a timed task's sealed score with its direct one, by running `sealing.py`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Iterator

from context import Context
from findings import Finding
from process import output

SEALING = Path(__file__).resolve().parent.parent / "sealing.py"


def sealing(context: Context) -> Iterator[Finding]:
    galapagos = context.galapagos
    found = json.loads(output(galapagos.python, "-B", SEALING, galapagos.tasks, "--repeats", "1"))
    scored, unscored, arrays = len(found["tasks"]), len(found["skipped"]), found["arrays"]
    work = f"a timed score, median of {scored} AlgoTune tasks ({unscored} gave none)"
    yield _finding(work, found["median_ratio"], found["median_control_ratio"], 0.85, found)
    ratio, control = (arrays["arrays_1ms"][key] for key in ("ratio", "control_ratio"))
    yield _finding("a timed call of 1 ms, with arrays", ratio, control, 0.95, arrays)


def _finding(
    work: str, ratio: float, control: float, target: float, figures: dict[str, object]
) -> Finding:
    ours, other = f"sealed {ratio:.3f} x direct", f"direct again {control:.3f} x"
    return Finding(work, ours, other, f"{ratio - 1:+.1%}", f"{target} x", ratio >= target, figures)
