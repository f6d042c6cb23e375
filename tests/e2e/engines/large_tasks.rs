//! The files of a large task reach the engine once.

use serde_json::json;

use crate::support::{EngineProxy, Scene, assert_says};

const SIZE: usize = 1 << 20;
const EVALUATOR: &str = "import glob\ndef evaluate(path):\n    names = sorted(glob.glob('/eval/*/data'))\n    \
                         return {'combined_score': sum(int(open(name).read(1)) for name in names)}\n";

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn data_is_sent_once_and_again_only_if_it_changes_and_what_is_held_back_stays_so() {
    let scene = Scene::new();
    let engine = EngineProxy::local(&scene, |_, _| {});
    // The scene's path makes the files new to the engine.
    let data = |digit: &str| format!("{}{}", digit.repeat(SIZE), scene.path("").display());
    for (folder, digit) in [("open", "1"), ("hidden", "2"), ("private", "4")] {
        scene.write(&format!("task/{folder}/data"), &data(digit));
    }
    scene.write("task/.env", "KEY=secret-of-the-task");
    scene.write("task/evaluator.py", EVALUATOR);
    scene.task(json!({"scorer": {"hidden": ["hidden"], "private": ["private"]}}));
    let run = |out: &str| {
        let look = "ls /eval; head -c 3 /eval/open/data /eval/hidden/data /eval/.env; touch /eval/open/x; true";
        let command = scene.sandbox(&["run", "task", "--json", "--out", out, "--command", look]);
        let summary = engine.start(command).finish().completed("finished");
        let sent = engine.take_sent();
        let copies = ["1", "2", "4", "3"].map(|digit| sent.matches(&digit.repeat(1024)).count().div_ceil(1024));
        (json!([summary["baseline_score"], summary["final_score"]]), copies, summary["task_hash"].clone())
    };
    let (scores, copies, hash) = run("first");
    assert_eq!((scores, copies), (json!([3.0, 7.0]), [1, 1, 1, 0]));
    let log = scene.read("first/agent.log");
    assert_says(&log, &["111", "hidden/data' for reading: Permission denied", "open/x': Permission denied"]);
    assert!(!log.contains("private") && !log.contains("KEY"), "{log}");
    assert_eq!(run("second"), (json!([3.0, 7.0]), [0; 4], hash.clone()));

    scene.write("task/evaluator.py", &format!("{EVALUATOR}# An edit.\n"));
    assert_eq!(run("third").1, [0; 4]);
    scene.write("task/private/data", &data("3"));
    let (scores, copies, other_hash) = run("fourth");
    assert!(scores == json!([3.0, 6.0]) && copies == [0, 0, 0, 1] && other_hash != hash, "{scores} {copies:?}");
}
