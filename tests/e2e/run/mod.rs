//! `sandbox run`, and the commands around it, when nothing goes wrong but the user's input.

use serde_json::json;

use crate::support::{Scene, bash, done};

#[test]
fn five_versions_give_five_checkpoints_and_the_best_wins() {
    let scene = Scene::new();
    let run = scene.run_command("for n in 2 3 9 4 0.5; do echo $n > solution.txt; sleep 1; done", &[]);
    let summary = run.completed("finished");
    assert_eq!((&summary["checkpoints_scored"], &summary["final_score"]), (&json!(5), &json!(9.0)));
    assert_eq!(scene.read("run/best.txt"), "9\n");
}

#[test]
fn the_real_cli_improves_the_solution_on_a_script() {
    let scene = Scene::new();
    let run = scene.run_script(json!([bash("echo 7 > solution.txt && ./run_eval.sh"), done()]), &[]);
    let summary = run.completed("finished");
    assert_eq!(
        (&summary["billing"], &summary["actual_turns"], &summary["final_score"]),
        (&json!("scripted"), &json!(2), &json!(7.0))
    );
    assert!(scene.read("run/trace_steps.txt").contains(r#"result: {"combined_score":7.0"#));
}
