"""One scoring, from the request to the exit."""

from __future__ import annotations

import io
import os
import sys

from . import cascade, failure, imports, plain
from .channel import Channel
from .evaluator import Evaluator
from .request import Request
from .watch import SolutionWatch


def main() -> None:
    try:
        channel = Channel()
        request = Request(sys.stdin.buffer.readline())
    except (OSError, ValueError) as error:
        sys.stderr.write(f"the scoring harness cannot start: {error}\n")
        sys.exit(2)
    _prepare_streams()
    report = _score(request)
    report["isolation"] = "shared"
    # First, because the supervisor may kill this process as soon as it has the report.
    _flush_logs()
    channel.send(plain.encode(report))
    # A normal exit would wait for the threads that an evaluator left behind.
    os._exit(0)


def _score(request: Request) -> dict[str, object]:
    imports.enter_task(os.path.dirname(request.evaluator))
    sys.argv = [request.evaluator]
    watch = SolutionWatch(request.solution)
    merged: dict[object, object] | None = None
    phase = "load"
    try:
        evaluator = Evaluator(request.evaluator)
        stages = evaluator.stages(cascade=request.thresholds is not None)
        phase = "evaluate"
        for index, stage in enumerate(stages):
            if merged is not None and not cascade.passes_gate(merged, index - 1, request):
                break
            merged = cascade.merge(merged or {}, evaluator.call(stage, request.solution))
        return {"outcome": "returned", "result": plain.result(merged or {})}
    except BaseException as error:
        return {
            "outcome": "raised",
            "phase": phase,
            # Before the traceback is written, which opens source files.
            "touched_solution": watch.touched(),
            **failure.describe(error),
            "result": _earlier_stages(merged),
        }


def _earlier_stages(merged: dict[object, object] | None) -> dict[str, object] | None:
    try:
        return None if merged is None else plain.result(merged)
    except Exception:
        return None


def _prepare_streams() -> None:
    """Gives the evaluator an empty stdin, and a log that survives a kill and any text."""
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)


def _flush_logs() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream is not None:
                stream.flush()
        except Exception:
            continue  # The evaluator closed or replaced it.
