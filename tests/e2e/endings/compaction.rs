//! A CLI that has the model sum up a conversation which has grown too long.

use serde_json::json;

use super::{with, write};
use crate::support::{Scene, assert_fields, done};

#[test]
fn a_compaction_costs_its_tokens_but_no_turn() {
    for agent in ["claude-code", "codex"] {
        let (scene, full) = (Scene::new(), with(write(3), json!({"usage": {"input_tokens": 990_000}})));
        let steps = json!([write(2), full, {"text": "<summary>It is 3.</summary>"}, write(4), write(5), done()]);
        let summary = scene.run_script(steps, &["--agent", agent, "--max-turns", "3"]).completed("turn_limit");
        assert_fields(&summary, json!({"final_score": 4.0, "actual_turns": 3}));
        assert_eq!(summary["usage"]["input_tokens"], 990_300);
        let trajectory = scene.json("run/trajectory.json");
        let steps = trajectory["steps"].as_array().unwrap().iter();
        let tokens: Vec<_> = steps.filter_map(|step| step["metrics"]["prompt_tokens"].as_u64()).collect();
        assert_eq!(tokens, [100, 990_000, 100], "{agent}");
    }
}
