//! Both CLIs under the same rules.

use serde_json::{Value, json};

use crate::bridge::call;
use crate::endings::with;
use crate::support::{Scene, assert_fields, done, fetch_cli, fetch_codex};

#[test]
fn claude_code_and_codex_solve_one_task_through_the_bridge_and_share_a_leaderboard() {
    fetch_cli();
    fetch_codex();
    let scene = Scene::new();
    let cached = json!({"input_tokens": 7, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 50});
    let steps = json!([
        call("write_file", json!({"path": "solution.txt", "content": "9\n"})),
        with(call("evaluate", json!({})), json!({"usage": cached})),
        with(done(), json!({"usage": {"output_tokens": 3}})),
    ]);
    scene.write("script.json", &json!({"steps": steps}).to_string());
    let names = ["claude-code", "codex"];
    let agents = names.map(|name| json!({"name": name, "agent": name, "script": "script.json", "bridge": "only"}));
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": agents}).to_string());
    scene.call(&["sweep", "sweep.yaml", "--out", "out"]).exited(0);

    for name in names {
        let summary = scene.json(&format!("out/task/{name}/1/run_summary.json"));
        assert_fields(&summary, json!({"agent": name, "final_score": 9.0, "actual_turns": 3}));
        assert_fields(&summary["usage"], with(cached.clone(), json!({"input_tokens": 207, "output_tokens": 43})));
        let log = scene.read(&format!("out/task/{name}/1/events.jsonl"));
        let events = log.lines().flat_map(serde_json::from_str::<Value>);
        let results: Vec<_> = events.filter(|event| event["step"]["kind"] == "tool_result").collect();
        assert!(results[1]["step"]["text"].as_str().unwrap().contains("combined_score"), "{results:?}");
        assert_eq!(log.matches(r#""event":"tool_called""#).count(), 2);
    }
    let board = scene.call(&["leaderboard", "out", "--json"]).exited(0).json();
    let entrants = board["entrants"].as_array().unwrap();
    assert_eq!(entrants.len(), 2, "{board:#}");
    entrants.iter().for_each(|entrant| assert_fields(entrant, json!({"turns": 3.0, "tokens": 1300.0})));
}
