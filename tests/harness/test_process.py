"""The channel, the log, imports and child processes."""

import pytest


def test_the_result_is_reported_and_prints_only_reach_the_log(harness):
    report = harness.score("""
        import runpy, sys
        def evaluate(path):
            print('{"outcome": "returned", "result": {"combined_score": 99}} \\ud800')
            sys.stderr.write("unfinished line")
            return {"combined_score": runpy.run_path(path)["VALUE"], "stdin": sys.stdin.read()}
    """)
    result = {"combined_score": 2, "stdin": ""}
    assert report == {"outcome": "returned", "result": result, "isolation": "sealed"}
    assert '"combined_score": 99' in harness.log
    assert "unfinished line" in harness.log


@pytest.mark.parametrize("line", ["", "not json", "[]", '{"evaluator": "e.py"}'])
def test_a_bad_request_gives_no_report(harness, line):
    assert harness.exchange(line) == (2, b"")
    assert "bad request" in harness.log


def test_lingering_threads_and_a_closed_stdout_do_not_hold_up_the_exit(harness):
    assert harness.result("""
        import sys, threading
        def evaluate(path):
            threading.Thread(target=threading.Event().wait).start()
            sys.stdout.close()
            return {"done": True}
    """) == {"done": True}


def test_children_do_not_get_the_channel(harness):
    assert harness.result("""
        import os
        def evaluate(path):
            child = os.fork()
            if child == 0:
                os._exit(os.path.exists("/dev/fd/3"))
            return {"forked": os.waitpid(child, 0)[1], "run": os.system("test ! -e /dev/fd/3")}
    """) == {"forked": 0, "run": 0}


def test_a_forked_child_that_returns_reports_nothing(harness):
    assert harness.result("""
        import os
        def evaluate(path):
            child = os.fork()
            if child:
                os.waitpid(child, 0)
            return {"parent": bool(child)}
    """) == {"parent": True}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_runs_the_evaluators_functions(harness, method):
    assert harness.result(f"""
        import multiprocessing
        from openevolve.evaluation_result import EvaluationResult
        def square(x):
            return EvaluationResult({{"square": x * x}})
        def evaluate(path):
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                return pool.apply(square, [7])
    """) == {"square": 49}


@pytest.mark.parametrize("name", ["evaluator.py", "main.py", "json.py", "my.scorer.py"])
def test_dataclasses_work_whatever_the_evaluator_is_called(harness, name):
    evaluator = """
        from __future__ import annotations
        import dataclasses
        @dataclasses.dataclass
        class Result:
            metrics: dict
        def evaluate(path):
            return Result({"combined_score": 1})
    """
    assert harness.result(evaluator, name=name) == {"combined_score": 1}


@pytest.mark.parametrize("name", ["main", "sandbox_harness", "plain", "openevolve", "colorsys"])
def test_the_tasks_modules_come_first(harness, name):
    harness.write(f"{name}.py", "OWNER = 'task'")
    evaluator = f"import {name}\ndef evaluate(path): return {{'owner': {name}.OWNER}}"
    assert harness.result(evaluator) == {"owner": "task"}
    assert not (harness.task / "__pycache__").exists()


def test_the_tasks_modules_do_not_break_async_or_tracebacks(harness):
    for name in ("token", "traceback", "selectors", "asyncio"):
        harness.write(f"{name}.py", "OWNER = 'task'")
    report = harness.score("""
        import token, selectors
        async def evaluate(path):
            import token
            raise ValueError(token.OWNER)
    """)
    assert report["message"] == "task"
    assert "raise ValueError(token.OWNER)" in report["traceback"]


def test_an_async_evaluate_is_awaited(harness):
    assert harness.result("""
        import asyncio
        async def evaluate(path):
            return {"combined_score": await asyncio.sleep(0.001, 3)}
    """) == {"combined_score": 3}


def test_slow_modules_are_not_imported_for_a_plain_evaluator(harness):
    assert harness.result("""
        import sys
        def evaluate(path):
            slow = {"asyncio", "dataclasses", "decimal", "inspect", "numpy", "socket", "traceback"}
            return {"imported": sorted(slow & set(sys.modules))}
    """) == {"imported": []}
