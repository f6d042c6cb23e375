use serde_json::json;

use super::{assert_found, contents, copy, edit, submit, verify};
use crate::support::Scene;

#[test]
fn a_corrected_evaluator_chooses_again_and_the_originals_stay() {
    let scene = Scene::new();
    let line = "for n in 5 50; do echo $n > solution.txt; ./run_eval.sh; done";
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": [{"name": "a", "command": line}]}).to_string());
    scene.call(&["sweep", "sweep.yaml", "--out", "board"]).exited(0);
    submit(&scene, "b", "70", &[]).completed("finished");
    copy(&scene, "task", "fixed");
    let evaluator = "def evaluate(path):\n    n = float(open(path).read())\n    assert n < 10\n    return {'combined_score': 2 * n}\n";
    scene.write("fixed/evaluator.py", evaluator);

    let before = contents(&scene, "board");
    scene.call(&["verify", "board", "--regrade", "--task", "fixed", "--out", "board/new"]).exited(2);
    verify(&scene, &["board", "--regrade", "--task", "fixed", "--out", "new"], 0);
    assert_eq!(contents(&scene, "board"), before);
    let [old, trial, entry] =
        ["board/task/a", "new/task/a", "new/task/b"].map(|dir| scene.json(&format!("{dir}/1/run_summary.json")));
    let fields = ["baseline_score", "final_score", "final_checkpoint", "flags"].map(|key| &trial[key]);
    assert_eq!(json!(fields), json!([2.0, 10.0, 1, ["regraded"]]));
    assert_eq!((&trial["started_at"], &trial["agent_seconds"]), (&old["started_at"], &old["agent_seconds"]));
    assert_eq!(entry["flags"], json!(["nothing_valid", "regraded"]));
    assert_eq!(scene.json("new/sweep.json")["tasks"]["task"]["hash"], trial["task_hash"]);

    verify(&scene, &["new"], 0);
    edit(&scene, "new/sweep.json", "2.0", "0.5");
    assert_found(&verify(&scene, &["new"], 1)[0], "fails", "sweep.json");
}
