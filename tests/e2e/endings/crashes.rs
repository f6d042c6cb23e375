//! A CLI that dies or hangs. Once the agent has worked, none of this can void its trial.

use serde_json::json;

use super::{assert_says, diagnostics, error, with, write};
use crate::support::{BASE_IMAGE, Scene, assert_fields, bash, done, with_growing_limit};

#[test]
fn a_cli_that_the_agent_kills_is_resumed_twice_and_then_the_trial_counts() {
    let scene = Scene::new();
    let kill = |score: u32, signal: &str| bash(&format!("echo {score} > solution.txt; kill -{signal} $PPID; sleep 99"));
    let steps = json!([kill(2, "KILL"), kill(3, "INT"), kill(4, "TERM"), write(5), done()]);
    let summary = scene.run_script(steps, &[]).completed("crashed");
    assert_fields(&summary, json!({"final_score": 4.0, "actual_turns": 3, "cost_usd": 0.0012}));
    assert!(summary["flags"].as_array().unwrap().contains(&"crashed".into()));
    assert_fields(&diagnostics(&scene), json!({"crashes": 3, "requests": 3}));
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_cli_that_hangs_is_resumed() {
    // A child that lives on must not pass for a running tool.
    let hang = bash("echo 2 > solution.txt; setsid sleep 999 & touch stopped; kill -STOP $PPID");
    let (scene, finished) = with_growing_limit(6, |seconds| {
        let scene = Scene::new();
        let finished =
            scene.run_script(json!([hang, write(3), done()]), &["--silence-timeout", &format!("{seconds}s")]);
        // A second restart means that the CLI was also silent for that long while it worked.
        let hung_only_there =
            scene.path("run/workspace/stopped").exists() && scene.events("segment_started").len() <= 2;
        hung_only_there.then_some((scene, finished))
    });
    assert_fields(&finished.completed("finished"), json!({"final_score": 3.0, "actual_turns": 3}));
    assert_says(&diagnostics(&scene)["segments"][0]["evidence"], "hung");
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_running_tool_or_a_scoring_is_no_silence() {
    let finished = with_growing_limit(6, |seconds| {
        let scene = Scene::new();
        // Silence is checked every two seconds, so each sleep outlasts the limit by more than that.
        let sleep = seconds + 3;
        let evaluator = format!(
            "import time\ndef evaluate(path):\n    score = float(open(path).read())\n    \
             time.sleep({sleep} if score == 2 else 0)\n    return {{'combined_score': score}}\n"
        );
        scene.write("task/evaluator.py", &evaluator);
        scene.task(json!({"scorer": {"timeout": "20m"}}));
        let work = format!("sleep {sleep} | cat; echo 2 > solution.txt; ./run_eval.sh; echo 3 > solution.txt");
        let steps = json!([bash(&format!("touch running; {work}; rm running")), done()]);
        let finished = scene.run_script(steps, &["--silence-timeout", &format!("{seconds}s")]);
        assert!(!scene.path("run/workspace/running").exists(), "the tool was stopped:\n{}", finished.stderr);
        (diagnostics(&scene)["crashes"] == 0).then_some(finished)
    });
    assert_eq!(finished.completed("finished")["final_score"], 3.0);
}

#[test]
fn a_request_that_is_refused_for_what_it_holds_voids_only_a_trial_with_no_work() {
    let refusal = error(400, "messages.1: invalid content");
    let scene = Scene::new();
    let summary = scene.run_script(json!([refusal]), &[]).ended("agent_failed", 4);
    assert_says(&summary["error"], "invalid content");
    let scene = Scene::new();
    assert_eq!(scene.run_script(json!([write(2), refusal]), &[]).completed("crashed")["final_score"], 2.0);
}

#[test]
fn a_command_that_fails_counts_only_if_it_left_a_version() {
    let scene = Scene::new();
    scene.run_command("echo no licence >&2; exit 3", &[]).ended("agent_failed", 4);
    assert_says(&diagnostics(&scene)["stderr_tail"], "no licence");
    let scene = Scene::new();
    let summary = scene.run_command("echo 0.5 > solution.txt; exit 3", &[]).completed("crashed");
    assert_fields(&summary, json!({"final_score": 1.0, "return_code": 3}));
    assert_says(&diagnostics(&scene)["headline"], "nothing improved");
}

#[test]
fn a_model_that_refuses_has_had_its_chance() {
    let scene = Scene::new();
    let steps = json!([write(2), with(done(), json!({"stop_reason": "refusal"}))]);
    assert_eq!(scene.run_script(steps, &[]).ended("completed", 0)["final_score"], 2.0);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_cli_with_no_working_shell_does_not_complete() {
    let scene = Scene::new();
    // Only the scorer's uid can run it, so the image passes its checks and the CLI is left to find out.
    let steps = "USER root\nRUN chown 60001 /bin/bash && chmod 700 /bin/bash";
    scene.write("task/Dockerfile", &format!("FROM {BASE_IMAGE}\n{steps}\n"));
    scene.task(json!({"environment": {"image": null, "dockerfile": "Dockerfile"}}));
    let summary = scene.run_script(json!([write(2), done()]), &[]).ended("environment_failed", 3);
    assert_says(&summary["error"], "no working shell");
}
