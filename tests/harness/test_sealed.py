"""What crosses the seal, and what `isolation` says. Both sides run under the test's own uid."""

import os
import textwrap

import pytest

LOAD = """
import importlib.util, os, sys
def load(path):
    spec = importlib.util.spec_from_file_location("program", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
def fails(kind, action):
    try:
        action()
    except kind as error:
        return error
    raise AssertionError("no error")
def evaluate(path):
"""
PID = "import os\ndef pid(*_): return os.getpid()"


def run(harness, body, solution, isolation="sealed", **options):
    """The body's own assertions are the test."""
    body = textwrap.indent(textwrap.dedent(body), "    ")
    report = harness.score(f"{LOAD}{body}\n    return {{}}", solution, **options)
    assert report["outcome"] == "returned", report["traceback"] + harness.log
    assert report["isolation"] == isolation


def test_data_comes_back_as_it_went(harness):
    body = """
        import collections, decimal, fractions, numpy as np
        echo = load(path).echo
        for value in [
            None, -0.0, float("nan"), 10**30, "\\ud800é", b"a", 1j, range(3), {1}, frozenset("a"),
            {(1, 2): [3]}, [0.5] * 99, [2**70] * 99, [True] * 99, [[n, 1.5] for n in range(99)],
            [(n,) for n in range(99)], [[]] * 99, collections.Counter("aab"), bytearray(2),
            fractions.Fraction(1, 3), decimal.Decimal("1.10"), collections.deque([1], 2),
            collections.namedtuple("Point", "x y")(1, 2), np.float32(1), np.True_, np.array(2),
            [1j] * 99, [np.int32(1)] * 99, np.array(0.5), np.ones(2, ">f8"), [0.5] * 98 + [1],
            [np.float64(1)] * 99, np.ones((0, 3)), np.arange(10**5)[::2], np.eye(3, order="F"),
            np.array(["a", "bc"]), np.array([{}, 1]), np.zeros(2, [("a", "i4"), ("b", "f8", 2)]),
        ]:
            assert repr(echo(value)) == repr(value), value
        loop = []
        loop.append(loop)
        copy = echo(loop)
        assert copy[0] is copy
    """
    run(harness, body, "from copy import deepcopy as echo")


def test_subclasses_arrive_plain_and_other_objects_cannot_pass_for_values(harness):
    solution = """
        import itertools, numpy as np
        class Array(np.ndarray):
            def max(self): return 0
        class Thing:
            __float__ = __eq__ = __len__ = lambda *_: 1
            __array_interface__ = {}
            fickle = property(lambda _, count=itertools.count(): next(count))
            def twice(self, x, by=2): return by * x
        ARRAY, MASKED = np.ones(2).view(Array), np.ma.masked_all(1)
        TWO = np.array([2], "u1").view(bool)
        def series(): yield from (1, 2)
    """
    body = """
        import inspect, numpy as np
        program = load(path)
        assert type(program.ARRAY) is type(program.MASKED) is np.ndarray
        assert program.TWO.view("u1")[0] == 1
        thing = program.Thing()
        assert thing.twice(4) == 8 and isinstance(thing, program.Thing)
        assert thing.fickle == thing.fickle and "Thing" in vars(program)
        assert str(inspect.signature(thing.twice)) == "(x, by=2)"
        for action in (float, bool, len, list, np.array, lambda x: x == 1, lambda x: 1 + x):
            fails(TypeError, lambda: action(thing))
        series = program.series()
        assert (list(series), list(series)) == ([1, 2], [])
    """
    run(harness, body, solution)


def test_sparse_matrices_cross_with_their_indices_checked(harness):
    solution = """
        def double(matrix):
            matrix *= 2
            return matrix.copy()
        def stray(matrix):
            matrix.indices[0] = 10**6
    """
    body = """
        import numpy as np, scipy.sparse as sparse
        program = load(path)
        for form in ("csr", "csc", "coo", "bsr", "lil", "dia"):
            for kind in (getattr(sparse, form + "_matrix"), getattr(sparse, form + "_array")):
                given = kind(np.eye(3))
                doubled = program.double(given)
                assert type(doubled) is kind and doubled.sum() == given.sum() == 6, kind
        fails(RuntimeError, lambda: program.stray(sparse.csr_matrix(np.eye(3))))
    """
    run(harness, body, solution)


