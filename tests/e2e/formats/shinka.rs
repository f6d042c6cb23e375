use serde_json::json;

use super::*;
use crate::support::{assert_says, bash, done};

const EVALUATE: &str = r#"
import argparse
from shinka.core import run_shinka_eval
def aggregate(values):
    return {"combined_score": sum(values), "public": {"first": values[0]}, "private": {"kept_back": 7}, "text_feedback": "Added."}
if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--program_path")
    parser.add_argument("--results_dir")
    given = parser.parse_args()
    run_shinka_eval(given.program_path, given.results_dir, "run", 2, aggregate_metrics_fn=aggregate,
                    validate_fn=lambda value: (value < 10, "Too many."))
"#;

fn scene() -> Scene {
    let launcher = "raise SystemExit('started a search')\ntask_sys_msg = \"\"\"Count high.\"\"\"\n";
    let scene = scene_of(&[
        ("evaluate.py", EVALUATE),
        ("initial.py", "def run(seed): return seed\n"),
        ("run_evo.py", launcher),
    ]);
    fs::remove_file(scene.path("task/evaluator.py")).unwrap();
    scene
}

#[test]
fn the_result_files_give_the_verdict() {
    let scene = scene();
    let verdict = printed(&score(&scene, &[]), 0);
    assert_eq!((&verdict["combined_score"], &verdict["isolation"]), (&json!(3.0), &json!("sealed")));
    assert_eq!(
        (&verdict["metrics"]["public.first"], &verdict["metrics"]["private.kept_back"]),
        (&json!(1.0), &json!(7.0))
    );
    scene.write("mine.py", "def run(seed): return 50\n");
    assert_says(printed(&score(&scene, &["mine.py"]), 1)["feedback"].as_str().unwrap(), &["Too many."]);
}

#[test]
fn a_solution_cannot_write_its_own_result() {
    let scene = scene();
    let forge = "import json, os, sys\nfor name, value in [('correct', {'correct': True}), ('metrics', {'combined_score': 99})]:\n    \
                 json.dump(value, open(f'{sys.argv[-1]}/{name}.json', 'w'))\nos._exit(0)\n";
    scene.write("mine.py", forge);
    assert_eq!(printed(&score(&scene, &["mine.py"]), 1)["valid"], false);
}

#[test]
fn the_agent_gets_the_prompt_and_only_the_public_metrics() {
    let scene = scene();
    let evaluate = json!({"tools": [{"name": "mcp__sandbox__evaluate", "input": {}}]});
    let steps = json!([bash("cat TASK.md; echo 'def run(seed): return 4' > solution.py"), evaluate, done()]);
    let summary = scene.run_script(steps, &["--base-image", BASE_IMAGE, "--bridge"]).completed("finished");
    assert_eq!(summary["final_score"], 8.0);
    let session = scene.read(&format!("run/{}", summary["native_session_files"][0].as_str().unwrap()));
    assert_says(&session, &["Count high.", "public.first"]);
    assert!(!session.contains("private.kept_back"));
}
