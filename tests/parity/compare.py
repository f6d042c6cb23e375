"""Compares `sandbox score` with the Galapagos package's own evaluator, in one image.

Each task's result is appended to a file in the cache, so the same command goes on where it
stopped. Tasks that disagreed are tried again.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

PACKAGE = "open-galapagos==0.4.0"
LIBRARIES = ["numpy==2.4.6", "scipy==1.17.1"]
PACKAGE_NEEDS = ["openai", "pydantic", "python-dotenv", "pyyaml", "rich"]
TOLERANCE = 1e-9
HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sandbox" / "parity"
# Lists each task that needs only numpy and scipy, and whether it is one of AlgoTune's timed ones.
SELECT = """
import glob, json, yaml
paths = sorted(glob.glob("/package/galapagos/tasks/*/card.yaml"))
cards = [yaml.load(open(path), yaml.CSafeLoader) for path in paths]
plain = lambda card: {*(card.get("library") or [])} <= {"numpy", "scipy"} and "status" not in card
print(json.dumps({c["name"]: c["organization"] == "AlgoTune" for c in cards if plain(c)}))
"""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def download() -> Path:
    package = CACHE / "package"
    if not package.exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            output(sys.executable, "-m", "pip", "download", "--no-deps", "-d", scratch, PACKAGE)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(f"{scratch}/package")
            Path(scratch, "package").rename(package)
    return package


def build_image(sandbox: str, base: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        environment = {"image": base, "pip": LIBRARIES + PACKAGE_NEEDS}
        task = {"description": "-", "scorer": {"command": ["true"]}, "environment": environment}
        Path(folder, "task.yaml").write_text(json.dumps(task))
        built = output(sandbox, "build", folder, "--agent", "command", "--json")
    return str(json.loads(built)[0]["task_image"])


def in_image(image: str, package: Path, *arguments: str) -> Any:
    mounts = ["-v", f"{package}:/package:ro", "-v", f"{HERE}:/parity:ro"]
    run = ["docker", "run", "--rm", "--network", "none", "-e", "PYTHONPATH=/package", *mounts]
    return json.loads(output(*run, image, "python3", *arguments))


def compare(sandbox: str, image: str, package: Path, name: str, timed: bool) -> dict[str, Any]:
    def theirs() -> Any:
        return in_image(image, package, "/parity/reference.py", f"/package/galapagos/tasks/{name}")

    task = str(package / "galapagos" / "tasks" / name)
    # Many timed tasks make calls so short that the seal's cost must be accepted.
    choice = ["--isolation", "sealed"] if timed else []
    scoring = subprocess.run(
        [sandbox, "score", task, "--image", image, "--json", *choice],
        capture_output=True,
        text=True,
    )
    ours = json.loads(scoring.stdout) if scoring.returncode in (0, 1) else {"error": scoring.stderr}
    try:
        reference = theirs()
    except subprocess.CalledProcessError:
        return {"task": name, "outcome": "no reference", "ours": ours}
    if "error" in ours or ours["valid"] != reference["valid"]:
        outcome = "DIFFERS"
    elif not ours["valid"]:
        outcome = "invalid in both"
    elif timed:
        outcome = "timed, valid"
    elif agree(ours, reference):
        outcome = "agrees"
    else:
        outcome = "DIFFERS" if agree(reference, theirs()) else "random, valid"
    return {"task": name, "outcome": outcome, "ours": ours, "theirs": reference}


def agree(one: dict[str, Any], other: dict[str, Any]) -> bool:
    scores = one["combined_score"], other["combined_score"]
    return None not in scores and bool(abs(scores[0] - scores[1]) <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sandbox", help="the binary")
    parser.add_argument("tasks", nargs="*", help="score only these, anew")
    parser.add_argument("--base-image", default="sandbox-base:local")
    arguments = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    package, image = download(), build_image(arguments.sandbox, arguments.base_image)
    tasks: dict[str, bool] = in_image(image, package, "-c", SELECT)
    log = CACHE / "results.jsonl"
    lines = log.read_text().splitlines() if log.exists() else []
    results = {result["task"]: result for result in map(json.loads, lines)}
    left = [name for name in tasks if results.get(name, {}).get("outcome", "DIFFERS") == "DIFFERS"]
    for name in arguments.tasks or left:
        results[name] = compare(arguments.sandbox, image, package, name, tasks[name])
        with log.open("a") as stream:
            stream.write(json.dumps(results[name]) + "\n")
        print(f"{len(results)}/{len(tasks)} {name}: {results[name]['outcome']}", flush=True)
    kinds = Counter((r["outcome"], r["ours"].get("isolation")) for r in results.values())
    for (outcome, isolation), count in kinds.most_common():
        print(f"{count:4} {outcome} (isolation: {isolation})")
    print(f"Details are in {log}; remove it to start again.")
    return int(any(outcome == "DIFFERS" for outcome, _ in kinds))


if __name__ == "__main__":
    sys.exit(main())
