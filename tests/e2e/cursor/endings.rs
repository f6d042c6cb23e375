//! How a trial ends when all that is known of the vendor is what the CLI prints.

use serde_json::json;

use super::Install;
use crate::support::Running;

#[test]
fn its_errors_are_never_results() {
    let work = json!(["run", "echo 5 > solution.txt"]);
    for (acts, status) in [
        (json!([["fail", "Error: Authentication required."]]), "auth_failed"),
        (json!([["fail", "Cannot use this model: composer-2.5"]]), "model_unavailable"),
        (json!([["fail", "SyntaxError"]]), "agent_failed"),
        (json!([work, ["fail", "Error: something new"]]), "provider_failed"),
    ] {
        let summary = Install::new(json!([acts])).run(&["--max-retries", "0"]).json();
        assert!(summary["status"] == status && summary["final_score"].is_null(), "{summary}");
    }
}

#[test]
fn after_a_usage_limit_it_resumes_its_chat_and_is_stopped_at_the_cap() {
    let cursor = Install::new(json!([
        [["run", "echo 5 > solution.txt"], ["fail", "Error: You've hit your usage limit"]],
        [["run", "echo 7 > solution.txt"], ["wait", 600], ["run", "echo 9 > solution.txt"]],
    ]));
    let with_key = |mut command: std::process::Command| {
        command.env("CURSOR_API_KEY", "made-up-user-key");
        Running::start(command).finish()
    };
    let before = with_key(cursor.command(&["--agent-path", "install", "--max-turns", "2"])).json();
    assert!(before["status"] == "usage_limited" && before["final_score"].is_null(), "{before}");

    assert!(with_key(cursor.sandbox(&["resume", "run"])).exited(2).stderr.contains("--grant token"));
    let after = with_key(cursor.sandbox(&["resume", "run", "--json", "--grant", "token"])).completed("turn_limit");
    assert!(after["actual_turns"] == 2 && after["final_score"] == 7.0 && after["usage"].is_null(), "{after}");
    assert_eq!(cursor.starts()[1]["resume"], "chat-0");
    assert_eq!(cursor.starts()[1]["login"], json!({"CURSOR_API_KEY": "made-up-user-key"}));
    let session = after["native_session_files"][0].as_str().unwrap();
    assert_eq!(cursor.scene.read(&format!("run/{session}")), "native\0native\0");
}

#[test]
fn a_prompt_too_long_for_an_argument_is_pointed_at_and_a_cli_that_lingers_has_finished() {
    let cursor = Install::new(json!([[["run", "echo 5 > solution.txt"], ["finish", "Done."], ["wait", 600]]]));
    let mut task = cursor.scene.json("task/task.yaml");
    task["description"] = "Write a large number. ".repeat(7000).into();
    cursor.scene.task(task);
    assert_eq!(cursor.run(&[]).completed("finished")["final_score"], 5.0);
    assert!(cursor.starts()[0]["prompt"].as_str().unwrap().starts_with("Your task is in TASK.md"));
}
