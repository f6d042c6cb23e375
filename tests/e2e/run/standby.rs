//! The next scoring's processes are started while the agent thinks, and that changes no verdict.

use serde_json::{Value, json};

use crate::support::Scene;

/// A shell line that waits until both sides have been started.
const UNTIL_WAITING: &str = "until [ $(pgrep -fc 'harness/.*only_nump[y]') = 2 ]; do sleep 0.05; done";

/// Reports what had been imported when the first statement of the task ran.
const EVALUATOR: &str = r#"
"""A docstring."""
import sys
import sqlite3
import helper
import os, runpy
def evaluate(path):
    found = runpy.run_path(path)
    return {"combined_score": found["VALUE"], "pid": os.getpid(), "theirs": found["PID"], **helper.BEFORE}
"#;
const HELPER: &str = r#"
import sys
import wave
BEFORE = {"plistlib": float("plistlib" in sys.modules)}
BEFORE["ahead"] = float("ast" in sys.modules)
import plistlib
"#;

fn scene() -> Scene {
    let scene = Scene::new();
    scene.write("task/evaluator.py", EVALUATOR);
    scene.write("task/helper.py", HELPER);
    scene.write("task/seed.py", "VALUE = 1\nPID = 0\n");
    scene.task(json!({"solution": "seed.py"}));
    scene
}

fn asking(value: u32, more: &str) -> String {
    let source = format!("import os, sys\nVALUE = {value}\nPID = os.getpid()\n{more}");
    format!("{UNTIL_WAITING}; echo '{source}' > try; ./run_eval.sh try >> verdicts; ")
}

fn verdicts(scene: &Scene) -> Vec<Value> {
    scene.read("run/workspace/verdicts").lines().flat_map(serde_json::from_str).collect()
}

#[test]
fn each_waiting_pair_serves_once_and_imports_nothing_that_follows_the_tasks_own_code() {
    let scene = scene();
    let marks =
        "assert not hasattr(sys, \"mark\") and \"wave\" in sys.modules and \"helper\" not in sys.modules\nsys.mark = 1";
    let summary = scene.run_command(&(asking(2, marks) + &asking(3, marks)), &[]).completed("finished");
    let [first, second] = &verdicts(&scene)[..] else { panic!("not two verdicts") };
    for (verdict, score) in [(first, 2.0), (second, 3.0)] {
        assert_eq!((&verdict["combined_score"], &verdict["isolation"]), (&json!(score), &json!("sealed")), "{verdict}");
        assert_eq!((&verdict["metrics"]["ahead"], &verdict["metrics"]["plistlib"]), (&json!(1.0), &json!(0.0)));
    }
    assert_ne!(first["metrics"]["pid"], second["metrics"]["pid"]);
    // The confirmation starts afresh, where the solution finds no `wave`.
    assert_eq!((&summary["best_score"], &summary["final_score"]), (&json!(3.0), &json!(1.0)));
}

#[test]
fn a_task_that_shadows_a_library_keeps_its_own_module() {
    let scene = scene();
    scene.write("task/wave.py", "OURS = True\n");
    scene.write("task/helper.py", "import wave\nBEFORE = {'ours': float(wave.OURS)}\n");
    scene.run_command(&asking(2, ""), &["--no-confirm"]).completed("finished");
    assert_eq!(verdicts(&scene)[0]["metrics"]["ours"], 1.0);
}

#[test]
fn a_waiting_side_that_has_died_is_replaced() {
    let scene = scene();
    // Only processes that are started ahead have an argument.
    let dying = "import os, sys, threading\nif len(sys.argv) > 1:\n    threading.Timer(0.3, os._exit, [1]).start()\n";
    scene.write("task/site/sitecustomize.py", dying);
    scene.task(json!({"solution": "seed.py", "environment": {"env": {"PYTHONPATH": "/eval/site"}}}));
    let gone = "while pgrep -f 'harness/.*only_nump[y]'; do sleep 0.05; done";
    let agent = format!("sleep 1; {gone}; printf 'VALUE = 2\\nPID = 0' > try; ./run_eval.sh try > verdicts");
    assert_eq!(scene.run_command(&agent, &["--no-confirm"]).completed("finished")["final_score"], 2.0);
    assert!(scene.events("scoring_repeated").is_empty());
}
