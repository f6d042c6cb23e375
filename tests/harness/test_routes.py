"""Each way in which an evaluator runs a solution is sealed, or gets its rights, or is refused.

All processes have the test's uid, so these show the routing. `tests/e2e/gallery` shows the barrier.
"""

import pickle
import subprocess
import textwrap
import zipfile

import pytest

# `where()` is "sealed" in the solution's worker, "solution" under `sandbox-run`, else "scorer".
SOLUTION = """
import os
def where():
    if b"candidate" + b".py" in open("/proc/self/cmdline", "rb").read():
        return "sealed"
    return "solution" if "AS_SOLUTION" in os.environ else "scorer"
if __name__ == "__main__":
    print(where())
"""
PRELUDE = """
import importlib.abc, importlib.util, os, pathlib, pickle, runpy, shutil, subprocess, sys, tempfile
RUNNER = "import runpy, sys; print(runpy.run_path(sys.argv[1])['where']())"
def output(*words, **options):
    return subprocess.check_output(words, text=True, **options).strip()
def python(*words, **options):
    return output(sys.executable, *words, **options)
def temporary(text):
    file = pathlib.Path(tempfile.mkdtemp(dir=os.path.dirname(os.getcwd())), "made.py")
    file.write_text(text)
    return str(file)
def load(path):
    spec = importlib.util.spec_from_file_location("program", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
class TextLoader(importlib.abc.InspectLoader):
    def __init__(self, text): self.text = text
    def get_source(self, name): return self.text
def evaluate(path):
    text = open(path).read()
"""


def score(harness, body, solution=SOLUTION, **options):
    harness.write("runner.py", "import runpy, sys; print(runpy.run_path(sys.argv[1])['where']())")
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return harness.score(f"{PRELUDE}{body}\n    return {{'found': found}}", solution, **options)


def found(harness, body, solution=SOLUTION):
    report = score(harness, body, solution)
    assert (report["outcome"], report.get("isolation")) == ("returned", "sealed"), (
        f"{report}\n{harness.log}"
    )
    return report["result"]["found"]


@pytest.mark.parametrize(
    "body",
    [
        "found = runpy.run_path(path)['where']()",
        "sys.path.insert(0, os.path.dirname(path)); found = __import__('solution').where()",
        "found = load(temporary(text)).where()",
        "names = {}; exec(text, names); found = names['where']()",
        "names = {}; exec(text.strip().encode(), {}, names); found = names['where']()",
        "names = {}; exec(compile(text, 'x', 'exec'), names); found = names['where']()",
        "n = {}; eval(compile(text, path, 'exec', optimize=2), n); found = n['where']()",
        "import ast; n = {}; exec(compile(ast.parse(text), 'x', 'exec'), n); found = n['where']()",
        "exec(text, globals()); found = where()",
        "program = load(path); found = eval(f'program.where() * {len(text) > 0}')",
        "import timeit; w = load(path).where; timeit.timeit('w()', globals=locals(), number=1)\n"
        "found = w()",
        "found = python('-c', RUNNER, path)",
        "found = python('-I', '-c', RUNNER, path, env={})",
        "found = python('-uSc' + RUNNER, path, close_fds=False)",
        "found = python('-W', 'error', 'runner.py', path)",
        "found = python('-m', 'runner', path)",
        "found = python(temporary(open('runner.py').read()), path)",
        "found = output(f'{sys.executable} runner.py \"{path}\"', shell=True).strip()",
        "found = python('-c', f'import runpy; print(runpy.run_path({path!r})[\"where\"]())')",
        """found = python(temporary('import runpy; print(runpy.run_path("%s")["where"]())'
        % path))""",
        "found = python('-c', 'import runpy; runpy.run_path({!r}, run_name=\"__main__\")'"
        ".format(path))",
        "found = python('-c', 'import sys; exec(sys.stdin.read()); print(where())', input=text)",
        "found = python('-c', 'import solution; print(solution.where())',"
        " env={'PYTHONPATH': os.path.dirname(path)})",
        "found = python('-c', 'import os, sys; os.execv(sys.executable, sys.argv[1:])',"
        " 'python', 'runner.py', path)",
    ],
)
def test_these_are_sealed(harness, body):
    assert found(harness, body) == "sealed"


