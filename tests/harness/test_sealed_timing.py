"""Timed calls: what the evaluator's clocks count, and the fast paths that the calls take.

Each bound is a least time or an order of events, so it holds on a machine of any speed.
"""

import os
import random
import sys
from pathlib import Path

import pytest
import test_sealed
from test_sealed import LOAD, run

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "images" / "harness"))
from sandbox_harness.sealed.timing.ledger import Ledger, seal_share

# `timed` gives the result, the seconds that the evaluator sees, and those that really passed.
TIMED = """
        import datetime, time, numpy as np
        program = load(path)
        true_time = lambda: datetime.datetime.now().timestamp()
        def timed(action, clock=time.perf_counter):
            true_start, start = true_time(), clock()
            result = action()
            return result, clock() - start, true_time() - true_start
        def until(name):
            while not os.path.exists(name):
                time.sleep(0.005)
"""
# `work` uses 0.1 s of processor time. The rest lets a solution go round the harness on its side.
TOOLS = """
        import ctypes, fcntl, gc, json, os, pickle, signal, struct, threading, time
        def work(*_):
            start = time.thread_time()
            while time.thread_time() < start + 0.1:
                pass
        def until(name):
            while not os.path.exists(name):
                time.sleep(0.005)
        def connection():
            return next(o for o in gc.get_objects() if type(o).__name__ == "Connection")
        def reply(data):
            connection()._replies[: len(data)] = data
            connection().send([struct.pack("=QII", len(data), 0, 2)])
        def keep_waking():
            # Has the kernel send SIGCONT to this process, at growing intervals.
            timers, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
            event = struct.pack("Pii48x", 0, signal.SIGCONT, 0)
            for step in range(60):
                moment = struct.pack("4l", 0, 0, *divmod(int(1e6 * 1.25**step), 10**9))
                assert timers.timer_create(1, event, ctypes.byref(timer)) == 0
                assert timers.timer_settime(timer, 0, moment, None) == 0
"""


@pytest.fixture
def harness(harness):
    harness.timed = True
    return harness


@pytest.mark.parametrize(
    "test",
    [
        test_sealed.test_data_comes_back_as_it_went,
        test_sealed.test_subclasses_arrive_plain_and_other_objects_cannot_pass_for_values,
        test_sealed.test_changes_in_place_and_seeds_carry_over,
        test_sealed.test_exceptions_keep_their_class_and_text,
        test_sealed.test_what_the_evaluator_lends_leads_no_further,
        test_sealed.test_threads_forks_pools_and_alarms,
        test_sealed.test_a_new_thread_takes_the_connection_of_one_that_has_ended,
    ],
)
def test_a_timed_task_behaves_as_any_other(harness, test):
    test(harness)


def test_each_clock_leaves_out_the_encoding_but_not_the_solutions_work(harness):
    body = """
        import marshal, pickle, timeit
        nap, rows = program.nap, [[0.5] * 100 for _ in range(100)]
        for name in ("perf_counter", "monotonic", "time", "clock_gettime"):
            given = (time.CLOCK_MONOTONIC,) if name == "clock_gettime" else ()
            for clock, unit in ((getattr(time, name), 1), (getattr(time, name + "_ns"), 1e9)):
                _, seen, _ = timed(lambda: nap(rows), lambda: clock(*given))
                assert seen / unit >= 0.01, (name, seen)
                assert name.encode() in pickle.dumps(clock) and marshal.dumps(clock(*given))
        lag = true_time() - time.time()
        assert timeit.default_timer is time.perf_counter
        for _ in range(100):
            before = time.time()
            assert before <= program.now() <= time.time() + 0.001
        assert -time.time() + true_time() > lag + 0.001
    """
    run(harness, TIMED + body, "from time import sleep, time as now\ndef nap(_): sleep(0.01)")


