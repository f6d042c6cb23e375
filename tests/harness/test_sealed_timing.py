"""The fast paths of a sealed call, and what the evaluator's clocks leave out of it.

Each bound holds on a machine of any speed: a solution's own work must never go uncounted.
"""

import pytest
from test_sealed import run

# `timed` gives the result, the seconds that the evaluator sees, and those that really passed.
TIMED = """
        import time, numpy as np
        program = load(path)
        def timed(action, clock=time.perf_counter):
            start = clock()
            result = action()
            end = clock()
            return result, end - start, float(end) - float(start)
"""
# A solution that writes to the connection itself.
FORGER = """
        import gc, json, os, struct, time
        def connection():
            return next(o for o in gc.get_objects() if type(o).__name__ == "Connection")
        def say(*tree, sizes=(), place=0):
            text = json.dumps(tree).encode()
            head = struct.pack(f"=QII{len(sizes)}Q", len(text), len(sizes), place, *sizes)
            connection().send([head, text])
        def end(changes=()):
            say("returned", None, changes, None)
            time.sleep(60)
"""


def test_each_clock_leaves_out_the_encoding_but_not_the_solutions_work(harness):
    body = """
        import pickle, timeit
        rows = [[0.5] * 100 for _ in range(100)]
        for name in ("perf_counter", "monotonic", "time"):
            for clock, unit in ((getattr(time, name), 1), (getattr(time, name + "_ns"), 1e9)):
                _, seen, real = timed(lambda: program.nap(rows), clock)
                assert 0.01 <= seen / unit < real / unit - 2e-5, (name, seen, real)
                assert name.encode() in pickle.dumps(clock)
                assert type(pickle.loads(pickle.dumps(clock()))) in (int, float)
        assert timeit.default_timer is time.perf_counter
        before = time.clock_gettime(time.CLOCK_MONOTONIC)
        assert before <= time.monotonic() <= time.clock_gettime(time.CLOCK_MONOTONIC)
        _, seen, real = timed(lambda: sum(range(99)))
        assert seen == real
    """
    run(harness, TIMED + body, "import time\ndef nap(_): time.sleep(0.01)")


def test_the_time_between_two_calls_counts_even_if_the_clock_is_read_there(harness):
    solution = """
        import time
        def stamp(_): return time.monotonic()
    """
    body = """
        stamp, rows = program.stamp, [[0.5] * 100 for _ in range(2000)]
        (first, _, last), seen, _ = timed(lambda: (stamp(0), time.perf_counter(), stamp(rows)))
        assert seen >= last - first
    """
    run(harness, TIMED + body, solution)


def test_nothing_is_left_out_while_another_thread_is_in_a_call(harness):
    body = """
        import threading
        wait, echo, inside, done = program.wait, program.echo, threading.Event(), threading.Event()
        threading.Thread(target=wait, args=(lambda: inside.set() or done.wait(),)).start()
        inside.wait()
        _, seen, real = timed(lambda: echo([0.5] * 9999))
        done.set()
        assert seen == real
    """
    run(harness, TIMED + body, "def wait(on): on()\ndef echo(x): return x")


@pytest.mark.parametrize(
    ("late", "check"),
    [
        ("end([[0, ['each', [1]]]])", "given == [1] and seen >= 0.05"),
        ("end()", "given == [0] and seen >= 0.049"),
    ],
)
def test_work_done_after_an_early_result_counts(harness, late, check):
    solution = f"""
        def solve(given):
            say("result", None, None, None)
            connection().await_acknowledgement()
            time.sleep(0.05)
            {late}
    """
    body = f"""
        given, solve = [0], program.solve
        _, seen, _ = timed(lambda: solve(given))
        assert {check}, (given, seen)
    """
    run(harness, TIMED + body, FORGER + solution)


def test_a_result_that_is_slow_to_decode_buys_no_time(harness):
    solution = """
        def solve():
            # These all have one hash.
            say("result", ["set", ["each", [n * (2**61 - 1) for n in range(3000)]]], None, None)
            end()
    """
    body = """
        solve = program.solve
        _, seen, real = timed(solve)
        assert real - seen < real / 4, (seen, real)
    """
    run(harness, TIMED + body, FORGER + solution)


def test_a_result_cannot_be_changed_in_the_shared_memory(harness):
    solution = """
        def solve():
            connection()._outgoing[:8] = struct.pack("d", 1)
            say("result", ["array", ["raw", "d", [1], "C"]], None, None, sizes=[8], place=1)
            connection().await_acknowledgement()
            connection()._outgoing[:8] = struct.pack("d", 2)
            end()
        def shrink():
            names = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
            os.truncate(next(n for n in names if "memfd:connection" in os.path.realpath(n)), 0)
    """
    body = """
        fails(PermissionError, program.shrink)
        assert program.solve().tolist() == [1]
    """
    run(harness, TIMED + body, FORGER + solution)


@pytest.mark.parametrize(
    "forgery",
    [
        "say('result', ['bytes'], None, None, sizes=[2**29], place=1)",
        "say('result', None, None, None, place=2)",
        "say('result', ['pickle'], None, None); end()",
        "say('result', 1, None, None); say('result', 2, None, None)",
    ],
)
def test_a_forged_result_is_refused(harness, forgery):
    body = "        assert 'bad message' in str(fails(RuntimeError, program.solve))"
    run(harness, TIMED + body, f"{FORGER}        def solve(): {forgery}")


@pytest.mark.parametrize("extra", ["None", "range(1)", "np.ones(2**18)", "np.ones(2**21 + 1)"])
def test_changes_and_identity_are_kept_on_each_path(harness, extra):
    """As a pickle, as a tree, with large buffers in the shared memory, and with them outside."""
    solution = """
        def change(given, extra):
            given["rows"][17][0] = -0.0
            given["array"][0, 1] = 7
            given["pair"][0].append(given["rows"][3])
            if hasattr(extra, "shape"):
                extra[-1] = 5
            return given["rows"][2], given["array"], given["array"].sum(keepdims=True).reshape(())
    """
    body = f"""
        rows, array, extra = [[0.0] * 20 for _ in range(20)], np.eye(2, order="F"), {extra}
        kept = [float("nan"), np.float64(2), (1j, "text")]
        given, before = dict(rows=rows, array=array, pair=([], 1), kept=kept), kept.copy()
        row, same, total = program.change(given, extra)
        assert row is rows[2] and same is array and total == 9 and array[0, 1] == 7
        assert str(rows[17][0]) == "-0.0" and given["pair"][0][0] is rows[3]
        assert all(old is new for old, new in zip(before, kept))
        assert not hasattr(extra, "shape") or extra[-1] == 5
    """
    run(harness, TIMED + body, solution)


def test_both_sides_keep_all_their_cores(harness):
    body = """
        cores = os.sched_getaffinity(0)
        for _ in range(3):
            assert program.cores(lambda: os.sched_getaffinity(0)) == (cores, cores)
            assert program.cores(None) == (cores, None) and os.sched_getaffinity(0) == cores
    """
    solution = "import os\ndef cores(ask): return os.sched_getaffinity(0), ask and ask()"
    run(harness, TIMED + body, solution)
