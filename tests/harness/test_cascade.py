"""Stages, gates and merging."""

import pytest


def staged(*results):
    lines = ["def evaluate(path): return {'ran': 'evaluate'}"]
    for number, result in enumerate(results, 1):
        lines.append(f"def evaluate_stage{number}(path): return {{'ran': {number}, **{result}}}")
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("scores", "thresholds", "last"),
    [
        ([1, 1, 1], None, "evaluate"),
        ([], [0.3], "evaluate"),
        ([1], [0.3, 0.6], 1),
        ([0.29, 1, 1], [0.3, 0.6], 1),
        ([0.3, 0.59, 1], [0.3, 0.6], 2),
        ([0.3, 0.6, 0], [0.3, 0.6], 3),
        ([0.5, 0.4, 1], [0.5], 2),
        ([-5, -5, -5], [], 3),
        (["float('nan')", 1], [0.3], 1),
        (["None", 1], [0.3], 1),
        (["'0.5'", 1], [0.3], 2),
        (["__import__('numpy').float32(0.5)", 1], [0.3], 2),
    ],
)
def test_gates_decide_how_far_a_cascade_goes(harness, scores, thresholds, last):
    evaluator = staged(*(f"{{'combined_score': {score}}}" for score in scores))
    assert harness.result(evaluator, thresholds=thresholds)["ran"] == last


def test_the_gate_reads_the_tasks_metric(harness):
    evaluator = staged({"combined_score": 0, "speedup": 2}, {})
    assert harness.result(evaluator, thresholds=[1], metric="speedup")["ran"] == 2


@pytest.mark.parametrize(("threshold", "last"), [(0.5, 2), (0.6, 1)])
def test_without_the_metric_the_gate_reads_the_mean_less_error(harness, threshold, last):
    evaluator = staged({"other": 0, "error": 1000}, {})
    assert harness.result(evaluator, thresholds=[threshold])["ran"] == last


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ({"valid": False}, 1),
        ({"validity": -1}, 1),
        ("{'validity': __import__('numpy').bool_(False)}", 1),
        ({"timeout": True}, 1),
        ({"timeout": True, "validity": 1}, 2),
        ({"status": "exec_error"}, 1),
        ({"combined_score": 0, "error": 0.0}, 1),
        ({"combined_score": 0, "artifacts": {"error": "x"}}, 1),
        ({"combined_score": 0, "error": None}, 2),
    ],
)
def test_an_invalid_stage_ends_the_cascade(harness, first, last):
    assert harness.result(staged(first, {"valid": True}), thresholds=[-9])["ran"] == last


def test_imported_stages_overwrite_keys_and_merge_artifacts(harness):
    first = {"combined_score": 1, "early": "kept", "artifacts": {"a": 1, "b": 1}}
    harness.write("stages.py", staged(first, {"combined_score": 2, "artifacts": {"b": 2}}))
    result = harness.result("from stages import evaluate_stage1, evaluate_stage2", thresholds=[0])
    assert result == {"ran": 2, "combined_score": 2, "early": "kept", "artifacts": {"a": 1, "b": 2}}


def test_a_stage_that_raises_leaves_the_earlier_result(harness):
    report = harness.score(staged({"combined_score": 1}, "{'x': 1 / 0}"), thresholds=[0.3])
    assert (report["outcome"], report["type"]) == ("raised", "ZeroDivisionError")
    assert report["result"] == {"ran": 1, "combined_score": 1}