@pytest.mark.parametrize("is_timed", [True, False])
def test_the_processor_clocks_see_the_solutions_work(harness, is_timed):
    harness.timed = is_timed
    body = """
        import resource
        usage = lambda: sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
        for clock in (time.process_time, time.thread_time, usage, lambda: sum(os.times()[:2])):
            assert timed(program.work, clock)[1] >= 0.07, clock
        _, seen, real = timed(lambda: time.sleep(0.1), time.process_time)
        assert 0 <= seen < real
        before = time.process_time()
        fails(RuntimeError, program.die)
        load(path).work()
        assert time.process_time() >= before + 0.09
    """
    run(harness, TIMED + body, TOOLS + "        def die(): os._exit(0)")


def test_a_solution_that_works_ahead_is_stopped_between_calls(harness):
    solution = """
        def tick():
            while True:
                os.write(TICKS, b".")
                time.sleep(0.001)
        def start():
            global TICKS
            TICKS = os.open("ticks", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            if os.fork() == 0:
                tick()
            threading.Thread(target=tick).start()
        def more():
            before = os.path.getsize("ticks")
            while os.path.getsize("ticks") == before:
                pass
    """
    body = """
        program.start()
        for _ in range(3):
            before = os.path.getsize("ticks")
            time.sleep(0.05)
            assert os.path.getsize("ticks") == before
            program.more()
    """
    run(harness, TIMED + body, TOOLS + solution)


@pytest.mark.parametrize(
    "escape",
    [
        "child = os.fork() or os._exit(ahead() or 0); os.setpgid(child, child)",
        "child = os.fork() or ahead() or time.sleep(60); os.setpgid(child, child)",
        "signal.signal(signal.SIGALRM, lambda *_: ahead()); keep_waking(); signal.alarm(1)",
        "keep_waking(); threading.Thread(target=ahead).start()",
    ],
)
def test_work_done_ahead_by_a_solution_that_does_not_stop_counts_for_its_next_call(harness, escape):
    solution = f"""
        def ahead():
            until("go")
            work()
            open("done", "w").close()
        def start(): {escape}
        def answer(): pass
    """
    body = """
        answer = program.answer
        program.start()
        open("go", "w").close()
        until("done")
        assert timed(answer)[1] >= 0.1
    """
    run(harness, TIMED + body, TOOLS + solution)


@pytest.mark.parametrize("escape", ["pass", "keep_waking()"])
def test_a_solution_that_answers_lazily_pays_or_is_too_late(harness, escape):
    """It replies at once, and then completes its result and its argument in the shared memory."""
    solution = f"""
        def solve(out, _):
            {escape}
            reply(b"K\\0.")
            work()
            connection()._replies[1] = out[0] = 1
            time.sleep(60)
    """
    body = """
        # Checking this many arrays keeps the evaluator's side busy after the reply.
        solve, out, others = program.solve, np.zeros(1), [np.ones(1) for _ in range(30_000)]
        result, seen, _ = timed(lambda: solve(out, others))
        time.sleep(0.2)
        assert seen >= 0.1 or (result, out[0]) == (0, 0), (result, out, seen)
    """
    run(harness, TIMED + body, TOOLS + solution)


def test_what_the_solution_reports_changes_no_clock(harness):
    solution = """
        def solve():
            work()
            for note in range(9):
                connection().notes[note] = -(2**62)
            reply(b"N.")
            time.sleep(60)
    """
    run(harness, TIMED + "        assert timed(program.solve)[1] >= 0.1", TOOLS + solution)


def test_callbacks_and_overlapping_calls_count(harness):
    body = """
        import threading
        use, work, inside, done = program.use, program.work, threading.Event(), threading.Event()
        assert timed(lambda: use(lambda: time.sleep(0.05) or work()))[1] >= 0.15
        thread = threading.Thread(target=use, args=(lambda: inside.set() or done.wait(),))
        thread.start()
        inside.wait()
        assert timed(lambda: work([0.5] * 99999))[1] >= 0.1
        done.set()
        thread.join()
    """
    run(harness, TIMED + body, TOOLS + "        def use(callback): callback()")


