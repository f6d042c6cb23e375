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
    ratio, control = found["median_ratio"], found["median_control_ratio"]
    scored, unscored = len(found["tasks"]), len(found["skipped"])
    yield Finding(
        f"a timed score, median of {scored} AlgoTune tasks ({unscored} gave none)",
        f"sealed {ratio:.3f} x direct",
        f"direct again {control:.3f} x",
        f"{ratio - 1:+.1%}",
        "within 3%",
        abs(ratio - 1) <= 0.03,
        found,
    )