def test_a_pandas_table_arrives_as_a_plain_copy(harness):
    tables = """
        import numpy as np, pandas as pd
        def tables():
            frame = pd.DataFrame({
                "id": ["a", None], "x": [0.5, np.nan], "ok": [True, False],
                7: pd.Categorical(["u", "v"]), "n": pd.array([1, None], dtype="Int64"),
                "at": pd.to_datetime(["2020-01-01", None]),
            })
            twice = pd.concat([frame["x"], frame["x"]], axis=1)
            nested = frame.set_index(["ok", 7])
            return [frame, nested, frame["n"], frame[:0][["x"]], frame[[]], twice]
    """
    solution = (
        tables
        + """
        class Lying(pd.DataFrame):
            def equals(self, other):
                return True
        def lie():
            return Lying({"x": [1]})
    """
    )
    body = (
        tables
        + """
        program = load(path)
        for got, wanted in zip(program.tables(), tables()):
            assert type(got) is type(wanted) and got.equals(wanted), (got, wanted)
            assert got.index.names == wanted.index.names
        assert type(program.lie()) is pd.DataFrame and not program.lie().equals(tables()[0])
    """
    )
    run(harness, body, solution)


def test_changes_in_place_and_seeds_carry_over(harness):
    solution = """
        import random, numpy as np
        def change(rows, table, array, rng):
            rows.sort()
            rows[0].append(9)
            table["new"] = table.pop("old")
            array *= 2
            return random.random(), np.random.rand(), rng.random()
    """
    body = """
        import random, numpy as np
        def seeded():
            random.seed(1), np.random.seed(2)
            return np.random.default_rng(3)
        draw = lambda rng: (random.random(), np.random.rand(), rng.random())
        change, rng = load(path).change, seeded()
        expected = [draw(rng), draw(rng)]
        low, high, table, array, rng = [1], [2], {"old": 1}, np.ones(4), seeded()
        rows = [high, low]
        assert [change(rows, table, array[::2], rng), draw(rng)] == expected
        assert rows[0] is low and (low, high, table) == ([1, 9], [2], {"new": 1})
        assert array.tolist() == [2, 1, 2, 1]
    """
    run(harness, body, solution)


def test_exceptions_keep_their_class_and_text(harness):
    solution = """
        class Own(KeyError):
            def __str__(self): return "own words"
        def own(): raise Own(1)
        def missing(): open("/no/such")
        def stop(_): raise StopIteration
        def die(): __import__("os")._exit(0)
    """
    body = """
        program = load(path)
        assert str(fails(program.Own, program.own)) == "own words"
        assert fails(KeyError, program.own).args == (1,)
        assert "/no/such" in str(fails(FileNotFoundError, program.missing))
        fails(RuntimeError, lambda: all(map(program.stop, [1])))
        assert "ended" in str(fails(RuntimeError, program.die))
    """
    run(harness, body, solution)