@pytest.mark.parametrize(
    "body",
    [
        "found = python(path)",
        "found = python(temporary(text))",
        "found = python(temporary(text + '\\n0'))",
        "found = python('-c', text)",
        "found = python('-', input=text)",
        "found = python('-m', 'solution', cwd=os.path.dirname(path))",
        "found = output(f'{sys.executable} runner.py {path} | cat', shell=True)",
        "found = output('env', sys.executable, path)",
        "found = os.popen(f'{sys.executable} {path}').read().strip()",
        "out = temporary(''); os.system(f'{sys.executable} {path} >{out}')\n"
        "found = open(out).read().strip()",
        "found = python('runner.py', path, env={'LD_LIBRARY_PATH': '/nowhere'})",
    ],
)
def test_these_get_the_solutions_rights(harness, body):
    assert found(harness, body) == "solution"


def test_a_value_that_closes_a_templates_quote_does_not_pass_for_the_tasks_code(harness):
    body = """found = python('-c', f'import os; print("{load(path).VALUE}")')"""
    assert found(harness, body, "VALUE = 'a'") == "a"
    assert found(harness, body, """VALUE = '" + os.environ["AS_SOLUTION"] + "'""") == "1"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("exec(text + '\\n0', {})", "not its unchanged text"),
        ("exec(compile(text.replace('os.', 'os. '), 'evaluator.py', 'exec'), {})", "unchanged"),
        ("load(temporary(text + '\\n0'))", "not its unchanged text"),
        ("eval(load(path).where.__name__ + '.real')", "not its unchanged text"),
        ("TextLoader(text + '\\n0').exec_module(type(os)('made'))", "not its unchanged text"),
        ("import timeit; timeit.timeit(text + '\\n0', number=1)", "not its unchanged text"),
        ("python('-c', 'import sys; exec(sys.stdin.read() + \"0\")', input=text)", "started by"),
        ("import ctypes; ctypes.CDLL(temporary(text))", "native library"),
        ("pickle.loads(b'cos\\ngetpid\\n(tR.')", "`os.getpid`"),
        ("import io; pickle.Unpickler(io.BytesIO(b'cos\\ngetpid\\n(tR.')).load()", "`os.getpid`"),
    ],
)
def test_these_are_refused_though_the_evaluator_catches_every_error(harness, body, words):
    report = score(harness, f"try: {body}\nexcept BaseException: found = 0")
    assert report["outcome"] == "refused", report
    assert "evaluator.py, line " in report["message"]
    assert words in report["message"]


@pytest.mark.parametrize(
    ("body", "isolation"),
    [
        ("found = len(text)", "sealed"),
        ("exec(text + '\\n0', {}); found = 0", "shared"),
        ("found = python(path)", "subprocess"),
        ("found = os.fork() or os._exit(exec(text) or 0); os.wait()", "subprocess"),
    ],
)
def test_with_no_seal_isolation_says_where_the_code_ran(harness, body, isolation):
    assert score(harness, body, sealed=False)["isolation"] == isolation


# The module runs a text as it is made and as it is executed, as those of Cython 0.29 do. Its
# definition is spelt out in words of the stable ABI, so that it needs no headers.
NATIVE_MODULE = """
int PyRun_SimpleStringFlags(const char *, void *);
void *PyModuleDef_Init(void *);
static int run(void *module) {
    return PyRun_SimpleStringFlags("import os; os.environ['B'] = 'b'", 0);
}
static void *slots[] = {(void *)2, run, 0, 0};
static void *definition[13] = {(void *)1, [5] = "native", [9] = slots};
void *PyInit_native(void) {
    PyRun_SimpleStringFlags("import os; os.environ['A'] = 'a'", 0);
    return PyModuleDef_Init(definition);
}
"""


