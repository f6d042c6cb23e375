"""What the host learns when an evaluator raises."""

import pytest


def test_a_solutions_error_is_traced_without_the_harness(harness):
    report = harness.score(
        """
        import os, sys
        def evaluate(path):
            sys.path.insert(0, os.path.dirname(path))
            import solution
        """,
        solution="raise ValueError('no good')",
    )
    traceback = report.pop("traceback")
    assert report == {
        "outcome": "raised",
        "phase": "evaluate",
        "type": "ValueError",
        "message": "no good",
        "missing_module": None,
        "touched_solution": True,
        "result": None,
        "isolation": "sealed",
    }
    files = [line.split('"')[1] for line in traceback.splitlines() if line.startswith("  File")]
    assert files == [str(harness.task / "evaluator.py"), str(harness.solution)]


@pytest.mark.parametrize(
    ("evaluator", "phase", "kind", "words"),
    [
        ("def evaluate(:", "load", "SyntaxError", "line 1"),
        ("evaluate = 3", "load", "AttributeError", "no function evaluate"),
        ("raise SystemExit(0)", "load", "SystemExit", "0"),
        ("def evaluate(p): raise KeyboardInterrupt", "evaluate", "KeyboardInterrupt", ""),
        ("def evaluate(p): evaluate(p)", "evaluate", "RecursionError", "recursion"),
        ("def evaluate(p): return 0.5", "evaluate", "TypeError", "returned float"),
        ("def evaluate(p): pass", "evaluate", "TypeError", "returned NoneType"),
        ("def evaluate(p): raise OSError('\\0' * 10**7)", "evaluate", "OSError", "[cut: "),
    ],
)
def test_any_failure_is_reported(harness, evaluator, phase, kind, words):
    report = harness.score(evaluator)
    assert (report["outcome"], report["phase"], report["type"]) == ("raised", phase, kind)
    assert words in report["message"]
    assert kind in report["traceback"]
    assert "sandbox_harness" not in report["traceback"]
    assert report["touched_solution"] is False


@pytest.mark.parametrize(
    "evaluator",
    [
        "import not_installed.part",
        "try: import not_installed\nexcept ImportError: raise RuntimeError('install it')",
    ],
)
def test_a_missing_module_is_named(harness, evaluator):
    assert harness.score(evaluator)["missing_module"] == "not_installed"


@pytest.mark.parametrize(
    ("action", "touched"),
    [
        ("open(path).read()", True),
        ("pathlib.Path(path).read_bytes()", True),
        ("os.open(os.fsencode(path), os.O_RDONLY)", True),
        ("os.chdir(os.path.dirname(path)); open('solution.py')", True),
        ("os.listdir(os.path.dirname(path))", True),
        ("os.symlink(path, 'link.py')", True),
        ("subprocess.run(['true'])", True),
        ("os.system('true')", True),
        ("multiprocessing.get_context('fork').Process().start()", True),
        ("multiprocessing.get_context('spawn').Process().start()", True),
        ("open(__file__).read(); os.listdir(); open(os.dup(1), 'w')", False),
        ("open(path + '.out', 'w')", False),
    ],
)
def test_the_report_says_whether_the_solution_was_reached(harness, action, touched):
    report = harness.score(f"""
        import multiprocessing, os, pathlib, subprocess
        def evaluate(path):
            {action}
            raise LookupError
    """)
    assert (report["type"], report["touched_solution"]) == ("LookupError", touched)
