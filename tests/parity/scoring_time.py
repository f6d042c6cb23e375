"""Times the scoring of Galapagos' untimed seeds by two builds of `sandbox`, in turns."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from statistics import median

from compare import CACHE, SELECT, build_image, download, in_image, output

MOST_RATIO = 1.4


def seconds(sandbox: str, task: Path, image: str) -> float:
    return float(json.loads(output(sandbox, "score", task, "--image", image, "--json"))["seconds"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sandbox", help="the binary")
    parser.add_argument("earlier", help="the binary to compare it with")
    parser.add_argument("--every", type=int, default=10, help="time one in this many tasks (10)")
    parser.add_argument("--rounds", type=int, default=3, help="scorings by each binary (3)")
    parser.add_argument("--base-image", default="sandbox-base:local")
    options = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    package, image = download(), build_image(options.sandbox, options.base_image)
    untimed = [name for name, timed in in_image(image, package, "-c", SELECT).items() if not timed]
    ratios = []
    for name in untimed[:: options.every]:
        task, binaries = package / "galapagos" / "tasks" / name, (options.sandbox, options.earlier)
        rounds = [[seconds(it, task, image) for it in binaries] for _ in range(options.rounds)]
        now, before = map(median, zip(*rounds))
        ratios.append(now / before)
        print(f"{name}: {now:.3f} s against {before:.3f} s, {ratios[-1]:.2f} times", flush=True)
    print(f"The median of {len(ratios)} tasks is {median(ratios):.2f} times as long.")
    return int(median(ratios) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
