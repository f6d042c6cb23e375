//! A solution of several files.

use serde_json::json;

use crate::support::Scene;

#[test]
fn a_folder_is_checkpointed_scored_and_confirmed_as_a_whole() {
    let scene = Scene::new();
    scene.write("task/start/a", "1");
    scene.write("task/start/deep/b", "2");
    scene.write(
        "task/evaluator.py",
        "import pathlib\ndef evaluate(path):\n    \
         return {'combined_score': sum(int(f.read_text()) for f in pathlib.Path(path).rglob('*') if f.is_file())}\n",
    );
    scene.task(json!({"solution": "start"}));
    let agent = "rm solution/a; echo 40 > solution/deep/c; ./run_eval.sh > verdict; rm solution/deep/c";
    let summary = scene.run_command(agent, &[]).completed("finished");
    assert_eq!((&summary["baseline_score"], &summary["final_score"]), (&json!(3.0), &json!(42.0)));
    assert_eq!(scene.json("run/workspace/verdict")["combined_score"], 42.0);
    assert_eq!(scene.read("run/checkpoints/0000/solution/a"), "1");
    assert_eq!([scene.read("run/best/deep/b"), scene.read("run/best/deep/c")], ["2", "40\n"]);
    assert!(!scene.path("run/best/a").exists());
}
