"""Measures what the relay and the gateway add, against the same client on a direct connection."""

from __future__ import annotations

import json
import sys
from statistics import median
from typing import Iterator

import upstream
from context import Context
from findings import Finding, ms, percentile
from ours import INSIDE, TOKEN, python_command
from process import output

ROUNDS = 2
MOST_ADDED = 0.002
SITUATIONS = {"alone": "", "beside": ", beside 20 MB requests"}


def gateway(context: Context) -> Iterator[Finding]:
    sandbox, ours, direct = context.sandbox, [], []
    sandbox.build(sandbox.task)
    client = f'{python_command("ask_model.py")} "$ANTHROPIC_BASE_URL" {TOKEN} result.json'
    with upstream.serving(client) as url:
        for _ in range(ROUNDS):
            ours.append(sandbox.run(sandbox.task, "--upstream", url).result())
            result = sandbox.new_path()
            output(sys.executable, INSIDE / "ask_model.py", url, TOKEN, result)
            direct.append(json.loads(result.read_text()))
    for situation, words in SITUATIONS.items():
        for what in ("first byte", "event"):
            us, them = (
                [seconds for result in side for seconds in result[situation][what]]
                for side in (ours, direct)
            )
            yield compare(f"gateway: {what}{words}", us, them, MOST_ADDED)
    us, them = ([one for result in side for one in result["large"]] for side in (ours, direct))
    yield compare("gateway: a 20 MB request itself", us, them, None)


def compare(work: str, ours: list[float], direct: list[float], most: float | None) -> Finding:
    (us, our_p95), (them, their_p95) = ((median(s), percentile(s, 0.95)) for s in (ours, direct))
    return Finding(
        work,
        f"{ms(us)} (p95 {ms(our_p95)})",
        f"direct {ms(them)} (p95 {ms(their_p95)})",
        f"{ms(us - them)} added",
        f"under {most * 1e3:.0f} ms" if most else "",
        us - them < most if most else None,
        {"median": us, "p95": our_p95, "direct_median": them, "direct_p95": their_p95},
    )