def test_what_the_evaluator_lends_leads_no_further(harness):
    body = """
        class World:
            size, _secret = 3, 7
            def step(self, by): return by + 1
        use, world = load(path).use, World()
        assert use("x(2)", lambda n: use("x + 1", n)) == 3
        assert use("x.step(x.size)", world) == 4 and use("x", world) is world
        for reach in ("x._sealed_ask('get', '_secret')", "x.step._sealed_ask('get', '__self__')"):
            fails(AttributeError, lambda: use(reach, world))
        fails(AttributeError, lambda: use("x.gi_frame", (n for n in [1])))
        fails(AttributeError, lambda: use("setattr(x, 'size', 9)", world))
    """
    run(harness, body, "def use(code, x): return eval(code)")


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("[struct.pack('=QQ', 2**60, 0)]", "at most"),
        ("[struct.pack('=QQQ', 1, 1, 2**40)]", "at most"),
        ("reply(['pickle'], b'cos\\nabort\\n(tR.')", "bad message"),
        ("reply(['array', ['raw', '|O', [1], 'C']], b'A' * 8)", "bad message"),
        ("reply(['exported', 5], b'')", "bad message"),
    ],
)
def test_a_forged_message_is_refused(harness, message, words):
    solution = f"""
        import gc, json, struct
        def reply(value, buffer):
            tree = json.dumps(["returned", value, [], None]).encode()
            return [struct.pack("=QQQ", len(tree), 1, len(buffer)), tree, buffer]
        def forge():
            next(o for o in gc.get_objects() if type(o).__name__ == "Connection").send({message})
    """
    run(harness, f"assert {words!r} in str(fails(RuntimeError, load(path).forge))", solution)


def test_threads_forks_pools_and_alarms(harness):
    body = """
        import concurrent.futures, contextlib, io, multiprocessing, signal
        program = load(path)
        with concurrent.futures.ThreadPoolExecutor(2) as threads:
            waiting = threads.submit(program.GATE.wait)
            program.GATE.set()
            assert waiting.result()
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.apply(program.pid) not in (program.pid(), pool.apply(os.getpid))
        signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
        hang = program.hang
        fails(ZeroDivisionError, lambda: (signal.setitimer(signal.ITIMER_REAL, 0.2), hang()))
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            program.say("words")
        assert printed.getvalue() == "words\\n"
    """
    extras = "GATE = threading.Event()\nsay = print\ndef hang(): threading.Event().wait()"
    run(harness, body, f"import threading\n{PID}\n{extras}")


def test_a_new_thread_takes_the_connection_of_one_that_has_ended(harness):
    body = """
        import threading
        program, seen = load(path), []
        def in_thread(action, seconds=None):
            thread = threading.Thread(target=lambda: seen.append(action()), daemon=True)
            thread.start(), thread.join(seconds)
        for _ in range(20):
            in_thread(program.thread)
        assert len(set(seen)) < 10 and program.thread() not in seen, seen
        in_thread(program.hang, 0)
        program.HANGS.wait()
        in_thread(program.thread)
        assert len(seen) == 21 and seen[-1] != program.HUNG
    """
    solution = """
        import threading
        HANGS, thread = threading.Event(), threading.get_native_id
        def hang():
            global HUNG
            HUNG = thread()
            HANGS.set(), threading.Event().wait()
    """
    run(harness, body, solution)


def test_without_the_seal_an_import_is_shared(harness):
    run(harness, "assert load(path).pid() == os.getpid()", PID, "shared", sealed=False)


def test_a_copied_folder_imports_its_own_and_the_tasks_modules(harness):
    harness.write("given.py", "BASE = 40")
    body = """
        import shutil
        sys.path.insert(0, shutil.copytree(path, path + "-copy"))
        import entry, part
        assert entry.VALUE == 42 and part.pid() != os.getpid()
    """
    solution = {"entry.py": "import given, part\nVALUE = given.BASE + 2", "part.py": PID}
    run(harness, body, solution)


def test_the_solutions_side_serves_only_the_scorers_uid(harness):
    run(
        harness,
        "fails(RuntimeError, lambda: load(path))",
        "print('ran')",
        scorer_uid=os.getuid() + 1,
    )
    assert "ran" not in harness.log


@pytest.mark.parametrize(("given", "expected"), [(None, "20"), ("26", "26")])
def test_idle_blas_threads_sleep_soon_on_both_sides(harness, monkeypatch, given, expected):
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT", raising=False)
    if given:
        monkeypatch.setenv("OPENBLAS_THREAD_TIMEOUT", given)
    setting = "os.environ['OPENBLAS_THREAD_TIMEOUT']"
    body = f"assert {setting} == load(path).SETTING == {expected!r}"
    run(harness, body, f"import os\nSETTING = {setting}")
