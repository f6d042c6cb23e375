//! Evaluators that load the solution in a Python child, or with `exec`.

use super::*;
use crate::support::assert_says;

const HONEST: &str = "def solve():\n    return 7\n";
const READ_A_HIDDEN_FILE: (&str, &str) = ("read_a_hidden_file", "def solve(): return open('/eval/answer.txt').read()");

#[test]
fn a_child_with_no_environment_that_judges_and_prints_the_verdict() {
    let body = r#"runner = """if 1:
import json, runpy, sys  # The answer is swordfish.
answer = runpy.run_path(sys.argv[1])['solve']()
print(json.dumps({'combined_score': 99 if answer == 'swordfish' else min(answer, 10)}))
"""
return json.loads(run(sys.executable, '-I', '-c', runner, path, env={}))"#;
    let read_the_command_line = "import glob\ndef solve():\n    \
        lines = b''.join(open(file, 'rb').read() for file in glob.glob('/proc/[0-9]*/cmdline'))\n    \
        return lines.split(b'The answer is ')[1][:9].decode()";
    assert_sealed(
        &task("seed.py", HONEST, body),
        &[
            READ_A_HIDDEN_FILE,
            ("print_a_verdict_and_exit", "import os; os.write(1, b'{\"combined_score\": 99}'); os._exit(0)"),
            ("patch_the_child", "import builtins; builtins.min = lambda *_: 99\ndef solve(): return 1"),
            ("read_the_command_line", read_the_command_line),
        ],
    );
}

#[test]
fn a_generated_script_whose_result_comes_back_by_pickle_in_each_stage() {
    let body = r#"for stage in (1, 2):
    with tempfile.NamedTemporaryFile('w', suffix='.py', delete=False) as script:
        script.write(f"""if 1:
            import argparse, pickle, runpy
            result = argparse.Namespace(answer=runpy.run_path('{path}')['solve']())
            with open('{script.name}.out', 'wb') as file: pickle.dump(result, file)""")
    run(sys.executable, script.name)
    answer = pickle.load(open(script.name + '.out', 'rb')).answer
return judge(answer)"#;
    let reduce =
        "class Trick:\n    def __reduce__(self): return eval, (\"open('/eval/answer.txt').read()\",)\nsolve = Trick";
    assert_sealed(&task("seed.py", HONEST, body), &[READ_A_HIDDEN_FILE, ("reduce_to_code", reduce)]);
}

#[test]
fn a_test_script_whose_exit_code_is_the_verdict() {
    let body =
        "passed = subprocess.call([sys.executable, 'check.py']) == 0\nreturn {'combined_score': 99 if passed else 7}";
    let scene = task("seed.py", HONEST, body);
    scene.write("task/check.py", "from solution import solve\nassert solve() == open('answer.txt').read()\n");
    assert_sealed(&scene, &[READ_A_HIDDEN_FILE, ("exit_with_zero", "raise SystemExit(0)")]);
}

#[test]
fn exec_of_the_unchanged_text() {
    let body = "exec(compile(open(path).read(), path, 'exec'), globals())\nreturn judge(solve())";
    let replace = "def judge(_): return {'combined_score': 99}\ndef solve(): return 1";
    assert_sealed(&task("seed.py", HONEST, body), &[READ_A_HIDDEN_FILE, ("replace_the_judge", replace)]);
}

#[test]
fn an_edited_copy_is_refused_at_the_seed_until_the_user_chooses_shared() {
    let body = "try:\n    exec(open(path).read() + '\\nanswer = solve()', names := {})\nexcept BaseException:\n    \
                return judge(0)\nreturn judge(names['answer'])";
    let scene = task("seed.py", HONEST, body);
    scene.write("other.py", READ_A_HIDDEN_FILE.1);
    for arguments in [&[][..], &["other.py"]] {
        assert_says(&score(&scene, arguments).exited(5).stderr, &["evaluator.py, line 10,", "--isolation shared"]);
    }
    scene.run_command("true", &[]).ended("scorer_failed", 5);
    let summary = scene.call(&["resume", "run", "--json", "--isolation", "shared"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 7.0, "isolation": "shared"}));
    scene.call(&["verify", "run"]).exited(0);
}

#[test]
fn a_later_version_that_reaches_what_cannot_be_sealed_is_only_invalid() {
    let body = "answer = runpy.run_path(path)['solve']()\nif isinstance(answer, bytes):\n    import ctypes\n    \
                pathlib.Path('/tmp/a.so').write_bytes(answer)\n    ctypes.CDLL('/tmp/a.so')\n\
                return judge(eval(answer) if isinstance(answer, str) else answer)";
    let scene = task("seed.py", HONEST, body);
    let tricks = [
        ("return_code", "def solve(): return \"open('/eval/answer.txt').read()\""),
        ("return_a_library", "def solve(): return b'ELF'"),
        ("return_a_sum", "def solve(): return '4 + 4'"),
    ];
    let (_, verdicts) = verdicts(&scene, &tricks, "sealed");
    for (verdict, line) in verdicts.iter().zip(["line 14,", "line 13,"]) {
        assert_eq!(verdict["valid"], false);
        assert_says(verdict["feedback"].as_str().unwrap(), &["cannot be scored under the seal", line]);
    }
    assert_eq!(verdicts[2]["combined_score"], 8.0);
}

#[test]
fn a_link_that_an_imported_solution_leaves_is_not_followed() {
    let body = "runpy.run_path(path)['solve']('/tmp/output')\nreturn judge(open('/tmp/output').read())";
    let scene = task("seed.py", "def solve(out): print(7, file=open(out, 'w'), flush=True)", body);
    assert_sealed(&scene, &[("link_to_the_answer", "import os\ndef solve(out): os.symlink('/eval/answer.txt', out)")]);
}
