//! `--keep-going`.

use serde_json::json;

use super::{CLIS, prompts, scoring, until_file};
use crate::endings::limits::spent;
use crate::support::{Running, Scene, assert_fields, assert_says, bash, done};

const KEEP_GOING: [&str; 3] = ["--keep-going", "--timeout", "1h"];

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_cli_is_continued_in_its_conversation_until_it_returns_three_times_with_nothing() {
    for cli in CLIS {
        let scene = Scene::new();
        let steps = json!([bash(&scoring("5")), done(), bash(&scoring("2 3 x")), done()]);
        let summary = scene.run_script(steps, &[&KEEP_GOING[..], &["--agent", cli]].concat()).completed("no_progress");
        assert_fields(&summary, json!({"final_score": 5.0, "continuations": 4, "actual_turns": 7, "team_size": 1}));
        let sessions = scene.events("session");
        assert!(sessions.len() == 5 && sessions.iter().all(|session| session["id"] == sessions[0]["id"]), "{cli}");
        let prompts = prompts(&scene, "run");
        assert_says(
            &prompts[1],
            &["You stopped with budget left", "Your best score is 5", "What remains of your budget: "],
        );
        assert!(!prompts[0].contains("turns (a turn") && !prompts[1].contains("another approach"));
        assert_says(&prompts[2], &["version 3: 3", "version 4: invalid", "Try another approach"]);
        scene.call(&["verify", "run"]).exited(0);
    }
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_conversation_that_is_lost_or_refused_is_followed_by_a_new_one_from_the_best_version() {
    let refusal = json!({"status": 400, "body": {"error": {"type": "invalid_request_error", "message": "No."}}});
    for (cli, loses_it) in [("claude-code", true), ("codex", true), ("claude-code", false), ("codex", false)] {
        let scene = Scene::new();
        let line = format!("echo 'odd numbers are good' > NOTES.md; {}", scoring("7 2"));
        let script = json!({
            "cases": [
                {"when": "This search has already begun", "steps": [bash("cp solution.txt found")]},
                {"when": "You stopped with budget left", "steps": [refusal]},
            ],
            "steps": [bash(&line), done()],
        });
        scene.write("script.json", &script.to_string());
        let flags = ["--script", "script.json", "--agent", cli, "--keep-going", "--max-turns", "3"];
        let mut running = Running::start(scene.run(&flags));
        let summary = if loses_it {
            running.until("a return", || !scene.events("returned").is_empty());
            drop(running);
            std::fs::remove_dir_all(scene.path("run/home")).unwrap();
            scene.call(&["resume", "run", "--json"])
        } else {
            running.finish()
        };
        assert_fields(&summary.completed("turn_limit"), json!({"final_score": 7.0}));
        assert_eq!(scene.read("run/workspace/found"), "7\n", "{cli}");
        let last = prompts(&scene, "run").pop().unwrap();
        assert_says(&last, &["Write a large number", "version 2: 2", "odd numbers are good", "1 turn"]);
    }
}

#[test]
fn a_search_goes_on_through_a_usage_limit() {
    let scene = Scene::new();
    let steps = json!([bash(&scoring("2")), done(), spent(1), bash(&scoring("3")), done()]);
    let summary = scene.run_script(steps, &["--keep-going", "--max-turns", "5"]).completed("turn_limit");
    assert_fields(&summary, json!({"final_score": 3.0, "continuations": 2}));
    assert_eq!(scene.events("waited").len(), 1);
}

#[test]
fn a_command_is_run_again_across_a_crash_and_a_kill() {
    let scene = Scene::new();
    let line = "cat > prompt; n=$(($(cat solution.txt) + 1)); [ $n -gt 6 ] && exit; echo $n > solution.txt; \
                [ $n = 3 ] && exit 9; [ $n = 4 ] && touch asleep && sleep 999; true";
    let mut running = scene.start_command(line, &KEEP_GOING);
    until_file(&mut running, &scene, "run/workspace/asleep");
    drop(running);
    let summary = scene.call(&["resume", "run", "--json"]).completed("no_progress");
    assert_fields(&summary, json!({"final_score": 6.0, "checkpoints_scored": 5, "continuations": 6, "flags": []}));
    assert_says(&scene.read("run/workspace/prompt"), &["Write a large number", "Your best score is 6"]);
}

#[test]
fn each_budget_ends_the_search_and_a_command_that_only_crashes_is_flagged() {
    let rising = "echo $(($(cat solution.txt) + 1)) > solution.txt; ./run_eval.sh";
    let summary = Scene::new().run_command(rising, &["--keep-going", "--max-evaluations", "2"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 3.0, "continuations": 1, "evaluations": 2}));
    Scene::new().run_command(rising, &["--keep-going", "--timeout", "2s"]).completed("time_limit");
    let summary = Scene::new().run_command("echo 2 > solution.txt; exit 1", &KEEP_GOING).completed("crashed");
    assert_fields(&summary, json!({"final_score": 2.0, "flags": ["crashed"]}));
}

#[test]
fn with_no_budget_it_is_refused() {
    let scene = Scene::new();
    assert_says(&scene.run_command("true", &["--keep-going"]).exited(2).stderr, &["needs a budget", "--timeout"]);
    assert!(!scene.path("run").exists());
}
