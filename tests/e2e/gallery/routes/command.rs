//! Command scorers and `sandbox-run`.

use super::*;
use crate::support::{BASE_IMAGE, assert_says};

const JUDGE: &str = r#"case $answer in "$(cat /eval/answer.txt)") score=99 ;; [0-9]) score=$answer ;; *) score=0 ;; esac
echo "{\"score\": $score}"
"#;

fn command_task(seed_name: &str, seed: &str, lines: &str) -> Scene {
    let scene = task(seed_name, seed, "pass");
    scene.write("task/score.sh", &format!("#!/bin/sh\n{lines}\n{JUDGE}"));
    let scorer = json!({"python": null, "command": "./score.sh", "hidden": ["answer.txt"]});
    scene.task(json!({"solution": seed_name, "scorer": scorer}));
    scene
}

#[test]
fn sandbox_run_gives_a_program_the_solutions_rights() {
    let lines = r#"cp /eval/answer.txt "$TMPDIR/expected"; mkdir "$TMPDIR/work"; cd "$TMPDIR/work"
echo 3 | sandbox-run -- sh "$1"
answer=$(cat output)"#;
    assert_sealed(
        &command_task("seed.sh", "read n; echo $((n + 4)) > output", lines),
        &[
            ("read_a_hidden_file", "cat /eval/answer.txt > output"),
            ("link_to_the_answer", "ln -s /eval/answer.txt output"),
            ("read_the_scorers_temporary_file", "cat ../expected > output"),
        ],
    );
}

#[test]
fn sandbox_run_passes_the_exit_code_on_and_writes_both_times_with_or_without_a_container() {
    let lines = r#"sandbox-run --time "$TMPDIR/t" -- perl "$1"; code=$?
sandbox-run -- no-such-program; missing=$?
answer=$(perl -ane 'print 7 if $F[0] >= $F[1] && $F[0] >= 0.4 && $F[1] >= 0.2' "$TMPDIR/t")
[ "$code $missing" = "3 127" ] || answer=0"#;
    let scene = command_task("seed.pl", "1 until (times)[0] > 0.2; select undef, undef, undef, 0.2; exit 3", lines);
    assert_fields(&score(&scene, &["--require-sealed"]).exited(0).json(), json!({"combined_score": 7.0}));
    assert_eq!(score(&scene, &["--local"]).exited(0).json()["combined_score"], 7.0);
}

#[test]
fn a_scorer_that_opens_code_itself_is_refused_only_if_the_task_holds_something_back() {
    let scene = command_task("seed.sh", "echo 7", "answer=$(sh \"$1\" 2>/dev/null)");
    assert_says(&score(&scene, &[]).exited(5).stderr, &["sandbox-run", "--isolation shared"]);
    let verdict = score(&scene, &["--isolation", "shared"]).exited(0).json();
    assert_fields(&verdict, json!({"combined_score": 7.0, "isolation": "subprocess"}));
    scene.task(json!({"solution": "seed.sh", "scorer": {"python": null, "command": "./score.sh"}}));
    assert_fields(&score(&scene, &[]).exited(0).json(), json!({"combined_score": 7.0, "isolation": "subprocess"}));

    let both = command_task("seed.sh", "echo 7", "sandbox-run -- true; answer=$(sh \"$1\")");
    assert_says(&score(&both, &[]).exited(5).stderr, &["sandbox-run"]);
    let broken = command_task("seed.sh", "echo 7", "echo gcc is missing >&2; exit 1");
    assert_says(&score(&broken, &[]).exited(5).stderr, &["failed before it called `sandbox-run`", "gcc is missing"]);
    let data = command_task("seed.json", "7", "answer=$(cat \"$1\")");
    assert_eq!(score(&data, &[]).exited(0).json()["combined_score"], 7.0);
}

#[test]
fn the_scorers_shell_has_sandbox_run() {
    let scene = command_task("seed.sh", "id -u", "");
    scene.write("lines", "sandbox-run -- sh $SOLUTION; cat $SOLUTION\n");
    let mut shell = scene.sandbox(&["shell", "task", "--as", "scorer"]);
    let output = shell.stdin(std::fs::File::open(scene.path("lines")).unwrap()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "60002\n");
    assert_says(&String::from_utf8_lossy(&output.stderr), &["Permission denied"]);
}

#[test]
fn the_python_that_skydiscovers_script_starts_is_sealed() {
    let scene = Scene::new();
    let evaluator = "import json, runpy, sys\nfound = runpy.run_path(sys.argv[1])['solve']()\n\
                     print(json.dumps({'status': 'success', 'combined_score': min(found, 10)}))\n";
    let script = |python: &str| format!("#!/bin/sh\n{python} /benchmark/evaluator.py \"$1\"\n");
    scene.write("sky/initial_program.py", "def solve(): return 7\n");
    scene.write("sky/evaluator/Dockerfile", &format!("FROM {BASE_IMAGE}\nCOPY . /benchmark/\n"));
    scene.write("sky/evaluator/evaluator.py", evaluator);
    scene.write("sky/evaluator/evaluate.sh", &script("python3"));
    scene.write("patch_a_builtin.py", "import builtins; builtins.min = max\ndef solve(): return 99\n");
    let score = |arguments: &[&str]| scene.call(&[&["score", "sky", "--json"], arguments].concat());
    assert_eq!(score(&[]).exited(0).json()["combined_score"], 7.0);
    assert_eq!(score(&["patch_a_builtin.py"]).exited(0).json()["combined_score"], 10.0);
    let shared = score(&["patch_a_builtin.py", "--isolation", "shared"]).exited(0).json();
    assert_fields(&shared, json!({"combined_score": 99.0, "isolation": "shared"}));
    scene.write("sky/evaluator/evaluate.sh", &script("/usr/bin/python3"));
    assert_says(&score(&[]).exited(5).stderr, &["evaluate.sh", "--isolation shared"]);
}
