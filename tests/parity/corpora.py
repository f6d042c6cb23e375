"""Runs published benchmarks from their checkouts, and compares the results with their own tools'.

Each task's result is appended to a file in the cache, so the same command goes on where it
stopped. Tasks that disagreed are tried again.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sandbox" / "parity"
# Each corpus has its tasks in this folder, and this many of them must load.
CORPORA = {
    "autolab": ("tasks", 36),
    "cookbook": ("harbor_cookbook/recipes", 10),
    "coral": ("examples", 388),
    "shinka": ("examples", 9),
    "openevolve": ("examples", 0),
    "skydiscover": ("benchmarks", 0),
}
LEAST_CORAL = 30
AGREES, VARIES, DIFFERS, NOT_RUN = "agrees", "varies", "DIFFERS", "not run"
Outcome = tuple[str, str]


class NotRunError(Exception):
    """Says why a task cannot run on this machine."""


class Corpus:
    def __init__(self, name: str, checkout: Path, options: argparse.Namespace) -> None:
        self.name, self.checkout, self.options = name, checkout.resolve(), options
        self.base = ["--base-image", options.base_image] if options.base_image else []

    def call(self, *command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        """Runs a command, and interrupts it at the time limit so that it removes its containers."""
        pipe, env = subprocess.PIPE, {**os.environ, **variables}
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=env) as process:
            try:
                stdout, stderr = process.communicate(timeout=self.options.limit)
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGTERM)
                process.communicate()
                raise NotRunError(f"takes more than {self.options.limit} s") from None
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def sandbox(self, *words: str | Path) -> Any:
        ended = self.call(self.options.sandbox, *words, "--json")
        return json.loads(ended.stdout) if ended.stdout else {"error": last_line(ended.stderr)}

    def build(self, task: dict[str, Any], flags: list[str]) -> str:
        built = self.sandbox("build", task["path"], "--agent", "command", *flags)
        if not isinstance(built, list) or not built[0].get("task_image"):
            raise NotRunError(f"no image: {json.dumps(built)[:300]}")
        return str(built[0]["task_image"])

    def reward(self, task: dict[str, Any], *flags: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            run = ["run", task["path"], "--out", f"{folder}/run", *self.base, *flags]
            summary = self.sandbox(*run)
        return summary["error"] if summary.get("final_score") is None else summary["final_score"]

    def compare(self, task: dict[str, Any]) -> Outcome:
        # A data set may be in the image, so such a task is tried.
        needs = {need: what for need, what in task["needs"].items() if need != "data_set"}
        if needs.keys() - {"network"} or needs.get("network", "").startswith("a "):
            raise NotRunError(f"needs {task['needs']}")
        grants = ["--grant", ",".join(task["grants"])] if task["grants"] else []
        if self.name == "autolab":
            self.build(task, self.base + grants)
            oracle = self.reward(task, "--agent", "oracle", "--grant", "root", *grants)
            nothing = self.reward(task, "--command", "true", "--grant", "root", *grants)
            beats = isinstance(oracle, float) and isinstance(nothing, float) and oracle > nothing
            return AGREES if beats else DIFFERS, f"oracle {oracle}, nothing {nothing}"
        if self.name == "cookbook":
            return self.compare_with_harbor(task, ["--grant", "root", *grants])
        return self.compare_seed(task, grants)

    def compare_with_harbor(self, task: dict[str, Any], grants: list[str]) -> Outcome:
        self.build(task, self.base + grants)
        pairs = []
        for agent, flags in [("oracle", ["--agent", "oracle"]), ("nop", ["--command", "true"])]:
            with tempfile.TemporaryDirectory() as folder:
                run = ["run", "--yes", "--path", task["path"], "--agent", agent, "-o", folder]
                self.call(self.options.harbor, *run, HARBOR_TELEMETRY="0")
                results = [json.loads(p.read_text()) for p in Path(folder).glob("*/*/result.json")]
            if not results or not results[0]["verifier_result"]:
                raise NotRunError("Harbor gives no reward")
            for key, theirs in results[0]["verifier_result"]["rewards"].items():
                ours = self.reward(task, *flags, *grants, "--set", f"scorer.metric={key}")
                pairs.append((f"{agent} {key}", theirs, ours))
        agrees = all(theirs == ours for _, theirs, ours in pairs)
        return AGREES if agrees else DIFFERS, "; ".join(f"{a}: {b} and {c}" for a, b, c in pairs)

    def compare_seed(self, task: dict[str, Any], grants: list[str]) -> Outcome:
        has_own_image = any(Path(task["path"]).glob("**/evaluate.sh"))
        image = self.options.image if self.options.image and not has_own_image else None
        image = image or self.build(task, self.base + grants)
        theirs, is_mean, why = self.own_score(task, image)
        flags = ["--image", image, *grants, *(["--set", "scorer.metric=mean"] if is_mean else [])]
        verdict, remark = self.sandbox("score", task["path"], *flags), ""
        if "the seal takes" in verdict.get("error", ""):
            verdict = self.sandbox("score", task["path"], *flags, "--isolation", "shared")
            remark = ", with `--isolation shared`, since the seal's share refuses it"
        if theirs is None and not verdict.get("valid"):
            raise NotRunError(f"neither tool gives a score: {why}; needs {task['needs']}")
        if theirs is None or not verdict.get("valid"):
            return DIFFERS, f"{theirs} ({why}) and {json.dumps(verdict)[:600]}"
        ours = verdict["combined_score"]
        if math.isclose(ours, theirs, rel_tol=1e-9):
            return AGREES, f"{ours}"
        # A score that is timed or random differs between two runs of its own tool too.
        again = self.own_score(task, image)[0] or 0.0
        is_near = abs(ours - theirs) <= max(5 * abs(again - theirs), abs(theirs) / 4)
        return (
            VARIES if again != theirs and is_near else DIFFERS,
            f"{theirs}, {again} and {ours}{remark}",
        )

    def own_score(self, task: dict[str, Any], image: str) -> tuple[float | None, bool, str]:
        """Returns the score if there is one, whether it is a mean, and the tool's last words."""
        run = ["docker", "run", "--rm", "--init", "--network", "none", "-u", "0"]
        mounts = ["-v", f"{self.checkout}:/checkout:ro", "-v", f"{HERE}:/parity:ro"]
        path = os.path.relpath(task["path"], self.checkout)
        command = ["--entrypoint", "python3", image, "/parity/own_score.py", self.name, path]
        ended = self.call(*run, *mounts, *command)
        score, is_mean = json.loads(ended.stdout or "[null, false]")
        is_valid = score is not None and math.isfinite(score)
        return score if is_valid else None, is_mean, last_line(ended.stderr)

    def run(self) -> bool:
        """Prints each task's outcome and the totals, and returns whether the targets hold."""
        folder, least = CORPORA[self.name]
        tasks = self.sandbox("check", self.checkout / folder)
        file = CACHE / f"{self.name}.jsonl"
        lines = file.read_text().splitlines() if file.exists() else []
        outcomes = {name: (kind, detail) for name, kind, detail in map(json.loads, lines)}
        for task in tasks:
            name = os.path.relpath(task["path"], self.checkout / folder)
            if not re.search(self.options.only, name):
                continue
            if outcomes.get(name, (DIFFERS,))[0] == DIFFERS or self.options.again:
                try:
                    outcomes[name] = self.compare(task) if task["ok"] else (NOT_RUN, task["error"])
                except NotRunError as why:
                    outcomes[name] = NOT_RUN, str(why)
                with file.open("a") as stream:
                    print(json.dumps([name, *outcomes[name]]), file=stream)
            print(f"{self.name} {name}: {': '.join(outcomes[name])}", flush=True)
        loaded = sum(task["ok"] for task in tasks)
        counts = Counter(kind for kind, _ in outcomes.values())
        print(f"{self.name}: {loaded} of {len(tasks)} load; {dict(counts)}", flush=True)
        is_enough = counts[AGREES] >= (LEAST_CORAL if self.name == "coral" else 1)
        return loaded >= least and is_enough and not counts[DIFFERS]


def last_line(text: str) -> str:
    return " ".join(text.strip().splitlines()[-2:])[-400:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sandbox")
    for name in CORPORA:
        parser.add_argument(f"--{name}", type=Path, metavar="CHECKOUT")
    parser.add_argument("--harbor", default="harbor", help="Harbor's command")
    parser.add_argument("--base-image", help="the image that every task's is built on")
    parser.add_argument("--image", help="an image in which seeds are scored, with nothing built")
    parser.add_argument("--only", default="", help="a regular expression for the tasks' names")
    parser.add_argument("--again", action="store_true", help="run what has a result too")
    parser.add_argument("--limit", type=int, default=900, help="the seconds for each command")
    options = parser.parse_args()
    given = [(name, path) for name in CORPORA if (path := getattr(options, name))]
    if not given:
        parser.error("name the checkout of at least one corpus")
    CACHE.mkdir(parents=True, exist_ok=True)
    results = [Corpus(name, path, options).run() for name, path in given]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