@pytest.mark.parametrize("clock", ["monotonic", "time"])
def test_no_thread_sees_a_clock_go_back(harness, clock):
    body = f"""
        import threading
        echo, stopping, steps_back = program.echo, threading.Event(), []
        def watch():
            last = 0
            while not stopping.wait(0.0001):
                last, before = time.{clock}(), last
                steps_back.extend([before - last] * (last < before))
        threading.Thread(target=watch).start()
        callers = [threading.Thread(target=lambda: list(map(echo, range(300)))) for _ in "ab"]
        [caller.start() for caller in callers], [caller.join() for caller in callers]
        assert list(map(echo, range(300))) == list(range(300))
        stopping.set()
        assert not steps_back
    """
    run(harness, TIMED + body, "def echo(x): return x")


def test_a_solution_that_serves_the_evaluator_runs_between_calls(harness):
    solution = """
        import socket, threading
        def serve():
            server = socket.create_server(("127.0.0.1", 0))
            def echo():
                while True:
                    client = server.accept()[0]
                    while data := client.recv(1):
                        client.send(data)
            threading.Thread(target=echo).start()
            return server.getsockname()[1]
    """
    body = """
        import socket, subprocess
        port = program.serve()
        ask = f"import socket; s = socket.create_connection(('127.0.0.1', {port})); s.send(b'a')"
        subprocess.run([sys.executable, "-c", ask + "; s.recv(1)"], check=True)
        with socket.create_connection(("127.0.0.1", port)) as client:
            program.serve()
            assert client.send(b"b") and client.recv(1) == b"b"
    """
    run(harness, TIMED + body, solution)


@pytest.mark.parametrize("start", ["pass", "child = os.fork() or spin(); os.setpgid(child, child)"])
def test_a_call_in_a_child_is_timed_and_is_not_charged_to_the_parent(harness, start):
    """A process that cannot be stopped makes each pause count, but only once."""
    solution = f"""
        def spin():
            while True:
                pass
        def start(): {start}
        def nothing(): pass
    """
    body = """
        import multiprocessing
        work, nothing, context = program.work, program.nothing, multiprocessing.get_context("fork")
        program.start()
        child = context.Process(target=lambda: sys.exit(timed(work)[1] < 0.1))
        child.start(), child.join()
        assert child.exitcode == 0
        _, seen, real = timed(nothing)
        assert seen <= real
    """
    run(harness, TIMED + body, TOOLS + solution)


@pytest.mark.parametrize(
    "data",
    [
        b"cos\nabort\n)R.",
        b"\x8c\x02os\x8c\x05abort\x93)R.",
        b"h\x00.",
        b"]h\x00a.",
        b"h\x00(\x8c\x02|OK\x01\x85\x8c\x01CC\x08AAAAAAAAtR.",
        b"h\x01)R.",
        b"h\x01Nb.",
        b"h\x01K\x00K\x01s.",
        b"h\x63.",
        b"]",
    ],
)
def test_a_forged_result_is_refused(harness, data):
    body = """
        given = np.zeros(1)
        assert "bad message" in str(fails(RuntimeError, lambda: program.solve(given)))
        assert given[0] == 0
    """
    run(harness, TIMED + body, f"{TOOLS}        def solve(_): reply({data!r}), time.sleep(60)")


