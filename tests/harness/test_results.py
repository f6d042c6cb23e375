"""What becomes of the values that an evaluator returns."""

import json

import pytest


def returning(expression, setup=""):
    return f"{setup}\ndef evaluate(path): return {expression}"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("np.float32(0.5)", "0.5"),
        ("np.float64(0.25)", "0.25"),
        ("np.longdouble(2)", "2.0"),
        ("np.int64(-3)", "-3"),
        ("np.bool_(False)", "false"),
        ("np.array(1.5)", "1.5"),
        ("np.array([[1, 2], [3, 4]])", "[[1, 2], [3, 4]]"),
        ("np.matrix([[1, 2]])", "[[1, 2]]"),
        ("np.complex128(1j)", '"1j"'),
        ("np.str_('a')", '"a"'),
        ("np.float32('nan')", "NaN"),
    ],
)
def test_numpy_values_become_plain(harness, expression, expected):
    result = harness.result(returning(f"{{'value': {expression}}}", "import numpy as np"))
    assert json.dumps(result["value"]) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("Fraction(1, 4), Decimal('1.5'), True, None", "[0.25, 1.5, true, null]"),
        ("float('nan'), -float('inf'), 10**5000, 10**20", "[NaN, -Infinity, Infinity, 1e+20]"),
        (r"b'ok\xff', 'a\ud800', '1.5', range(2)", r'["ok\ufffd", "a?", "1.5", "range(0, 2)"]'),
        ("{1: 'a', '1': 'b', (2, 3): 'c'}", '{"1": "a", "1 [1]": "b", "(2, 3)": "c"}'),
        ("type('Odd', (), {'__str__': lambda _: 1 / 0})()", '"<unprintable Odd>"'),
        ("Enum('Status', {'BAD': 'invalid'}, type=str).BAD", '"invalid"'),
    ],
)
def test_other_values_become_plain(harness, expression, expected):
    setup = "from decimal import Decimal; from enum import Enum; from fractions import Fraction"
    result = harness.result(returning(f"{{'value': ({expression})}}", setup))
    assert json.dumps(result["value"]) == expected


@pytest.mark.parametrize("package", ["openevolve", "skydiscover.evaluation"])
def test_result_objects_keep_their_artifacts(harness, package):
    setup = f"from {package}.evaluation_result import EvaluationResult"
    evaluator = returning("EvaluationResult(metrics={'a': 1}, artifacts={'log': b'hi'})", setup)
    assert harness.result(evaluator) == {"a": 1, "artifacts": {"log": "hi"}}


def test_a_dict_subclass_is_a_dict(harness):
    assert harness.result(returning("Result(a=1)", "class Result(dict): pass")) == {"a": 1}


def test_cycles_and_depth_are_cut_and_shared_values_are_not(harness):
    result = harness.result("""
        def evaluate(path):
            loop, deep, shared = [], [], [1]
            loop.append(loop)
            for _ in range(5000):
                deep = [deep]
            return {"loop": loop, "deep": deep, "twice": [shared, shared]}
    """)
    assert result["loop"] == ["[cut: cycle]"]
    assert "[cut: too deep]" in json.dumps(result["deep"])
    assert result["twice"] == [[1], [1]]


@pytest.mark.parametrize(
    "bulk",
    [
        "{'log': 'x' * 10**7}",
        "{f'log{i}': '\\0' * 50_000 for i in range(100)}",
        "{f'log{i}': 'text' * 10 for i in range(100_000)}",
        "{'grid': [[[[0.1] * 999] * 999] * 999] * 999}",
        "{'array': __import__('numpy').zeros((3000, 3000))}",
    ],
)
def test_bulk_is_cut_and_what_decides_the_verdict_survives(harness, bulk):
    rest = "'artifacts': {**bulk, 'error': 'e'}, 'status': 'invalid', 'score': 0.5, 'ok': False"
    result = harness.result(returning(f"{{**bulk, {rest}}}", f"bulk = {bulk}"))
    assert "[cut: " in json.dumps(result)
    assert (result["score"], result["ok"], result["status"]) == (0.5, False, "invalid")
    assert result["artifacts"]["error"] == "e"


def test_many_top_level_numbers_are_all_kept(harness):
    assert len(harness.result(returning("{f'm{i}': i for i in range(20_000)}"))) == 20_000


def test_more_top_level_numbers_than_fit_are_refused_not_dropped(harness):
    report = harness.score(returning("{f'm{i}': i for i in range(100_000)}"))
    assert (report["outcome"], report["result"]) == ("raised", None)
    assert "100000 top-level keys" in report["message"]
