"""Decides whether a cascade's next stage runs, and combines the stages' results."""

from __future__ import annotations

from .plain import number
from .request import Request


def merge(earlier: dict[object, object], later: dict[object, object]) -> dict[object, object]:
    """Combines two results. Later keys overwrite earlier ones, but artifacts accumulate."""
    merged = {**earlier, **later}
    old, new = earlier.get("artifacts"), later.get("artifacts")
    if isinstance(old, dict) and (new is None or isinstance(new, dict)):
        merged["artifacts"] = {**old, **(new or {})}
    return merged


def passes_gate(result: dict[object, object], gate: int, request: Request) -> bool:
    """Returns whether `result` is good enough for the next stage to run.

    Gate 0 follows the first stage. A gate with no threshold of its own uses the last one.
    """
    metric = request.metric
    if request.metric_is_open and metric == "combined_score" and metric not in result:
        metric = "score"
    if _is_invalid(result, metric):
        return False
    if not request.thresholds:
        return True
    threshold = request.thresholds[min(gate, len(request.thresholds) - 1)]
    score = _score(result, metric)
    return score <= threshold if request.minimizes else score >= threshold


def _score(result: dict[object, object], metric: str) -> float:
    """Returns the metric, or else the mean of the numbers, or else NaN, which passes no gate."""
    if metric not in result:
        values = [number(value) for key, value in result.items() if key != "error"]
        numbers = [value for value in values if value is not None and not isinstance(value, bool)]
        return sum(numbers) / len(numbers) if numbers else float("nan")
    value = result[metric]
    try:
        score = float(value) if isinstance(value, str) else number(value)
    except ValueError:
        score = None
    return float("nan") if score is None else score


def _is_invalid(result: dict[object, object], metric: str) -> bool:
    """Returns whether `result` reports a failure, which a later stage must not overwrite.

    This only ends the cascade. The host decides whether the solution is valid.
    """
    artifacts, status = result.get("artifacts"), result.get("status")
    has_error = result.get("error") is not None or (
        isinstance(artifacts, dict) and "error" in artifacts
    )
    return (
        any(number(result.get(key)) in (0, -1) for key in ("validity", "valid"))
        or (bool(number(result.get("timeout"))) and "validity" not in result)
        or (has_error and metric in result and _score(result, metric) == 0)
        or (isinstance(status, str) and status in ("exec_error", "invalid"))
    )
