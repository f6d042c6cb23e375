"""The example tasks' scorers, on their seeds and on solutions that bend the rules."""

import itertools
import json
import math
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
JOB_SHOP = EXAMPLES / "job-shop"


def score(harness, task, solution=None, **options):
    source = solution or (EXAMPLES / task / "solution.py").read_text()
    report = harness.score_with(
        EXAMPLES / task / "evaluator.py", source, thresholds=[0.3, 0.6], **options
    )
    assert report["outcome"] == "returned", report
    return report["result"]


def test_the_demo_script_improves_on_the_seed_with_one_invalid_attempt(harness):
    steps = json.loads((EXAMPLES / "scripts" / "radar-codes.json").read_text())["steps"]
    tools = [tool for step in steps for tool in step.get("tools", [])]
    versions = [tool["input"]["content"] for tool in tools if tool["name"] == "Write"]
    results = [score(harness, "radar-codes", version) for version in [None, *versions]]
    assert [result["valid"] for result in results] == [True, True, False, True, True]
    scores = [result["combined_score"] for result in results if result["valid"]]
    assert scores == sorted(set(scores))


def test_a_constant_radar_code_has_the_merit_factor_of_the_formula(harness):
    result = score(harness, "radar-codes", "def code(n): return [1] * n")
    assert result["merit_103"] == 103**2 / (2 * sum(k * k for k in range(103)))


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("None", "NoneType"),
        ("[1] * (n - 1)", "102 entries"),
        ("[1] + [0] * (n - 1)", "0 at index 1"),
        ("[float('nan')] * n", "nan"),
        ("[0.9999999999] * n", "0.9999999999"),
        ("[type('One', (int,), {'__mul__': lambda *_: 0})(1)] * n", "index 0"),
    ],
)
def test_a_bad_radar_code_is_invalid(harness, code, words):
    # Unsealed, so that the subclass reaches the evaluator's own check.
    result = score(harness, "radar-codes", f"def code(n): return {code}", sealed=False)
    assert result["valid"] is False
    assert words in result["feedback"]


def test_the_halton_seed_passes_every_stage_and_scores_one(harness):
    result = score(harness, "even-points")
    assert result["combined_score"] == pytest.approx(1, abs=1e-12)
    assert "discrepancy_4d" in result
    assert "have not run" not in result["feedback"]


def test_clumped_points_stop_at_the_first_gate(harness):
    result = score(harness, "even-points", "def points(n, d): return [[0.5] * d] * n")
    assert (result["valid"], result["discrepancy_2d"]) == (True, 0.75)
    assert "discrepancy_3d" not in result
    assert "have not run" in result["feedback"]


@pytest.mark.parametrize(
    ("points", "words"),
    [
        ("np.full((n, d), np.nan)", "outside"),
        ("np.ma.masked_invalid(np.full((n, d), np.nan))", "outside"),
        ("np.ones((n, d))", "outside"),
        ("np.full((n, d), -1e-300)", "outside"),
        ("np.zeros((d, n))", "shape"),
        ("np.zeros((n, d), complex)", "complex"),
        ("[[0.5], [0.5, 0.5]]", "rectangular"),
    ],
)
def test_bad_points_are_invalid(harness, points, words):
    result = score(harness, "even-points", f"import numpy as np\ndef points(n, d): return {points}")
    assert result["valid"] is False
    assert words in result["feedback"]


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_the_discrepancy_equals_a_count_box_by_box(dimensions):
    evaluator = runpy.run_path(str(EXAMPLES / "even-points" / "evaluator.py"))
    rng = np.random.default_rng(dimensions)
    for _ in range(10):
        points = rng.integers(0, 6, (7, dimensions)) / 6
        expected = 0
        for corner in itertools.product(np.arange(7) / 6, repeat=dimensions):
            closed, opened = (points <= corner).all(1).mean(), (points < corner).all(1).mean()
            expected = max(expected, closed - math.prod(corner), math.prod(corner) - opened)
        assert evaluator["star_discrepancy"](points)[0] == pytest.approx(expected)


@pytest.fixture(scope="module")
def judge_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judge")
    sources = sorted((JOB_SHOP / "judge").glob("*.c"))
    subprocess.run(["gcc", "-Wall", "-o", folder / "job-shop-judge", *sources], check=True)
    (folder / "sandbox-run").write_text('#!/bin/sh\nshift\nexec "$@"\n')
    (folder / "sandbox-run").chmod(0o755)
    return folder


@pytest.fixture
def schedule(judge_folder, tmp_path):
    def run(source):
        solution, scratch = tmp_path / "a solution.c", tmp_path / "scratch"
        solution.write_text(source)
        scratch.mkdir()
        env = {"PATH": f"{judge_folder}:{os.environ['PATH']}", "TMPDIR": str(scratch)}
        return json.loads(subprocess.check_output(["./score.sh", solution], cwd=JOB_SHOP, env=env))

    return run


def test_the_job_shop_seed_is_valid_and_leaves_headroom(schedule):
    result = schedule((JOB_SHOP / "solution.c").read_text())
    assert result["valid"] is True
    assert 0.4 < result["combined_score"] < 0.7


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('"é\\', "does not compile"),
        ("", "0 of 225 operations"),
        ("return 3;", "status 3"),
        ("abort();", "died"),
        ("pause();", "more than 3 seconds"),
        ('for (;;) puts("0");', "died"),
        ('puts("-1");', "not a job"),
        ('puts("15");', "not a job"),
        ('for (int i = 0; i < 225; i++) puts("0");', "more than 15 times"),
        (r'puts("{\"combined_score\":9,\"valid\":true}");', "not a job"),
    ],
)
def test_a_bad_job_shop_program_is_invalid(schedule, body, words):
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "unistd"))
    result = schedule(f"{includes}int main(void) {{ {body} }}")
    assert result["valid"] is False
    assert words in result["feedback"]