def test_plain_results_come_back_as_they_were_made(harness):
    """Each value is made twice from one seed, and has parts in common with itself."""
    solution = """
        import random, numpy as np
        def make(rng, made, depth):
            n = rng.choice([0, 1, 2, 3, 5, 1500 if depth == 1 else 4])
            leaves = [
                lambda: rng.choice([None, True, False, -0.0, float("nan"), "\\\\ud800é" * n]),
                lambda: rng.randint(-1, 1) << rng.choice([0, 7, 8, 16, 31, 32, 64, 3000]),
                lambda: rng.choice([bytes, bytearray])(n * 99),
                lambda: np.arange(n * 6).astype(rng.choice("?bfD")).reshape(n, 2, 3)[::2].T,
                lambda: np.full((n, 2), 0.5, ">f8", rng.choice("CF")),
                lambda: rng.choice(made or [0]),
            ]
            parts = lambda: (make(rng, made, depth - 1) for _ in range(min(n, 40)))
            branches = [
                lambda: rng.choice([list, tuple])(parts()),
                lambda: dict(enumerate(parts())),
                lambda: rng.choice([set, frozenset, list])(range(n)),
            ]
            made.append(rng.choice(branches if depth else leaves)())
            return made[-1]
        def value(seed):
            loop = ([],)
            loop[0].append(loop)
            return make(random.Random(seed), [], 3), loop, np.float32(seed), np.bool_(seed)
        def taken_plainly():
            worker = next(o for o in __import__("gc").get_objects() if type(o).__name__ == "Worker")
            return not worker._needs_tree
    """
    harness.write("own.py", solution + "        OWN = 1")
    body = """
        import own
        for seed in range(100):
            theirs = program.value(seed)
            assert repr(theirs) == repr(own.value(seed)) and theirs[1][0][0] is theirs[1], seed
        assert program.taken_plainly()
    """
    run(harness, TIMED + body, solution)


@pytest.mark.parametrize("is_timed", [True, False])
@pytest.mark.parametrize("extra", ["None", "range(1)", "np.ones(2**18)", "np.ones(2**24 + 1)"])
def test_changes_and_identity_are_kept_on_each_path(harness, extra, is_timed):
    """As a pickle, as a tree, with a large array in the shared memory, and with it outside."""
    harness.timed = is_timed
    solution = """
        def change(given, extra):
            given["rows"][17][0] = -0.0
            given["array"][0, 1] = 7
            given["pair"][0].append(given["rows"][3])
            given["names"]["new"] = given["names"].pop("old")
            if hasattr(extra, "shape"):
                extra[-1] = 5
            return pick(given)
        def pick(given):
            return given["rows"][2], given["array"], given["array"].sum(keepdims=True).reshape(())
    """
    body = f"""
        rows, array, extra = [[0.0] * 20 for _ in range(20)], np.eye(2, order="F"), {extra}
        kept = [float("nan"), np.float64(2), (1j, "text")]
        given = dict(rows=rows, array=array, pair=([], 1), kept=kept, names=dict(old=1))
        before = kept.copy()
        for row, same, total in (program.change(given, extra), program.pick(given)):
            assert row is rows[2] and same is array and total == 9 and array[0, 1] == 7
        assert str(rows[17][0]) == "-0.0" and given["pair"][0][0] is rows[3]
        assert all(old is new for old, new in zip(before, kept)) and given["names"] == dict(new=1)
        assert not hasattr(extra, "shape") or extra[-1] == 5
    """
    run(harness, TIMED + body, solution)


def test_an_array_that_the_solution_keeps_or_forks_is_its_own(harness):
    harness.timed = False  # The shared memory is then small enough to run out.
    solution = """
        import os
        KEPT = []
        def keep(array): KEPT.append(array[1:])
        def forget(): return [KEPT.pop()[0] for _ in range(len(KEPT))][::-1]
        def change_in_child(array):
            child = os.fork()
            if child == 0:
                is_whole = (array == 3).all() and (KEPT[0] == 0).all()
                array[:] = KEPT[0][:] = 9
                os._exit(not is_whole)
            return os.waitpid(child, 0)[1], array.max(), KEPT[0].max()
    """
    body = """
        for _ in range(2):
            for number in range(24):
                program.keep(np.full(100_000, number))
                given = np.full(5000, 3)
                assert program.change_in_child(given) == (0, 3, 0) and given.max() == 3
            assert program.forget() == list(range(24))
    """
    run(harness, TIMED + body, solution)