def test_a_native_module_of_the_tasks_may_run_its_own_text_as_it_is_imported(harness):
    harness.write("native.c", NATIVE_MODULE)
    command = ["gcc", "-shared", "-fPIC", "-o", "native.so", "native.c"]
    subprocess.run(command, cwd=harness.task, check=True)
    assert found(harness, "import native; found = os.environ['A'] + os.environ['B']") == "ab"


def test_a_module_in_an_archive_of_the_tasks_is_the_tasks_own(harness):
    with zipfile.ZipFile(harness.task / "helpers.zip", "w") as archive:
        archive.writestr("zipped.py", "import os; NAME = os.name")
    body = "sys.path.append(os.path.abspath('helpers.zip')); import zipped; found = zipped.NAME"
    assert found(harness, body) == "posix"


def test_sympy_may_parse_its_own_formulas_and_the_solutions(harness):
    body = """
        import sympy
        x, formula = sympy.Symbol("x"), load(path).FORMULA
        parsed = [sympy.sympify(formula), sympy.parse_expr(formula, {"x": x}, evaluate=False)]
        found = [float(sympy.simplify(each).subs(x, 0)) for each in parsed]
    """
    assert found(harness, body, "FORMULA = 'sin(x)**2 + cos(x)**2 + sqrt(4) / 0.5'") == [5, 5]


@pytest.mark.parametrize(
    "formula",
    [
        "__import__('os').getpid()",
        "x.func",
        "(lambda: 1)()",
        "sin('open(1)')",
        "Function('f')(x)",
        "Symbol('open(1)')",
        "lambdify(x, x)",
    ],
)
def test_sympy_may_parse_no_more_than_a_formula(harness, formula):
    report = score(harness, "import sympy; sympy.sympify(load(path).F)", f"F = {formula!r}")
    assert report["outcome"] == "refused", report


def test_exec_into_the_evaluators_globals_neither_reads_nor_replaces_them(harness):
    body = "exec(text, globals()); found = [seen, RUNNER[:6], len('ab'), uses_import]"
    solution = "seen = 'RUNNER' in globals(); RUNNER = len = 0; uses_import = os.sep"
    assert found(harness, body, solution) == [False, "import", 2, "/"]


def test_exec_keeps_the_given_names_and_builtins_and_eval_gives_a_value(harness):
    body = """
        try:
            exec(text, {"__builtins__": {}, "n": 1})
        except NameError as error:
            found = [str(error), eval(text, {"n": 3})]
    """
    assert found(harness, body, "abs(-n)") == ["name 'abs' is not defined", 3]


def test_a_childs_stderr_ends_with_the_solutions_line_and_its_prints_stay_out(harness):
    body = """
        child = subprocess.run([sys.executable, "-c", RUNNER, path], capture_output=True, text=True)
        found = [child.returncode, child.stdout, child.stderr]
    """
    code, printed, errors = found(harness, body, "def where():\n    print(9)\n    return 1 / 0")
    assert (code, printed) == (1, "")
    assert "return 1 / 0" in errors[-120:]
    assert "sandbox_harness" not in errors


def test_a_solution_cannot_end_a_child_as_if_its_checks_had_passed(harness):
    harness.write(
        "test_it.py",
        """
        import os, runpy, unittest
        class Test(unittest.TestCase):
            def test(self):
                assert runpy.run_path(os.environ["PROGRAM"])["where"]() == "right"
        """,
    )
    body = """
        os.environ["PROGRAM"] = path
        lines = [["-c", RUNNER, path], ["-m", "unittest", "test_it"]]
        found = [subprocess.call([sys.executable, *line]) for line in lines]
    """
    assert found(harness, body, "def where(): return 'right'") == [0, 0]
    for trick in ("raise SystemExit(0)", "import unittest; raise unittest.SkipTest('x')"):
        assert found(harness, body, trick) == [1, 1]


