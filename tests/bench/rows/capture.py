"""From a solution's being written to its `captured` event, while earlier ones are scored."""

from __future__ import annotations

from datetime import datetime, timezone
from statistics import median
from typing import Iterator

from findings import BenchError, Finding, ms, percentile
from ours import python_command
from setting import Setting

VERSIONS = 40
# No multiple of a poll's period, and within the limit on captures.
SECONDS_APART = 0.31


def capture(setting: Setting) -> Iterator[Finding]:
    command = python_command("save.py", VERSIONS, SECONDS_APART)
    trial = setting.sandbox.run(setting.sandbox.task, "--command", command)
    captured_at = {event["sha256"]: epoch(event["time"]) for event in trial.events("captured")}
    begun_at = trial.result()
    if lost := begun_at.keys() - captured_at.keys():
        raise BenchError(f"{len(lost)} of {VERSIONS} versions were never captured")
    delays = [captured_at[version] - begun for version, begun in begun_at.items()]
    p95 = percentile(delays, 0.95)
    ours = f"p95 {ms(p95)} (median {ms(median(delays))})"
    work, target = "a solution written, to captured", "p95 under 100 ms"
    yield Finding(work, ours, "", "", target, p95 < 0.1, {"seconds": delays})


def epoch(text: str) -> float:
    whole, _, fraction = text.rstrip("Z").partition(".")
    second = datetime.fromisoformat(whole).replace(tzinfo=timezone.utc)
    return second.timestamp() + float(f"0.{fraction}")