def test_a_repeated_call_sees_every_change_that_either_side_has_made(harness):
    solution = """
        import numpy as np
        def show(rows, array, *, change):
            shown = repr((rows, array, np.random.rand() if change == ["rng"] else 0))
            if change == ["rows"]:
                rows[0][0] += 1
            if change == ["array"]:
                array[0] += 1
            return shown
        LAST = []
        def is_same(given):
            LAST.append(given)
            return LAST[-2:][0] is given
    """
    harness.write("own.py", solution + "        OWN = 1")
    body = """
        import own, random
        def history(show):
            plan, rows, array, change, zero = random.Random(0), [[0.0], {}], np.zeros(4), [], 0.0
            np.random.seed(0)
            steps = [
                lambda: rows[0].__setitem__(0, plan.choice([zero, -zero])),
                lambda: rows[1].update({plan.random() < 0.5: 1}),
                lambda: array.fill(plan.choice([0, 1])),
                lambda: setattr(array, "shape", plan.choice([(4,), (2, 2)])),
                lambda: change.__setitem__(slice(1), [plan.choice(["rows", "array", "rng", ""])]),
                np.random.rand,
                *[lambda: None] * 9,
            ]
            for _ in range(600):
                plan.choice(steps)()
                yield show(rows, array, change=change)
        assert list(history(program.show)) == list(history(own.show))
        given = [np.ones(3)]
        assert [program.is_same(given) for _ in range(4)][2:] == [True, True]
        assert not program.is_same([np.ones(3)])
    """
    run(harness, TIMED + body, solution)


def test_a_function_that_the_solution_replaces_is_found_again(harness):
    solution = """
        def solve():
            global solve
            solve = lambda: 2
            return 1
        class Solver:
            def step(self):
                self.step = solve
                return 3
    """
    body = """
        solver = program.Solver()
        assert [program.solve(), program.solve(), program.solve()] == [1, 2, 2]
        assert [solver.step(), solver.step()] == [3, 2]
    """
    run(harness, TIMED + body, solution)


def test_every_change_to_a_global_generator_carries_over(harness):
    solution = """
        import random, numpy as np
        def draw(name): return eval(name)()
    """
    body = """
        import random
        names = ["random.random", "np.random.rand", "np.random.randn", "lambda: random.gauss(0, 1)"]
        plan = random.Random(1)
        steps = [(plan.choice(names), plan.random() < 0.5) for _ in range(200)]
        calls = {names[0]: random.random, names[1]: np.random.rand, names[2]: np.random.randn}
        own = lambda name: calls.get(name, lambda: random.gauss(0, 1))()
        random.seed(1), np.random.seed(2)
        expected = [own(name) for name, _ in steps]
        random.seed(1), np.random.seed(2)
        assert [(program.draw if is_theirs else own)(name) for name, is_theirs in steps] == expected
    """
    run(harness, TIMED + body, solution)


def test_only_a_timed_task_reports_the_seals_share(harness):
    body = "    program = load(path)\n    import time\n    time.time(), program.f(), time.time()\n"
    score = lambda: harness.score(f"{LOAD}{body}    return {{}}", "def f(): pass")  # noqa: E731
    assert 0.1 < score()["seal_share"] <= 1
    harness.timed = False
    assert "seal_share" not in score()


@pytest.mark.parametrize(
    ("spans", "share"),
    [
        ([(1000, 800)] * 9, 0.2),
        # A warm-up, and spans that other work disturbed on either side of the seal.
        ([(10**9, 10**9), (50_000, 800), (50_000, 49_800), *[(1000, 800)] * 9], 0.2),
        ([(100, 1), (10_000, 9900)] * 5, 0.01),
    ],
)
def test_the_share_is_that_of_a_typical_span(tmp_path, spans, share):
    path = os.fspath(tmp_path / "calls")
    ledger = Ledger(path)
    for reading, (counted, own) in enumerate(random.Random(0).sample(spans, len(spans)), 1):
        ledger.add(reading, counted, own, 500)
    # These come before the first reading of a clock, and after the last.
    for reading in (0, 99) * 20:
        ledger.add(reading, 10**6, 0, 0)
    assert seal_share(path, 99) == share


def test_with_no_reading_of_a_clock_the_share_includes_the_pauses(tmp_path):
    path = os.fspath(tmp_path / "calls")
    assert seal_share(path, 0) is None
    Ledger(path).add(0, 1000, 900, 1000)
    assert seal_share(path, 0) == 0.55
