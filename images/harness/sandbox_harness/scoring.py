"""Runs one scoring, from reading the request to sending the report."""

from __future__ import annotations

import os
import sys
from time import monotonic

from . import cascade, failure, imports, plain, privacy, streams
from .channel import Channel
from .evaluator import Evaluator
from .isolation import IsolationWatch
from .request import Request
from .sealed.hooks import Seal
from .sealed.session import Session
from .solution import Solution
from .watch import SolutionWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Carries the evaluator's pid and the request to the workers that multiprocessing spawns.
_REQUEST_VARIABLE = "SANDBOX_SCORING"


def main() -> None:
    try:
        channel = Channel()
        privacy.make_undumpable()
        request = Request(sys.stdin.buffer.readline())
    except (OSError, ValueError) as error:
        sys.stderr.write(f"the scoring harness cannot start: {error}\n")
        sys.exit(2)
    streams.prepare()
    os.environ[_REQUEST_VARIABLE] = f"{os.getpid()} {request.line.decode().strip()}"
    watch, isolation = _install_hooks(
        request, os.getpid(), lambda level: channel.send(level.encode())
    )
    imports.enter_task(os.path.dirname(request.evaluator), request.excluded_folders)
    report = _score(request, watch)
    report["isolation"] = isolation.level()
    # Flushes first, because the supervisor may kill this process as soon as it has the report.
    streams.flush()
    channel.send(plain.encode(report))
    # A normal exit would wait for the threads that an evaluator left behind.
    os._exit(0)


def init_spawned_worker() -> None:
    """Seals a worker that multiprocessing has spawned for the evaluator."""
    sys.path.remove(imports.HARNESS_DIR)
    if _REQUEST_VARIABLE in os.environ:
        pid, _, line = os.environ[_REQUEST_VARIABLE].partition(" ")
        privacy.make_undumpable()
        _install_hooks(Request(line.encode()), int(pid), lambda _: None)
    imports.forget_harness()


def _install_hooks(
    request: Request, main_pid: int, report_level: Callable[[str], None]
) -> tuple[SolutionWatch, IsolationWatch]:
    """Installs the audit hooks that watch the evaluator, and the seal if it is requested."""
    folder = os.path.dirname(request.evaluator)
    if request.hides_source:
        privacy.hide_source(folder)
    solution = Solution(request.solution, folder)
    watch = SolutionWatch(request.solution)
    isolation = IsolationWatch(solution, watch, main_pid, report_level)
    if request.seal is not None:
        Seal(solution, Session(*request.seal), watch).install()
    return watch, isolation


def _score(request: Request, watch: SolutionWatch) -> dict[str, object]:
    """Runs the evaluator's stages, and returns the report of what they returned or raised."""
    sys.argv = [request.evaluator]
    merged: dict[object, object] | None = None
    phase = "load"
    try:
        evaluator = Evaluator(request.evaluator)
        stages = evaluator.stages(cascade=request.thresholds is not None)
        phase = "evaluate"
        for index, stage in enumerate(stages[: request.max_stages]):
            if merged is not None and not cascade.passes_gate(merged, index - 1, request):
                break
            start = monotonic()
            result = evaluator.call(stage, request.solution)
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
