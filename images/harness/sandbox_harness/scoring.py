"""Runs one scoring, from reading the request to sending the report."""

from __future__ import annotations

import os
import sys
from time import monotonic

from . import cascade, failure, imports, plain, privacy, streams
from .channel import Channel
from .evaluator import Evaluator
from .guards import levels
from .installation import Installation
from .request import Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .watch import SolutionWatch


def main() -> None:
    try:
        channel = Channel()
        privacy.make_undumpable()
        request = Request(sys.stdin.buffer.readline())
    except (OSError, ValueError) as error:
        sys.stderr.write(f"the scoring harness cannot start: {error}\n")
        sys.exit(2)
    streams.prepare()
    if request.checkout is not None:
        # This comes first, since the watch would take it for the evaluator's doing.
        _copy_writable(request.solution, request.checkout)
    installation = Installation(request)
    imports.enter_task([os.path.dirname(request.evaluator)], request.excluded_folders)
    report = _score(request, installation.watch)
    if request.seal is None:
        levels.report_pools(installation.notes)
    if installation.timer is not None:
        report["seal_share"] = installation.timer.seal_share()
    # Flushes first, because the supervisor may kill this process as soon as it has the report.
    streams.flush()
    channel.send(plain.encode(report))
    # A normal exit would wait for the threads that an evaluator left behind.
    os._exit(0)


def _copy_writable(folder: str, target: str) -> None:
    import shutil

    shutil.copytree(folder, target, symlinks=True)
    for top, _, names in os.walk(target):
        for path in (top, *(os.path.join(top, name) for name in names)):
            if not os.path.islink(path):
                os.chmod(path, os.stat(path).st_mode | 0o200)


def _score(request: Request, watch: SolutionWatch) -> dict[str, object]:
    """Runs the evaluator's stages, and returns the report of what they returned or raised."""
    sys.argv = [request.evaluator]
    merged: dict[object, object] | None = None
    phase = "load"
    try:
        evaluator = Evaluator(request.evaluator, request.adapter)
        stages = evaluator.stages(cascade=request.thresholds is not None)
        phase = "evaluate"
        for index, stage in enumerate(stages[: request.max_stages]):
            if merged is not None and not cascade.passes_gate(merged, index - 1, request):
                break
            start = monotonic()
            result = evaluator.call(stage, request.checkout or request.solution)
            limit = request.stage_seconds
            if limit is not None and stage != "evaluate" and monotonic() - start > limit:
                result = {"validity": 0, "error": f"{stage} passed its time limit of {limit:g}s"}
            merged = cascade.merge(merged or {}, result)
        return {"outcome": "returned", "result": plain.result(merged or {})}
    except BaseException as error:
        return {
            "outcome": "raised",
            "phase": phase,
            # This is read before the traceback is formatted, because that opens source files.
            "touched_solution": watch.touched(),
            **failure.describe(error),
            "result": _earlier_stages(merged),
        }


def _earlier_stages(merged: dict[object, object] | None) -> dict[str, object] | None:
    """Returns the result of the stages that ended before a failure, if it can be reported."""
    try:
        return None if merged is None else plain.result(merged)
    except Exception:
        return None