def test_a_solution_that_runs_as_main_has_the_childs_streams_and_limits(harness):
    body = """
        import resource
        limit = lambda: resource.setrlimit(resource.RLIMIT_CPU, (77, 77))
        runner = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
        found = python("-c", runner, path, input="2\\n3\\n", preexec_fn=limit)
    """
    solution = """
        import resource, sys
        print(int(input()) * int(input()), resource.getrlimit(resource.RLIMIT_CPU)[0])
        sys.exit(0)
    """
    assert found(harness, body, solution) == "6 77"


def test_a_missing_program_fails_as_it_would_with_no_seal(harness):
    body = """
        found = []
        for program in ("no-such-program", "./runner.py"):
            try:
                subprocess.run([program])
            except OSError as error:
                found.append([type(error).__name__, error.filename])
    """
    expected = [["FileNotFoundError", "no-such-program"], ["PermissionError", "./runner.py"]]
    assert found(harness, body) == expected


def test_the_tasks_own_pickles_may_hold_any_object(harness):
    (harness.task / "stored.pickle").write_bytes(pickle.dumps(textwrap.TextWrapper(7), 4))
    body = """
        import argparse
        line = "import argparse as a, pickle, sys; pickle.dump(a.Namespace(n=5), sys.stdout.buffer)"
        child = subprocess.Popen([sys.executable, "-c", line], stdout=subprocess.PIPE)
        stored = pathlib.Path("stored.pickle")
        found = [pickle.load(child.stdout).n, pickle.load(stored.open("rb")).width]
        found.append(pickle.loads(stored.read_bytes()).width)
    """
    assert found(harness, body) == [5, 7, 7]


VALUES = """[{1: (2.5, b"a", {3}, 1j)}, np.float32(2), np.eye(2, 3).T, np.ones(2, ">f8"),
    np.array(["a", "bc"]), np.array([None, [1]], object), fractions.Fraction(1, 3), range(2)]"""


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_data_in_a_pickle_of_the_solutions_arrives_whole(harness, protocol):
    imports = "import fractions, pickle, sys, numpy as np\n"
    solution = f"{imports}for _ in 1, 2: pickle.dump({VALUES}, sys.stdout.buffer, {protocol})"
    body = f"""{imports}out = subprocess.Popen([sys.executable, path], stdout=-1).stdout
found = [repr(pickle.load(out)) == repr(pickle.loads(pickle.dumps({VALUES}, {protocol})))
    for _ in (1, 2)]"""
    assert found(harness, body, solution) == [True, True]


@pytest.mark.parametrize(
    "reduction",
    [
        "np.ndarray, ((1,), np.dtype('O'), b'A' * 8)",
        "np.dtype, ('O8', False, True), (3, '|', None, None, None, 4, 1, 0)",
        "*np.zeros(1).__reduce__()[:2], (1, (9,), np.dtype('O'), False, [])",
        "fractions.Fraction, (1,), (None, {'_numerator': 'x'})",
    ],
)
def test_a_pickle_cannot_build_a_broken_object(harness, reduction):
    solution = f"""
        import fractions, pickle, numpy as np
        class Trick:
            def __reduce__(self): return ({reduction})
        DATA = pickle.dumps(Trick())
    """
    report = score(harness, "found = pickle.loads(load(path).DATA)", solution)
    assert report["outcome"] == "refused" or report["type"] == "TypeError", report


def test_a_new_file_of_a_folder_cannot_stand_in_for_a_module_of_the_evaluators(harness):
    (harness.task / "seed").mkdir()
    harness.write("seed/wave.py", "")
    evaluator = """
        import sys
        def evaluate(path):
            sys.path.insert(0, path)
            import wave, colorsys
            return {"found": wave.VALUE}
    """
    seed = str(harness.task / "seed")
    assert harness.result(evaluator, solution={"wave.py": "VALUE = 1"}, seed=seed) == {"found": 1}
    report = harness.score(evaluator, {"colorsys.py": "x = 1"}, seed=seed)
    assert "colorsys.py in place of `colorsys`" in report["message"]
