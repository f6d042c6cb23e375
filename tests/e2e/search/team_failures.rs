//! A team whose members fail, meet a usage limit, or lose their runner.

use serde_json::json;

use super::{of_members, scoring, until_file};
use crate::endings::limits::{FAR_RESET, spent};
use crate::support::{Running, Scene, assert_fields, assert_says, bash, done};

#[test]
fn a_member_that_fails_leaves_the_others_working_and_a_team_that_all_fail_has_no_result() {
    let line = "[ $SANDBOX_MEMBER = 1 ] && exit 3; sleep 1; echo 4 > solution.txt";
    let summary = Scene::new().run_command(line, &["--team", "2"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 4.0, "flags": ["member_failed"]}));
    assert_eq!(of_members(&summary, "status"), json!(["agent_failed", "completed"]));
    Scene::new().run_command("exit 3", &["--team", "2"]).ended("agent_failed", 4);

    let scene = Scene::new();
    scene.write("task/evaluator.py", "import nothing_at_all\n");
    scene.run_command("true", &["--team", "2"]).ended("scorer_failed", 5);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_usage_limit_pauses_all_on_the_login_and_the_team_has_no_result_until_it_is_resumed() {
    let scene = Scene::new();
    let wait = "until [ -e /team/notes/2.md ]; do sleep 0.1; done";
    scene.write("1.json", &json!({"steps": [bash(wait), spent(FAR_RESET), done()]}).to_string());
    let hold = "echo here > NOTES.md; until [ -e go ]; do sleep 0.1; done";
    scene.write("2.json", &json!({"steps": [bash(hold), bash(&scoring("9")), done()]}).to_string());
    let members = ["{script: 1.json}", "{script: 2.json}", "{command: 'echo 3 > solution.txt'}"];
    let flags: Vec<_> = members.iter().flat_map(|member| ["--member", member]).chain(["--no-wait"]).collect();
    let mut running = Running::start(scene.run(&flags));
    running.until("the limit", || !scene.events_in("run/members/1", "ended").is_empty());
    scene.write("run/members/2/workspace/go", "");
    let summary = running.finish().ended("usage_limited", 75);
    assert_eq!(of_members(&summary, "status"), json!(["usage_limited", "usage_limited", "completed"]));
    assert_eq!(scene.events_in("run/members/2", "request").len(), 1);
    assert_fields(&summary, json!({"best_score": 3.0, "resume_at": "2100-01-01T00:00:00Z"}));

    assert_says(&scene.call(&["resume", "run/members/2"]).exited(2).stderr, &["resume the team's directory"]);
    let summary = scene.call(&["resume", "run", "--json"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 9.0, "actual_turns": 5}));
    scene.call(&["verify", "run"]).exited(0);
}

#[test]
fn a_killed_team_resumes_with_every_checkpoint() {
    let scene = Scene::new();
    let line = format!(
        "if [ -e asleep ]; then {}; else {}; touch asleep; sleep 999; fi",
        scoring("2$SANDBOX_MEMBER"),
        scoring("1$SANDBOX_MEMBER")
    );
    let mut running = scene.start_command(&line, &["--team", "2"]);
    for member in 1..=2 {
        until_file(&mut running, &scene, &format!("run/members/{member}/workspace/asleep"));
    }
    drop(running);
    assert_eq!(scene.call(&["show", "run", "--json"]).exited(0).json()["status"], "interrupted");
    let summary = scene.call(&["resume", "run", "--json"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 22.0, "checkpoints_scored": 4, "evaluations": 4}));
    assert_eq!(scene.read("run/team/board.md").split("All attempts").nth(1).unwrap().matches("\n| ").count(), 5);
    scene.call(&["verify", "run"]).exited(0);
}
