//! `--script`, as written for Claude Code.

use serde_json::{Value, json};

use super::steps;
use crate::bridge::call;
use crate::endings::{assert_says, with, write};
use crate::support::{Scene, assert_fields, bash, done};

fn write_file(content: &str) -> Value {
    json!({"tools": [{"name": "Write", "input": {"file_path": "/workspace/solution.txt", "content": content}}]})
}

#[test]
fn each_response_is_a_turn_and_the_session_file_is_kept() {
    let scene = Scene::new();
    let program = "await tools.exec_command({cmd: 'true'}); await tools.exec_command({cmd: './run_eval.sh'})";
    let script = json!([
        with(write_file("4\n"), json!({"thinking": "Hm.", "text": "Four."})),
        write_file("5"),
        {"tools": [{"name": "exec", "input": program}]},
        {"text": "Done.", "delay": 1},
    ]);
    let summary = scene.run_script(script, &["--agent", "codex"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 5.0, "actual_turns": 4, "agent": "codex", "model": "gpt-6.1-sol"}));
    let pair = |turn: u32| [format!("{turn} tool_call"), format!("{turn} tool_result")];
    let expected = [["1 thinking".into(), "1 text".into()], pair(1), pair(2), pair(3), pair(3)].concat();
    assert_eq!(steps(&scene), [expected, vec!["4 text".into()]].concat());
    let ended = &scene.events("segment_ended")[0];
    let session = scene.read(&format!("run/{}", ended["session_files"][0].as_str().unwrap()));
    assert!(session.contains("Four."), "{session}");
    crate::trace::assert_is_atif(&scene);
}

#[test]
fn its_commands_cannot_read_the_token_from_its_process() {
    let scene = Scene::new();
    let line = "cat /proc/$PPID/comm /proc/$PPID/environ > seen.txt 2>&1; env >> seen.txt";
    scene.run_script(json!([bash(line), done()]), &["--agent", "codex", "--model", "gpt-5.5"]).completed("finished");
    let seen = scene.read("run/workspace/seen.txt");
    assert!(seen.starts_with("codex") && seen.contains("Permission denied") && !seen.contains("scripted-"), "{seen}");
}

#[test]
fn with_the_bridge_only_no_tool_of_its_own_changes_a_file() {
    let scene = Scene::new();
    let script = json!([write_file("4\n"), write(5), call("evaluate", json!({})), done()]);
    let summary = scene.run_script(script, &["--agent", "codex", "--bridge=only"]).completed("finished");
    assert_fields(&summary, json!({"best_score": 1.0, "actual_turns": 4}));
    assert_eq!((scene.events("tool_called").len(), scene.events("turn").len()), (1, 4));
}

#[test]
fn a_broken_stream_is_tried_again_and_a_windows_share_is_heeded() {
    let scene = Scene::new();
    let headers = json!({"x-codex-primary-used-percent": 85.0, "x-codex-primary-window-minutes": 300});
    let script = json!([{"truncate": true}, with(write(2), json!({"headers": headers})), done()]);
    let summary = scene.run_script(script, &["--agent", "codex", "--max-usage", "80%"]).ended("usage_limited", 75);
    assert_fields(&summary, json!({"best_score": 2.0, "actual_turns": 1}));
    assert_says(&summary["error"], "5-hour window is 85% used");
}

#[test]
fn another_vendors_model_is_refused() {
    let finished = Scene::new().run_script(json!([done()]), &["--agent", "codex", "--model", "sonnet"]);
    assert!(format!("{}{}", finished.exited(2).stdout, finished.stderr).contains("not a model of Codex"));
}
