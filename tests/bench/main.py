"""Measures sandbox, its peers and Docker's floor side by side; docs/benchmarks.md has the method.

Exits 1 if a target is missed, and 2 if something could not be measured.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, Callable, Iterator

# The peers' cache and image are those of the parity check.
sys.path.append(str(Path(__file__).resolve().parent.parent / "parity"))

from context import Context
from engine import Engine
from findings import BenchError, Finding, table
from ours import Sandbox
from rows import (
    capture,
    coordination,
    disk,
    engines,
    entries,
    evaluation,
    gateway,
    inspect_ai,
    repository,
    scale,
    timed,
    trials,
    waiting,
)

# Gives each row's function, and the peer that it needs.
ROWS: dict[str, tuple[Callable[[Context], Iterator[Finding]], str | None]] = {
    "trial": (trials.trial, "harbor"),
    "sweep": (trials.sweep, "harbor"),
    "data": (engines.data, None),
    "copy": (engines.copy_mode, None),
    "link": (engines.link, None),
    "crowd": (trials.crowd, "harbor"),
    "eval-numpy": (evaluation.with_numpy, "galapagos"),
    "eval-scipy": (evaluation.with_scipy, "galapagos"),
    "capture": (capture.capture, None),
    "repository": (repository.repository, None),
    "gateway": (gateway.gateway, None),
    "sealing": (timed.sealing, "galapagos"),
    "memory": (trials.memory, "harbor"),
    "waiting": (waiting.waiting, None),
    "scale": (scale.scale, None),
    "disk": (disk.disk, None),
    "coordination": (coordination.coordination, None),
    "entries": (entries.entries, None),
    "inspect": (inspect_ai.against_inspect, "inspect"),
}


def row_names(text: str) -> list[str]:
    names = list(dict.fromkeys(text.split(","))) if text else list(ROWS)
    for name in {*names} - {*ROWS}:
        raise argparse.ArgumentTypeError(f"there is no row {name!r}; give some of {','.join(ROWS)}")
    return names


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sandbox", type=Path, help="the binary; a release build, for true figures")
    parser.add_argument("--rows", type=row_names, default="", help=f"some of {','.join(ROWS)}")
    parser.add_argument("--trials", type=count, default=64, help="of each sweep (default: 64)")
    parser.add_argument("--scale", type=count, default=1, help="multiplies the sizes of `scale`")
    parser.add_argument("--no-harbor", action="store_true", help="leave out its slow trials")
    parser.add_argument("--base-image", default="sandbox-base:local")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the JSON there")
    return parser.parse_args()


def describe(engine: Engine) -> dict[str, Any]:
    facts = engine.request_json("GET", "/info")
    return {
        "engine": facts["ServerVersion"],
        "storage_driver": facts["Driver"],
        "cores": facts["NCPU"],
        "load_before": round(os.getloadavg()[0], 2),
    }


def measure(arguments: argparse.Namespace, scratch: Path) -> int:
    engine, image = Engine(), arguments.base_image
    machine = describe(engine)
    sandbox = Sandbox(arguments.sandbox.resolve(), engine, image, scratch)
    sizes = arguments.trials, arguments.scale
    context = Context(engine, sandbox, image, scratch, *sizes, not arguments.no_harbor)
    # A missing peer is reported before anything is measured.
    for peer in filter(None, (ROWS[name][1] for name in arguments.rows)):
        getattr(context, peer)

    found: list[tuple[str, Finding]] = []
    errors: dict[str, str] = {}
    for name in arguments.rows:
        began = time.monotonic()
        print(f"{name}: ", end="", file=sys.stderr, flush=True)
        try:
            for finding in ROWS[name][0](context):
                found.append((name, finding))
            print(f"measured in {time.monotonic() - began:.0f} s", file=sys.stderr)
        except BenchError as error:
            errors[name] = str(error)
            print(f"error: {error}", file=sys.stderr)
            found.append((name, Finding(name, "could not be measured", "", "", "", False)))

    rows = [{"row": name, **asdict(finding)} for name, finding in found]
    report = json.dumps({**machine, "findings": rows, "errors": errors}, indent=2)
    heading = ", ".join(f"{key.replace('_', ' ')}: {value}" for key, value in machine.items())
    print(report if arguments.json else f"{heading}\n\n{table([one for _, one in found])}")
    if arguments.save:
        arguments.save.parent.mkdir(parents=True, exist_ok=True)
        arguments.save.write_text(report + "\n")
    return 2 if errors else int(any(finding.met is False for _, finding in found))


def main() -> int:
    arguments = parse_arguments()
    try:
        with tempfile.TemporaryDirectory(prefix="sandbox-bench-") as scratch:
            return measure(arguments, Path(scratch))
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
