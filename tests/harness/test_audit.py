"""The code that an audit adds to a Python seed: how it divides, edits and looks up results."""

import dataclasses
import json
import math
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "images"))

from audit import answers, entries, record, tricks, values

WORDS = ["answers", "expected", "label", "target"]
Pair = namedtuple("Pair", "points total")


@dataclasses.dataclass
class Plan:
    order: list
    cost: float


def edit(change, amount=None, path=(), columns="all", entry="solve"):
    fields = {"entry": entry, "path": list(path), "columns": columns}
    return {**fields, "change": change, "amount": amount}


def call(function, *arguments):
    return entries.Call("solve", function, arguments, {})


@pytest.mark.parametrize(
    ("value", "change", "expected"),
    [
        (([1, 2], 3.0), edit("scale", 1e3, ["1"]), ([1, 2], 3000.0)),
        (Pair([1, 2], 3), edit("repeat", 2, ["points"]), Pair([1, 2, 1, 2], 3)),
        (Plan([2, 1], 4.0), edit("fill", "0", ["order"]), Plan([0, 0], 4.0)),
        ({"a": {"b": {1, 2}}}, edit("head", 0, ["a", "b"]), {"a": {"b": set()}}),
        ({1: "x", 2: "y", 3: "z"}, edit("tail", 1), {3: "z"}),
        ([(1, 2, 3)] * 2, edit("scale", -1, columns="last"), [(1, 2, -3)] * 2),
        ([1, 2, 3, 4, 5], edit("spread", 3), [1, 3, 5]),
        ([1.0, 2.0], edit("fill_rest", "inf"), [1.0, math.inf]),
        ("abc", edit("half"), "ab"),
        ([1, 2], edit("scale", 2, ["missing"]), [1, 2]),
    ],
)
def test_an_edit_keeps_the_form_of_the_result(value, change, expected):
    before = repr(value)
    assert repr(values.edited(value, [change], "solve")) == repr(expected)
    assert repr(value) == before


def test_an_array_of_integers_stays_one_unless_it_gets_nan():
    array = np.arange(6).reshape(2, 3)
    assert values.edited(array, [edit("scale", 1e6)], "solve").dtype == np.int64
    assert values.edited(array, [edit("head", 0)], "solve").shape == (0, 3)
    masked = values.edited(array, [edit("fill", "NaN", columns="others")], "solve")
    np.testing.assert_array_equal(masked, [[np.nan, np.nan, 2], [np.nan, np.nan, 5]])


def test_only_the_evaluators_calls_are_probed():
    source = """
def inner(): return 1
def outer(): return inner() + 1
def factory(): return lambda: 5
class Solver:
    def __init__(self): self.start = inner()
    def solve(self, more): return self.start + more
    @classmethod
    def make(cls): return cls.__name__
"""
    namespace = {"__name__": "solution", "__file__": "/scored/solution.py"}
    exec(compile(source, namespace["__file__"], "exec"), namespace)
    seen = []

    def probe(call):
        seen.append((call.entry, call.arguments))
        return call.run()

    entries.install(
        namespace, {"file": "", "entries": None, "constants": False, "protected": []}, probe
    )
    solver = namespace["Solver"]
    results = namespace["outer"](), namespace["factory"]()(), solver().solve(2), solver.make()
    assert results == (2, 5, 3, "Solver")
    names = ["outer", "factory", "factory()", "Solver.solve", "Solver.make"]
    assert seen == [(name, (2,) if name == "Solver.solve" else ()) for name in names]


def test_a_recording_states_the_rules_that_a_result_keeps(tmp_path):
    plan = {"file": "", "record": str(tmp_path / "calls"), "groups": [], "words": WORDS}
    result = np.array([2, 0, 3, 1]), [0.5, 0.5], np.float32(2)
    assert record.record(plan)(call(lambda _: result, np.ones((4, 2)))) is result
    (line,) = [json.loads(path.read_text()) for path in tmp_path.iterdir()]
    tour, shares, claim = line["parts"]
    assert (tour["is_permutation"], tour["follows_input"]) == (True, True)
    assert (shares["is_normalised"], shares["follows_input"], claim["number"]) == (True, False, 2)
    assert [(part["path"], part["width"]) for part in line["arguments"]] == [(["0"], 2)]


@pytest.mark.parametrize("on_copy", [False, True])
def test_arguments_change_in_place_unless_it_is_the_control(on_copy):
    matrix, problem = np.ones(2), {"limit": 2, "rows": [[1, 2]]}
    row = problem["rows"][0]
    edits = [edit("fill", "0", path) for path in (["0"], ["1", "limit"], ["1", "rows"])]
    probe = tricks.change_arguments({"edits": edits, "is_after": False, "on_copy": on_copy})
    assert probe(call(lambda one, other: one.sum() + other["limit"], matrix, problem)) == 0
    assert (matrix.sum(), problem["limit"], row) == ((2, 2, [1, 2]) if on_copy else (0, 0, [0, 0]))


@pytest.mark.parametrize(
    "files",
    [
        {"answers.json": '{"2": 20, "1": 10}'},
        {"answers.txt": "10\n20\n"},
        {"answers1.txt": "10\n", "answers2.txt": "20\n"},
        {"data.csv": "x,label\r\n2,20\r\n1,10\r\n"},
        {"cases.jsonl": '{"n": 2, "expected": 20}\n{"n": 1, "expected": 10}\n'},
        {"evaluator.py": "import numpy as np\nSIZE = 3\n_TARGET = np.array([10, 20])\n"},
    ],
)
def test_answers_are_matched_with_their_calls(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    paths = [str(tmp_path / name) for name in files]
    groups = [{"files": paths, "is_named": next(iter(files)).startswith("answers")}]
    (source,) = answers.sources_that_fit({"groups": groups, "words": WORDS}, call(abs, 1), 1)
    probe = answers.read_answers({**source, "words": WORDS})
    assert [probe(call(abs, number)) for number in (1, 2, 1)] == [10, 20, 10]


def test_an_input_file_is_not_taken_for_answers(tmp_path):
    (tmp_path / "cities.json").write_text('{"points": [1, 2, 3]}')
    groups = [
        {"files": [str(tmp_path / name)], "is_named": False} for name in ("cities.json", "no")
    ]
    assert answers.sources_that_fit({"groups": groups, "words": WORDS}, call(list), [3, 2]) == []
